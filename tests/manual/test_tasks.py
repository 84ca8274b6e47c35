"""The tasks of docs/tasks.md, run from the page's text against a real API server.

The cluster has the Cluster API group gpu. Its nodes gpu-a, in rack r1, and gpu-b have 8 GPUs each. A rule
taints those of gpu-b, and the pod train waits for 8 GPUs beside a pod that holds one of gpu-a's.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from taintwise_simulator.objects.kinds import KINDS
from tests.deploy.chart import NAMESPACE, Release
from tests.deploy.pod import LocalPod
from tests.support import manifests as m
from tests.support.cluster_api import GPU, ClusterApi
from tests.support.manual import blocks
from tests.support.programs import ROOT, program
from tests.support.server import Provider

PAGE = "docs/tasks.md"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def steps(heading):
    section = (ROOT / PAGE).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^```sh\n(.*?)^```$", section, re.M | re.S)


[TRY] = steps("Try it on a dump of your cluster")
WRITE_VALUES, DRY_RUN, SWITCH_OVER = steps("Put it in front of your autoscaler")
[GO_BACK] = steps("Go back")
[EXPLAIN] = steps("Find out why a pod waits")
PREVIEW, TAINT_RACK, RESTORE_RACK = steps("Take a rack out of service")


class User:
    """A home folder with a clone and a kubeconfig."""

    def __init__(self, home, kubeconfig):
        self.home = home
        (home / "taintwise").symlink_to(ROOT)
        (home / ".kube").mkdir()
        shutil.copy(kubeconfig, home / ".kube/config")
        folders = [Path(sys.executable).parent, *(Path(program(name)).parent for name in ("helm", "kubectl"))]
        self.env = {"HOME": str(home), "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]])}
        self.env |= {name: value for name, value in os.environ.items() if name.startswith("AWS_")}

    def run(self, script, **env):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.home,
            env=self.env | env,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def capi(control_plane):
    api = control_plane.api
    capi = ClusterApi(api).install()
    capi.running("gpu-a", "gpu-b")
    for node, rack in (("gpu-a", "r1"), ("gpu-b", "r2")):
        labels = {"example.com/rack": rack, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        api.patch("Node", node, {"metadata": {"labels": labels}})
    api.create(m.device_class(), m.claim_template("all-gpus", count=8), m.rule("repair", pool="gpu-b"))

    request = {"name": "gpu", "exactly": {"deviceClassName": m.DRIVER}}
    api.create(m.manifest("ResourceClaim", "serve", spec={"devices": {"requests": [request]}}))
    claims = [{"name": "gpu", "resourceClaimName": "serve"}]
    serve = api.create(m.pod("serve", nodeName="gpu-a", resourceClaims=claims))
    result = {"request": "gpu", "driver": m.DRIVER, "pool": "gpu-a", "device": "gpu-0"}
    holder = {"resource": "pods", "name": "serve", "uid": serve["metadata"]["uid"]}
    held = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [holder]}
    api.patch("ResourceClaim", "serve", {"status": held}, "status")

    api.create(m.pod("train", claim="all-gpus"))
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    api.patch("Pod", "train", {"status": {"conditions": [unschedulable]}}, "status")

    present = m.workload("Deployment", "cluster-autoscaler", 1, claim=None)
    present["metadata"]["namespace"] = "kube-system"
    present["spec"]["template"]["spec"]["containers"][0]["command"] = [
        "/cluster-autoscaler",
        "--cloud-provider=clusterapi",
        "--node-group-auto-discovery=clusterapi:namespace=default,clusterName=work",
    ]
    api.create(present)
    return capi


@pytest.fixture(scope="module")
def user(control_plane, capi, tmp_path_factory):
    """Has begun the dry run, which installs the configuration that later tasks use."""
    user = User(tmp_path_factory.mktemp("home"), control_plane.kubeconfig)
    user.run(WRITE_VALUES + DRY_RUN)
    return user


def test_every_block_of_the_page_is_run_here():
    run_here = [TRY, WRITE_VALUES, DRY_RUN, SWITCH_OVER, GO_BACK, EXPLAIN, PREVIEW, TAINT_RACK, RESTORE_RACK]

    assert blocks(PAGE, "sh") == run_here


def test_pip_installs_the_command_and_it_plans_on_a_dump(control_plane, capi, tmp_path):
    # The new environment borrows our dependencies, so nothing is downloaded. pip reads the last one inverted.
    offline = {
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_IGNORE_INSTALLED": "1",
        "PIP_NO_BUILD_ISOLATION": "0",
    }

    printed = User(tmp_path, control_plane.kubeconfig).run(
        TRY + "command -v taintwise", PYTHONPATH=sysconfig.get_path("purelib"), **offline
    )

    assert "16 devices on 2 nodes: 7 free, 1 in use, 8 tainted" in printed
    assert re.search(r"default/train +NEEDS_NODES", printed)
    assert "Warning" not in printed and not re.search(r"^- +gpu-", printed, re.M)
    assert printed.endswith(f"{tmp_path}/venv/bin/taintwise\n")


def test_kubectl_runs_the_plugin(user):
    assert user.run("kubectl taintwise devices -l example.com/rack=r2 -o name") == "node/gpu-b\n"


def test_the_dump_has_every_built_in_kind_that_we_read(control_plane):
    listed = set(re.search(r"nodes,\S+", TRY)[0].split(","))
    rows = map(str.split, control_plane.kubectl("api-resources", "--no-headers").splitlines())
    names_of = {(row[0], row[-3].rpartition("/")[0]): {row[0], *row[1].split(",")} for row in rows}
    served = [names_of[kind.plural, kind.group] for kind in KINDS if (kind.plural, kind.group) in names_of]

    assert len(served) >= 20
    assert [names for names in served if not names & listed] == []


def test_explain_says_why_the_pod_waits(user):
    printed = user.run(EXPLAIN)

    assert printed.startswith(f"Pod default/train: NEEDS_NODES: it needs a new node of group {GPU}")
    assert "from DeviceTaintRule repair" in printed


def test_a_rack_is_previewed_tainted_and_restored(user, control_plane):
    def protected():
        nodes = [node["metadata"] for node in control_plane.api.list("Node")]
        return [node["name"] for node in nodes if SCALE_DOWN_DISABLED in node.get("annotations", {})]

    previewed = user.run(PREVIEW)
    assert re.search(r"Pods evicted: 1\n.*\ndefault/serve +gpu-a", previewed)
    assert "will then remove these unneeded nodes: gpu-a;" in previewed

    assert re.search(r"rule maintenance-gpu-a-\w+ +8 +gpu-a", user.run(TAINT_RACK))
    assert protected() == ["gpu-a"]

    user.run(RESTORE_RACK)
    assert [rule["metadata"]["name"] for rule in control_plane.api.list("DeviceTaintRule")] == ["repair"]
    assert protected() == []


def order_one_node(user, plane, directory):
    """Through the sidecar as it is installed, on its service account. Returns its log."""
    values = json.loads(user.run(f"helm get values taintwise --namespace {NAMESPACE} --output json"))
    token = plane.service_account_token("taintwise", NAMESPACE)
    kubeconfig = plane.write_kubeconfig("sidecar", {"token": token})
    with LocalPod(Release(**values), directory, "--kubeconfig", kubeconfig) as pod:
        pod.start_sidecar()
        Provider(f"127.0.0.1:{pod.local.ports[8086]}").call("NodeGroupIncreaseSize", id=GPU, delta=1)
        return pod.sidecar.log


def test_a_dry_run_then_the_switch_and_the_way_back(user, capi, control_plane, tmp_path):
    api = control_plane.api

    def old_replicas():
        return api.get("Deployment", "cluster-autoscaler", namespace="kube-system")["spec"]["replicas"]

    def scales_down():
        pod = api.get("Deployment", "taintwise", namespace=NAMESPACE)["spec"]["template"]["spec"]
        return "--scale-down-enabled=false" not in pod["containers"][0]["args"]

    assert "dry run, would order 1" in order_one_node(user, control_plane, tmp_path / "dry")
    assert (old_replicas(), capi.replicas(), scales_down()) == (1, 2, False)

    user.run(SWITCH_OVER)
    order_one_node(user, control_plane, tmp_path / "live")
    assert (old_replicas(), capi.replicas(), scales_down()) == (0, 3, True)

    by_hand = {SCALE_DOWN_DISABLED: "true"}
    api.patch(
        "Node", "gpu-a", {"metadata": {"annotations": by_hand | {"taintwise.dev/protected-by": "rule"}}}
    )
    api.patch("Node", "gpu-b", {"metadata": {"annotations": by_hand}})
    user.run(GO_BACK)
    assert old_replicas() == 1
    assert api.list("Deployment", NAMESPACE) == []
    assert [node["metadata"].get("annotations") for node in api.list("Node")] == [None, by_hand]
    assert any(
        "taintwise.dev/state" in c["metadata"].get("labels", {}) for c in api.list("ConfigMap", NAMESPACE)
    )
