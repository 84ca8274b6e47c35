"""The chart's pod, on its own flags and its service account's token."""

import signal

import pytest

from tests.deploy.chart import NAMESPACE, Release
from tests.deploy.pod import LocalPod, install
from tests.server.app.authority import Authority
from tests.support.autoscaler import HURRY, autoscaler_binary
from tests.support.manifests import rule
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler

# The controllers make the Deployment's Pod object too, and it would hold a GPU node.
ON_THE_CONTROL_NODE = {
    "nodeSelector": {"kubernetes.io/hostname": "control"},
    "tolerations": [{"key": "control-plane", "operator": "Exists"}],
}


def test_it_replaces_a_tainted_node_drains_one_and_outlives_a_restart_of_the_sidecar(rig):
    autoscaler = {"version": f"{rig.release}.0", "extraArgs": HURRY}
    release = Release(
        {"nodeGroups": [simulated_group(initial=1)]}, autoscaler=autoscaler, **ON_THE_CONTROL_NODE
    )
    kubeconfig = install(rig.plane, release)
    pod = rig.enter_context(LocalPod(release, rig.directory / "pod", "--kubeconfig", kubeconfig))
    pod.start_sidecar()
    rig.api.create(rule("repair", pool="gpu-0"))
    rig.deploy(4)

    pod.start_autoscaler(autoscaler_binary())

    rig.wait_until_bound(4)
    rig.wait_for(lambda: "gpu-0" not in rig.nodes(), "the tainted node to be removed")
    assert pod.sidecar.log.count("group gpu: ordered") == len(rig.nodes()) == 1

    assert pod.sidecar.stop(signal.SIGTERM) == 0
    pod.start_sidecar()
    [busy] = rig.nodes()
    rig.api.patch("Node", busy, {"spec": {"unschedulable": True}})
    rig.deploy(1, "more")
    rig.wait_until_bound(1, "more")
    rig.api.patch("Node", busy, {"spec": {"unschedulable": False}})
    rig.wait_for(lambda: len(rig.nodes()) == 1, "the pods to be gathered on one node")

    assert pod.sidecar.log.count("group gpu: ordered 1,") == pod.sidecar.log.count("group gpu: ordered") == 2
    assert pod.autoscaler.metric(r"evicted_pods_total(?:\{.*\})?") >= 1
    assert [own["spec"]["nodeName"] for own in rig.api.list("Pod", NAMESPACE)] == ["control"]
    assert pod.probe(release.autoscaler, "livenessProbe") == 200
    assert rig.api.get("Lease", "cluster-autoscaler", namespace=NAMESPACE)["spec"]["holderIdentity"]
    assert rig.api.get("ConfigMap", "cluster-autoscaler-status", namespace=NAMESPACE)["data"]
    assert pod.autoscaler.stop(signal.SIGTERM) == 0
    assert rig.plane.token not in (pod.volumes["handover"] / "kubeconfig").read_text()
    assert [line for line in (pod.autoscaler.log + pod.sidecar.log).splitlines() if "forbidden" in line] == []


def test_the_written_files_work_with_mutual_tls_across_a_renewal(rig):
    authority = Authority(rig.directory)
    (certificate, key), client = authority.issue("server"), authority.issue("client")
    flags = ["--cert", certificate, "--key", key, "--client-ca", authority.path]
    server = rig.serve(
        simulated_group(), flags=[*flags, "--autoscaler-cert", client[0], "--autoscaler-key", client[1]]
    )
    authority.issue("server")
    rig.wait_for(lambda: "reloaded the certificate (main)" in server.process.log, "the renewal")
    rig.deploy(2)

    rig.autoscale()

    rig.wait_until_bound(2)
    assert rig.orders() == [1]
