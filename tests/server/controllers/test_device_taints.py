"""A blocking device taint that comes or goes is told to its Node, and to the pods on the device."""

import pytest

from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.reports.history import Action
from tests.server.events.scene import running_on, serving
from tests.support.manifests import DRIVER, gpus, node, resource_slice, rule, taint
from tests.support.stepped_loop import stepped

XID = taint("gpu.nvidia.com/xid", value="79")
BOTH = (Action.DEVICE_TAINTED, Action.DEVICE_UNTAINTED)


def devices(*taints, name="a"):
    return resource_slice(name, gpus(4, taints=taints, tainted=1))


@stepped
async def test_a_drivers_taint_that_comes_goes_and_comes_again():
    async with serving() as scene:
        await scene.put(node("a"), devices(), *running_on("a", "gpu-0"), *running_on("a", "gpu-1", "other"))
        for taints in ([XID], [XID], [], [XID]):
            await scene.put(devices(*taints))

        came, went, again = scene.decisions(*BOTH)
        assert (came.action, went.action, again.action) == (*BOTH, BOTH[0])
        assert came.message == (
            "devices got the taint gpu.nvidia.com/xid=79:NoSchedule from the driver: "
            "gpu-0 on node a, in use by default/train"
        )
        assert scene.told("DeviceTainted") == ["Node/a", "Node/a", "Pod/train", "Pod/train"]
        assert scene.told("DeviceUntainted") == ["Node/a", "Pod/train"]


@pytest.mark.parametrize(
    "harmless",
    [taint("gpu.nvidia.com/xid", "None"), taint("startup-taint.cluster-autoscaler.kubernetes.io/x")],
)
@stepped
async def test_a_taint_that_blocks_nothing_or_is_part_of_booting_is_not_told(harmless):
    async with serving() as scene:
        await scene.put(node("a"), devices(harmless))
        await scene.put(devices())
        assert scene.decisions() == []


@stepped
async def test_a_driver_that_restarts_cures_nothing():
    async with serving() as scene:
        await scene.put(node("a"), devices(XID))
        scene.runtime.source.store.remove(ResourceSlice, f"a-{DRIVER}")
        await scene.wait()
        await scene.put(devices(XID))
        assert [d.action for d in scene.decisions()] == [Action.DEVICE_TAINTED]


@stepped
async def test_a_rule_on_every_node_is_one_decision_and_no_news_on_a_new_node():
    async with serving() as scene:
        await scene.put(node("a"), node("b"), devices(), devices(name="b"))
        await scene.put(rule("freeze", driver=DRIVER))
        await scene.put(node("c"), devices(name="c"))
        scene.runtime.source.store.remove(DeviceTaintRule, "freeze")
        await scene.wait()

        assert [sorted(d.nodes) for d in scene.decisions(*BOTH)] == [["a", "b"], ["a", "b", "c"]]
        assert scene.told("DeviceTainted") == ["Node/a", "Node/b"]


@stepped
async def test_a_standby_is_silent_and_tells_what_is_news_when_it_takes_over():
    async with serving() as scene:
        await scene.put(node("a"), node("b"), devices(XID), devices(name="b"))
        scene.runtime.leadership.resign()
        await scene.put(devices(XID, name="b"))
        assert scene.told("DeviceTainted") == ["Node/a"]

        scene.runtime.leadership.note_call()
        await scene.wait()
        assert scene.told("DeviceTainted") == ["Node/a", "Node/b"]
