"""Each command prints the same on a real cluster, on a dump of it, and through a server on either."""

import re

import pytest

from taintwise.cli.main import main
from tests.clients.cli.running import answer, printed, run, saved
from tests.server.api.engine import scene
from tests.support.cluster_api import install
from tests.support.live import schemaless_crd
from tests.support.manifests import DRIVER, rule, workload
from tests.support.server import Server

KINDS = "nodes,pods,jobs,resourceslices,resourceclaims,resourceclaimtemplates,deviceclasses,devicetaintrules"
# With something that each answer must hold.
COMMANDS = {
    "groups": "learned from b",
    "template gpu": "reserve",
    "devices": "xid",
    "devices --tainted": "xid",
    "history": "no such decision",
    "repairs": "xid",
    "devices a": "default/running",
    "plan": "CANNOT_FIT",
    "plan -n nowhere -l app": "No such pod",
    "devices -n default -l !absent": "in use",
    "drain -l !absent": "NotReplicated",
    "groups -l absent": "no node group",
    "drain a b": "NotReplicated",
    "place job/gang": "default/gang",
    "preview {rule}": "default/running",
    "explain five": "loosen the count",
    "init": str(2**62 + 1),
}


def fill(plane):
    kueue = [("Topology", "topologies"), ("ResourceFlavor", "resourceflavors")]
    install(plane.api, *(schemaless_crd("kueue.x-k8s.io", *names, "v1beta1") for names in kueue))
    for manifest in scene.objects():
        kind, name, status = manifest["kind"], manifest["metadata"]["name"], manifest.get("status")
        plane.api.create(manifest)
        if kind == "ResourceClaim":
            status["reservedFor"][0]["uid"] = plane.api.get("Pod", name)["metadata"]["uid"]
        if status and kind != "Node":
            plane.api.patch(kind, name, {"status": status}, "status")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("same")


@pytest.fixture(scope="module")
def ways(control_plane, folder):
    fill(control_plane)
    dump = folder / "dump.yaml"
    dump.write_text(control_plane.kubectl("get", f"{KINDS},topologies,resourceflavors", "-A", "-o", "yaml"))
    config = ["--config", saved(folder / "config.json", scene.CONFIG)]
    files, live = [*config, "-f", dump], [*config, "--kubeconfig", control_plane.kubeconfig]
    with Server(folder, *files) as on_files, Server(folder, *live, "--dry-run") as on_cluster:
        yield {
            "files": files,
            "cluster": live,
            "server on files": ["--server", on_files.address],
            "server on the cluster": ["--server", on_cluster.address],
        }


def timeless(text):
    return re.sub(r"""\bat"?: ["']20[-\d]+T[:\d]+Z["']""", "at", text)


def test_no_command_is_left_out():
    covered = {command.split()[0] for command in COMMANDS}

    assert set(main.list_commands(None)) - covered == {"completion", "doctor", "rule", "schema", "serve"}


@pytest.mark.parametrize("output", ["table", "json", "yaml"])
@pytest.mark.parametrize("command", COMMANDS)
def test_the_output_is_identical(ways, folder, command, output):
    words = command.format(rule=saved(folder / "rule.json", scene.EVICTING)).split()

    outputs = {way: timeless(printed(*words, "-o", output, *flags)) for way, flags in ways.items()}

    assert output != "table" or COMMANDS[command] in outputs["files"]
    assert outputs == dict.fromkeys(ways, outputs["files"])


def test_rules_are_the_same_in_the_version_that_the_api_server_takes(ways, folder, control_plane):
    words = ["rule", "-l", f"{scene.RACK}=r1", "--key", "example.com/work", "--effect", "NoExecute"]
    (rules := folder / "rack.yaml").write_text(printed(*words, *ways["cluster"]))
    version = answer(*words, *ways["server on the cluster"])["items"][0]["apiVersion"]

    assert {printed(*words, "--api-version", version, *flags) for flags in ways.values()} == {
        rules.read_text()
    }
    accepted = control_plane.kubectl("apply", "--dry-run=server", "-f", rules, "-o", "name")
    assert accepted.split() == printed(*words, *ways["cluster"], "-o", "name").split() != []


def test_doctor_differs_only_in_what_an_api_server_alone_can_tell(ways):
    def findings(way, *left_out):
        return [found for found in answer("doctor", *ways[way])["findings"] if found["check"] not in left_out]

    assert printed("doctor", *ways["files"]) == printed("doctor", *ways["server on files"])
    assert findings("cluster", "RBAC") == findings("server on the cluster") != []
    assert findings("files", "RBAC", "API_VERSIONS") == findings("cluster", "RBAC")


@pytest.mark.parametrize("command", ["plan", "template gpu", "devices", "groups", "explain more-3"])
def test_files_beside_a_cluster_or_server_count_as_if_the_cluster_had_them(ways, folder, command):
    added = [rule("repair", driver=DRIVER, pool="a"), workload("Deployment", "more", 5, claim="one-gpu")]
    words = [*command.split(), "-f", saved(folder / "added.json", added)]

    assert answer(*words, *ways["server on the cluster"]) == answer(*words, *ways["files"])
    assert answer(*words, *ways["cluster"]) == answer(*words, *ways["files"])


@pytest.mark.parametrize("command", ["template tpu", "drain z", "place job/z", "explain z", "devices z"])
def test_a_bad_question_gets_the_same_refusal(ways, command):
    results = [run(*command.split(), *flags) for flags in ways.values()]

    assert {(result.exit_code, result.stderr) for result in results} == {(2, results[0].stderr)}
    assert "there is no" in results[0].stderr
