"""The autoscaler's writes go through the redirect, with nothing but its usual rights."""

import json

import pytest

from tests.support.live import service_account
from tests.support.manifests import rule, workload
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler

READ = ["get", "list", "watch"]
USUAL_RIGHTS = [
    ("", "namespaces pods services replicationcontrollers persistentvolumes persistentvolumeclaims", READ),
    ("", "nodes", [*READ, "update"]),
    ("", "pods/eviction", ["create"]),
    ("", "events", ["create", "patch"]),
    ("", "configmaps", [*READ, "create", "update", "delete"]),
    ("apps", "daemonsets replicasets statefulsets", READ),
    ("batch", "jobs", READ),
    ("policy", "poddisruptionbudgets", READ),
    ("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", READ),
    ("resource.k8s.io", "resourceslices resourceclaims deviceclasses", READ),
    ("coordination.k8s.io", "leases", ["get", "create", "update"]),
]


def service_account_kubeconfig(rig):
    rules = [
        {"apiGroups": [group], "resources": kinds.split(), "verbs": verbs}
        for group, kinds, verbs in USUAL_RIGHTS
    ]
    (rig.directory / "token").write_text(service_account(rig.plane, "autoscaler", rules))
    return rig.plane.write_kubeconfig("autoscaler", {"tokenFile": "token"})


def versions_since(rig, collection, version):
    events = rig.api.send("GET", f"{collection}?watch=true&timeoutSeconds=1&resourceVersion={version}")
    return [json.loads(line)["object"] for line in events.splitlines()]


def test_it_leads_taints_and_evicts_and_writes_nothing_that_the_view_altered(rig):
    rig.serve(simulated_group(initial=2), flags=["--autoscaler-kubeconfig", service_account_kubeconfig(rig)])
    assert rig.plane.token not in (rig.handover / "kubeconfig").read_text()
    rig.api.create(workload("DaemonSet", "agent", claim="one-gpu"))
    rig.wait_until_bound(2, "agent")
    keep = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
    rig.api.patch("Node", "gpu-1", {"metadata": {"annotations": keep}, "spec": {"unschedulable": True}})
    rig.deploy(1)
    rig.wait_until_bound(1)
    rig.api.patch("Node", "gpu-1", {"spec": {"unschedulable": False}})
    # Atypical, so that the Node which the autoscaler writes back is one that the view altered.
    rig.api.create(rule("repair", pool="gpu-0", device="gpu-7"))
    before = rig.api.patch("Node", "gpu-0", {"spec": {"podCIDR": "10.1.0.0/24"}})
    slices, daemon_sets = rig.api.list("ResourceSlice"), rig.api.list("DaemonSet")

    rig.autoscale(leader_elect=True, scale_down=True)

    rig.wait_for(lambda: rig.nodes() == ["gpu-1"] and rig.bound() == ["gpu-1"], "the pod to move")
    assert rig.outcome() == (0, 1)
    assert rig.api.get("Lease", "cluster-autoscaler", namespace="kube-system")["spec"]["holderIdentity"]
    assert rig.autoscaler.metric(r"evicted_pods_total(?:\{.*\})?") >= 1
    assert "forbidden" not in rig.autoscaler.log
    written = versions_since(rig, "/api/v1/nodes", before["metadata"]["resourceVersion"])
    written = [node for node in written if node["metadata"]["name"] == "gpu-0"]
    assert any("ToBeDeletedByClusterAutoscaler" in json.dumps(node["spec"]) for node in written)
    for node in written:
        assert node["status"] == before["status"]
        assert node["metadata"]["labels"] == before["metadata"]["labels"]
        assert node["spec"]["podCIDR"] == "10.1.0.0/24"
    assert rig.api.list("ResourceSlice") == [s for s in slices if s["spec"]["nodeName"] == "gpu-1"]
    assert [d["spec"] for d in rig.api.list("DaemonSet")] == [d["spec"] for d in daemon_sets]
