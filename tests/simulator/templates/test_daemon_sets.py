"""What DaemonSets take from a new node."""

import pytest

from taintwise_server.api.services.provider_replies import TemplateReplies
from tests.simulator.scale_up.plans import BASICS
from tests.support.fleet import OneGroup, asking
from tests.support.manifests import DRIVER, ROOM, group, manifest, pod, workload

GPU = "nvidia.com/gpu"
OWNED = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}
BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
NOT_ON_NEW_NODES = [
    {"nodeSelector": {"kubernetes.io/hostname": "a"}},
    {"nodeSelector": {"paused": "true"}},
    {"nodeName": "a"},
    {
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [BY_NAME]}
            }
        }
    },
]


@pytest.mark.parametrize("spec", NOT_ON_NEW_NODES)
def test_one_that_is_pinned_or_paused_holds_no_device_of_a_new_node(spec):
    gpu = OneGroup(
        group(), *BASICS, workload("DaemonSet", "agent", claim="one-gpu"), pod("p", claim="8-gpus")
    )
    gpu.join("a")
    results = [{"driver": DRIVER, "pool": "a", "device": "gpu-0"}]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"name": "agent-a"}]}
    gpu.put(pod("agent-a", OWNED, nodeName="a", resourceClaims=[{"name": "gpu", "resourceClaimName": "c"}]))
    gpu.put(manifest("ResourceClaim", "c", {"namespace": "default"}, status=status))
    assert (gpu.state("a"), gpu.to_buy()) == ("TYPICAL", 0)

    gpu.put(workload("DaemonSet", "agent", claim="one-gpu", **spec))

    assert (gpu.taint_keys, gpu.to_buy()) == ([], 1)
    assert "DaemonSet default/agent takes devices on it" in gpu.reasons("a")
    gpu.remove("Pod", "default/agent-a")
    assert gpu.state("a") == "TYPICAL"


@pytest.mark.parametrize("spec", NOT_ON_NEW_NODES)
def test_nor_does_it_take_a_plugins_gpus(spec):
    room, daemon = ROOM | {GPU: "8"}, asking("agent-a", {GPU: "1"}, OWNED, nodeName="a")
    daemon_set = workload("DaemonSet", "agent", containers=daemon["spec"]["containers"], **spec)
    gpu = OneGroup(group(devices=0, room=room), daemon_set, daemon, asking("p", {GPU: "8"}))

    gpu.join("a", 0, room=room)

    assert (gpu.state("a"), gpu.to_buy()) == ("ATYPICAL", 1)


def admitted(specified, *running):
    """A group that has shrunk to zero, after its nodes ran the DaemonSet with these CPUs, and four pods."""
    gpu = OneGroup(group(), workload("DaemonSet", "agent", cpu=specified))
    for index, cpu in enumerate(running):
        gpu.join(f"n{index}")
        gpu.put(pod(f"agent-{index}", OWNED, cpu=cpu, nodeName=f"n{index}"))
        gpu.registry.node_groups()
    for index in range(len(running)):
        gpu.remove("Pod", f"default/agent-{index}")
        gpu.remove("Node", f"n{index}")
    gpu.put(*(pod(f"p{index}", cpu="15") for index in range(4)))
    return gpu


@pytest.mark.parametrize(
    ("specified", "running", "nodes"),
    [("1", "1", 2), ("1", "4", 4), ("4", "1", 2), ("1", "114", 2), ("1", "144", 4), ("1", "441", 4)],
)
def test_it_costs_what_its_running_pods_ask_for(specified, running, nodes):
    assert admitted(specified, *running).to_buy() == nodes


def test_a_new_spec_outdates_what_was_seen():
    gpu = admitted("1", "4")

    gpu.put(workload("DaemonSet", "agent", cpu="2"))

    assert gpu.to_buy() == 2


@pytest.mark.parametrize(("spec", "cpu"), [({}, "29"), ({"nodeSelector": {"paused": "true"}}, "32")])
def test_the_autoscaler_is_told_of_less_room_by_what_admission_adds(spec, cpu):
    gpu = admitted("1", "4")
    gpu.put(workload("DaemonSet", "agent", cpu="1", **spec))

    reply = TemplateReplies(gpu.registry, with_view=True).reply("gpu")

    assert reply.nodeInfo.status.allocatable["cpu"].string == cpu
