import json

import pytest
import yaml

from tests.support.manifests import group, manifest, node, taint
from tests.support.programs import taintwise


@pytest.fixture
def write(tmp_path):
    def write(name, *documents):
        (tmp_path / name).write_text(yaml.safe_dump_all(documents))
        return tmp_path / name

    return write


def test_the_table_shows_each_device_and_why():
    done = taintwise("template", "gpu", "--example")

    rows = {line.split()[0]: line for line in done.stdout.splitlines() if line.startswith("gpu.example.com/")}
    assert len(rows) == 4
    assert all(word in rows["gpu.example.com/gpu-0"] for word in ("xid=79", "dropped", "transient"))
    assert all(
        word in rows["gpu.example.com/gpu-3"] for word in ("reserved", "added", "reserve-for-inference")
    )
    assert "\x1b" not in done.stdout


def test_json_and_yaml_hold_the_same_manifests():
    answer = json.loads(taintwise("template", "gpu", "--example", "-o", "json").stdout)

    assert yaml.safe_load(taintwise("template", "gpu", "--example", "-o", "yaml").stdout) == answer
    assert (answer["node"]["kind"], answer["resourceSlices"][0]["apiVersion"]) == (
        "Node",
        "resource.k8s.io/v1",
    )
    assert [decision["action"] for decision in answer["taints"]] == ["KEPT", "DROPPED", "DROPPED", "ADDED"]


def test_flags_add_to_the_files_taint_settings(write):
    keys = ["file", "a,b", "ignored", "boot/x", "status", "audit/x", "a"]
    taints = [taint(key) for key in keys]
    config = write("config.yaml", {"taints": {"startup": ["file"]}})
    served = manifest("Pod", "p", spec={"nodeName": "n", "containers": [{"name": "c"}]})
    cluster = write("cluster.yaml", node("n", group="gpu", taints=taints), served)
    flags = ["--startup-taint=a,b", "--ignore-taint=ignored", "--startup-taint-prefix=boot/"]
    flags += ["--status-taint=status", "--status-taint-prefix=audit/"]

    done = taintwise("template", "gpu", "--config", config, "-f", cluster, *flags, "-o", "json")

    causes = [decision["cause"] for decision in json.loads(done.stdout)["taints"]]
    assert causes == ["STARTUP"] * 4 + ["STATUS"] * 2 + ["LASTING"]


def test_text_from_the_cluster_is_never_markup_and_a_bare_rule_is_warned_of(write):
    bare = manifest("DeviceTaintRule", "[red]x\x1b[2J", spec={"taint": taint("a")})

    done = taintwise(
        "template", "gpu", "--config", write("c", {"nodeGroups": [group()]}), "-f", write("f", bare)
    )

    assert r"Warning: DeviceTaintRule [red]x\x1b[2J has no deviceSelector" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["template", "nope", "--example"], "no node group 'nope'. Known groups: cpu, gpu"),
        (["template", "gpu", "--config", "/nonexistent.yaml"], "/nonexistent.yaml"),
        (["template", "gpu", "--kubeconfig", "k", "--example"], "give only one"),
        (["template", "gpu", "--example", "--status-taint-prefix="], "would drop every taint"),
        (["serve", "--example", "--listen", "8086"], "write HOST:PORT"),
        (
            ["serve", "--example", "--view-listen", "127.0.0.1:0"],
            "give all of --view-listen, --view-cert and --view-key",
        ),
        (
            ["serve", "--example", "--expander-listen=127.0.0.1:0", "--expander-cert=c", "--expander-key=k"],
            "certificate c",
        ),
    ],
)
def test_bad_input_exits_2_with_the_cause(arguments, message):
    done = taintwise(*arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
