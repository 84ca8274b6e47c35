"""`taintwise init -o helm`, through the real Helm."""

import json
import subprocess

import pytest
import yaml

from tests.clients.cli.running import answer, printed, run, saved
from tests.support.manifests import gpus, node, resource_slice, taint, workload
from tests.support.programs import ROOT, program

AWKWARD = {"on": "yes", "y": "n", "octal": "0o17", "e": "1e3", "empty": ""}
NODES = [
    node("a", group="gpu", labels=AWKWARD, taints=[taint("example.com/boot")]),
    resource_slice("a", gpus(2)),
]


def autoscaler(*flags):
    deployment = workload("Deployment", "cluster-autoscaler", 0)
    deployment["spec"]["template"]["spec"]["containers"][0] |= {
        "image": "example.com/cluster-autoscaler:v1.35.2",
        "args": flags,
    }
    return deployment


class Installed:
    def __init__(self, folder, objects, *flags):
        self.values = printed("init", "-o", "helm", *flags, objects=objects)
        command = [program("helm"), "template", "taintwise", ROOT / "deploy/chart", "--values=-"]
        done = subprocess.run(command, input=self.values, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        self.objects = {obj["kind"]: obj for obj in yaml.safe_load_all(done.stdout) if obj}
        self.config = json.loads(self.objects["ConfigMap"]["data"]["config.json"])
        self.flags = ["--config", saved(folder / "config.json", self.config)]
        self.pod = self.objects["Deployment"]["spec"]["template"]["spec"]
        self.args = self.pod["containers"][0]["args"]


def test_the_installed_configuration_is_the_draft_and_drains_nothing_without_a_back_end(tmp_path):
    installed = Installed(tmp_path, NODES, "--image", "example.com:5000/taintwise:7")

    assert installed.config["nodeGroups"] == answer("init", objects=NODES)["nodeGroups"]
    assert answer("groups", *installed.flags, objects=NODES)["nodeGroups"][0]["typical"] == 1
    assert installed.pod["initContainers"][0]["image"] == "example.com:5000/taintwise:7"
    assert "--scale-down-enabled=false" in installed.args


def test_it_takes_over_from_a_cluster_api_autoscaler(tmp_path):
    carried = [
        *("--max-nodes-total=1000000", "--gpu-total=a100:0:64", "--startup-taint=example.com/boot"),
        *("--skip-nodes-with-local-storage=false", "--max-node-provision-time=30m", "--scan-interval=20s"),
    ]
    replaced = ["--cloud-provider=clusterapi", "--expander=priority", "--scale-down-unneeded-time=$(WAIT)"]
    discovery = "--node-group-auto-discovery=clusterapi:namespace=ml,clusterName=work,team=x"

    installed = Installed(tmp_path, [*NODES, autoscaler(*carried, *replaced, discovery)])

    assert [installed.args.count(flag) for flag in carried] == [1] * len(carried)
    assert not {*replaced, discovery, "--scale-down-enabled=false"} & {*installed.args}
    assert all(flag.partition("=")[0] in installed.values for flag in replaced)
    assert installed.config["autoscalerVersion"] == "1.35"
    assert installed.config["backend"] == {
        "kind": "cluster-api",
        "discovery": [{"namespace": "ml", "clusterName": "work", "labels": {"team": "x"}}],
    }
    findings = answer("doctor", *installed.flags, objects=[installed.objects["Deployment"]])["findings"]
    assert [f for f in findings if f["check"].startswith(("AUTOSCALER", "EXPANDER"))] == []


@pytest.mark.parametrize(("output", "said"), [("helm", "only an example"), ("json", "")])
def test_an_image_is_asked_for_only_where_one_is_needed(output, said):
    assert said in run("init", "--example", "-o", output).stderr
    assert run("init", "--example", "-o", output, "--image", "i").exit_code == (0 if said else 2)


def test_the_autoscalers_startup_taints_stay_out_of_the_declaration():
    draft = answer("init", objects=[*NODES, autoscaler("--ignore-taint", "example.com/boot")])

    assert (draft["taints"], draft["autoscalerVersion"]) == ({"startup": ["example.com/boot"]}, "1.35")
    assert "spec" not in draft["nodeGroups"][0]["node"]


def test_it_takes_over_from_an_aws_autoscaler(tmp_path):
    terms = ["asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prod", "asg:tag=team=ml"]
    flags = ["--cloud-provider=aws", "--nodes=0:4:gpu", *(f"--node-group-auto-discovery={t}" for t in terms)]
    in_region = node("ip-1", labels={"topology.kubernetes.io/region": "eu-west-1"})

    installed = Installed(tmp_path, [in_region, autoscaler(*flags)])

    backend = {"kind": "aws", "region": "eu-west-1", "autoDiscovery": terms, "nodes": ["0:4:gpu"]}
    assert installed.config["backend"] == backend
    assert "IAM role" in installed.values
    assert not {*flags, "--scale-down-enabled=false"} & {*installed.args}
    unreadable = autoscaler(*flags, "--node-group-auto-discovery=asg:tag=$(CLUSTER)")
    values = yaml.safe_load(printed("init", "-o", "helm", objects=[in_region, unreadable]))
    assert values["config"]["backend"] == {"kind": "none"}
