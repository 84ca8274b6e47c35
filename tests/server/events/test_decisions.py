"""Each order, deletion, refusal and learned change leaves one record."""

import pytest

from taintwise_server.events import trail
from taintwise_simulator.reports.history import Action
from tests.server.events.scene import serving
from tests.support import manifests
from tests.support.manifests import group
from tests.support.runtimes import ref, refusal
from tests.support.stepped_loop import stepped

XID = manifests.taint("gpu.nvidia.com/xid")
WAITING = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}


def pending(name):
    return manifests.pod(name, {"creationTimestamp": manifests.LONG_AGO}, claim="one-gpu") | WAITING


@pytest.mark.parametrize("with_expander", [True, False])
@stepped
async def test_an_order_names_its_pods_its_cause_its_price_and_then_its_node(with_expander):
    async with serving(group(hourlyPrice=8, simulated={"initialSize": 1})) as scene:
        await scene.put(manifests.rule("repair", pool="gpu-0"), pending("train"))
        if with_expander:
            scene.runtime.recorder.note_offers({"gpu": ["default/train"]})
        await scene.runtime.scaler.increase("gpu", 1)
        await scene.wait(10)

        [order] = scene.decisions(Action.SCALE_UP)
        [node] = scene.runtime.registry.tracked("gpu").members.keys() - {"gpu-0"}
        assert (order.nodes, order.pods) == ((node,), ("default/train",))
        assert (order.node_group, order.size_change, order.hourly_cost) == ("gpu", 1, 8)
        assert "pod default/train waits" in order.message and "DeviceTaintRule repair" in order.message
        assert [each for each in scene.told("NodesOrdered") if "ConfigMap" not in each] == [
            f"Node/{node}",
            "Pod/train",
        ]


@stepped
async def test_nodes_go_to_the_oldest_open_order_and_not_to_one_that_was_withdrawn():
    async with serving(group(simulated={"bootTime": "20s"})) as scene:
        scaler = scene.runtime.scaler
        await scaler.increase("gpu", 1)
        await scaler.decrease_target("gpu", -1)
        for count in (1, 2):
            await scaler.increase("gpu", count)
        await scene.wait(30)

        assert [(d.action, len(d.nodes)) for d in scene.decisions(Action.SCALE_UP, Action.WITHDRAW)] == [
            ("SCALE_UP", 0),
            ("WITHDRAW", 0),
            ("SCALE_UP", 1),
            ("SCALE_UP", 2),
        ]


@stepped
async def test_a_refusal_is_folded_until_it_has_paused_and_a_deletion_says_why():
    async with serving(group(hourlyPrice=8, simulated={"initialSize": 2})) as scene:
        runtime = scene.runtime
        await scene.put(manifests.pod("busy", nodeName="gpu-0"))
        for minutes in (0, 9, 9, 11):
            runtime.clock.skip(minutes=minutes)
            await refusal(runtime.scaler.delete("gpu", [ref(runtime, "gpu-0")]))
        await runtime.scaler.delete("gpu", [ref(runtime, "gpu-1")])
        await scene.wait()

        first, second, deletion = scene.decisions(Action.REFUSE, Action.DELETE)
        assert (first.count, second.count, first.nodes) == (3, 1, ("gpu-0",))
        assert "default/busy" in first.reasons[0]
        assert (deletion.nodes, deletion.hourly_cost) == (("gpu-1",), -8)
        assert "ran no workload pod" in deletion.reasons[0]
        assert scene.told("ChangeRefused") == ["Node/gpu-0"] * 2
        assert "Node/gpu-1" in scene.told("MachineDeleted")


@stepped
async def test_a_dry_run_keeps_one_record_and_sends_no_event():
    async with serving(group(), dry_run=True) as scene:
        for _ in range(3):
            await scene.runtime.scaler.increase("gpu", 2)
        await scene.wait()

        [order] = scene.decisions()
        assert (order.summary, order.count, scene.events) == ("group gpu: dry run, would order 2", 3, [])


@stepped
async def test_what_is_learned_is_told_once_and_a_sick_device_is_no_lesson():
    async with serving(group(devices=4)) as scene:
        node = manifests.node("a", group="gpu", labels={"pool": "gpu", "tier": "fast"})
        await scene.put(manifests.resource_slice("a", manifests.gpus(8)), node)
        await scene.put(manifests.resource_slice("a", manifests.gpus(8, taints=[XID], tainted=1)))

        [lesson] = scene.decisions(Action.LEARN)
        assert lesson.reasons == (f"8 devices of {manifests.DRIVER}, not 4", "new labels: tier=fast")
        assert scene.told("TemplateLearned") == ["Node/a"]


@stepped
async def test_a_storm_of_other_decisions_pushes_out_no_purchase(monkeypatch):
    monkeypatch.setattr(trail, "MOST_DECISIONS", 3)
    async with serving(group()) as scene:
        await scene.runtime.scaler.increase("gpu", 1)
        for index in range(10):
            scene.runtime.trail.record(Action.VETO, "gpu", str(index), pods=[f"a/{n}" for n in range(500)])

        assert [d.summary for d in scene.decisions(Action.VETO)] == ["7", "8", "9"]
        assert len(scene.decisions(Action.SCALE_UP)) == 1
        assert {len(d.pods) for d in scene.decisions(Action.VETO)} == {trail.MOST_PODS}
