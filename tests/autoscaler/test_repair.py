"""Repair beside a stock autoscaler that removes idle nodes. Each situation has a group of its own."""

import pytest

from tests.server.controllers.repair.scene import SAFE, XID
from tests.support import manifests as m
from tests.support.rig import QUIET_LOOPS, simulated_group

pytestmark = pytest.mark.autoscaler

DEAD = [*m.gpus(8)[:5], *m.gpus(8, taints=[XID])[5:]]


def test_it_replaces_only_the_nodes_that_it_should(rig):
    def fixed(id_, size=1):
        return simulated_group(id_, initial=size, minSize=size, maxSize=size)

    def pin(name, group, **metadata):
        rig.api.create(m.pod(name, {"annotations": SAFE} | metadata, nodeName=rig.nodes(group)[0]))

    left_alone = ("everywhere", "ruled", "harmless", "cordoned", "unsafe", "gang")
    groups = [simulated_group(initial=1), fixed("idle"), fixed("everywhere", 2), *map(fixed, left_alone[1:])]
    server = rig.serve(*groups, repair={"enabled": True, "after": "3s"})
    before = {group["id"]: rig.nodes(group["id"]) for group in groups}
    rig.deploy(5, nodeSelector={"pool": "gpu"})
    rig.wait_until_bound(5)
    rig.deploy(1, "precious", nodeSelector={"pool": "unsafe"})
    [precious] = rig.pods("precious")
    unsafe = {"metadata": {"annotations": dict.fromkeys(SAFE, "false")}}
    rig.api.patch("Pod", precious["metadata"]["name"], unsafe)
    pin("rank", "gang", labels={"jobset.sigs.k8s.io/jobset-name": "train"})
    rig.api.patch("Node", before["cordoned"][0], {"spec": {"unschedulable": True}})
    rig.api.create(m.rule("freeze", pool=before["ruled"][0]))
    rig.set_devices(
        before["harmless"][0], m.gpus(8, taints=[m.taint("gpu.amd.com/memory-partition-conflict")])
    )
    for group in ("gpu", "idle", "everywhere", "cordoned", "unsafe", "gang"):
        for node in before[group]:
            rig.set_devices(node, DEAD)
    autoscaler = rig.autoscale("--scale-down-unneeded-time=8s", scale_down=True)

    for group in ("gpu", "idle"):
        rig.wait_for(
            lambda g=group: rig.nodes(g) and before[g][0] not in rig.nodes(g), f"the repair of {group}", 300
        )
    rig.wait_until_bound(5)
    autoscaler.wait_for_loops(QUIET_LOOPS)

    assert (rig.bound(), rig.orders()) == (rig.nodes() * 5, [1])
    assert (len(rig.nodes("idle")), rig.orders("idle")) == (1, [])
    assert [rig.nodes(group) for group in left_alone] == [before[group] for group in left_alone]
    assert [n["metadata"]["name"] for n in rig.api.list("Node") if n["spec"].get("unschedulable")] == before[
        "cordoned"
    ]
    assert "kept-for" not in str([n["metadata"].get("annotations") for n in rig.api.list("Node")])
    for reason in ("not safe to evict", "part of a gang", "maxUnhealthyShare", "someone else has cordoned"):
        assert reason in server.process.log
