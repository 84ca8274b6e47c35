"""What is bought for a request, and what its conditions say."""

import pytest

from taintwise_server.app.metrics.page import provisioning
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import ResourceSlice
from tests.server.controllers.provisioning.requests_scene import answering
from tests.support import manifests
from tests.support.manifests import DRIVER, group
from tests.support.provisioning import consumer, pod_template
from tests.support.stepped_loop import stepped

SLOW = {"driverTime": "10s"}


@stepped
async def test_one_order_and_provisioned_only_after_the_slices_with_the_nodes_kept():
    async with answering(group(simulated=SLOW)) as it:
        await it.ask("train", 4)
        await it.until(lambda: len(it.nodes()) == 4)
        await it.wait(4)
        assert not it.store.of(ResourceSlice)
        waiting = it.condition("train", "Provisioned")
        assert (waiting.status, waiting.message) == (
            "False",
            "4 of its 4 nodes are on their way, in group gpu",
        )
        assert it.kept() == it.nodes()

        await it.reaches("train", "Provisioned")

        assert len(it.store.of(ResourceSlice)) == 4
        assert it.kept() == it.nodes()
        assert it.orders() == [("gpu", 4)]
        assert it.decisions("SCALE_UP")[0].reasons == ("for ProvisioningRequest default/train",)
        await it.wait(2)
        samples = {(s.name, *s.labels.values()): s.value for f in provisioning(it.runtime) for s in f.samples}
        assert {name: value for name, value in samples.items() if value} == {
            ("taintwise_provisioning_requests", "booked"): 1,
            ("taintwise_provisioning_outcomes_total", "provisioned"): 1,
            ("taintwise_provisioning_booked_nodes",): 4,
        }
        assert "ProvisioningRequest/train" in it.scene.told("RequestAdvanced")


@pytest.mark.parametrize(
    ("entry", "settings", "objects", "cause"),
    [
        ({"maxSize": 3}, {}, [], "may not grow beyond 3"),
        ({}, {"limits": {"maxNodesTotal": 3}}, [], "maxNodesTotal"),
        ({}, {}, [manifests.rule("freeze", driver=DRIVER, device="gpu-0")], "DeviceTaintRule freeze"),
    ],
)
@stepped
async def test_a_gang_that_cannot_be_had_whole_gets_nothing_and_is_told_why(entry, settings, objects, cause):
    others = [group(f"cpu-{index}", devices=0) for index in range(6)]
    async with answering(*others, group(**entry), **settings) as it:
        await it.put(*objects)
        await it.ask("train", 4, parameters={"timeout": "20s"})
        await it.wait(5)
        refusal = it.condition("train", "Provisioned")
        assert (refusal.status, refusal.reason) == ("False", "CapacityIsNotFound")
        assert cause in refusal.message

        failed = await it.reaches("train", "Failed")

        assert (failed.reason, cause in failed.message) == ("TimedOut", True)
        assert it.orders() == []
        assert len(it.decisions("PROVISION_REFUSED")) == 2


@stepped
async def test_a_request_is_served_once_the_obstacle_has_gone():
    async with answering(group()) as it:
        await it.put(manifests.rule("freeze", driver=DRIVER))
        await it.ask("train", 2)
        await it.wait(15)
        await it.put(manifests.rule("freeze", driver="other.example.com"))
        await it.reaches("train", "Provisioned")
        assert it.orders() == [("gpu", 2)]


@pytest.mark.parametrize("counts", [(2, 3), (3, 2)])
@stepped
async def test_two_requests_share_no_node(counts):
    async with answering(group(simulated={"initialSize": 2})) as it:
        for name, count in zip("ab", counts, strict=True):
            await it.ask(name, count)
        for name in "ab":
            await it.reaches(name, "Provisioned")
        await it.wait(15)
        assert (it.size(), len(it.kept())) == (5, 5)
        assert sum(count for _, count in it.orders()) == 3


@stepped
async def test_a_node_with_a_dead_gpu_is_made_up_for_and_closed_before_kueue_can_choose_it():
    async with answering(group(simulated=SLOW)) as it:
        await it.ask("train", 4)
        await it.until(it.nodes)
        sick = it.nodes()[0]
        await it.kill_gpu(sick)

        await it.reaches("train", "Provisioned")

        assert it.cordoned() == [sick]
        await it.until(lambda: sick not in it.nodes())
        assert it.orders() == [("gpu", 4), ("gpu", 1)]
        assert it.kept() == it.nodes()


@stepped
async def test_a_dead_gpu_in_a_full_group_fails_the_request_whole():
    async with answering(group(maxSize=4, simulated=SLOW)) as it:
        await it.ask("train", 4)
        await it.until(it.nodes)
        await it.kill_gpu(it.nodes()[0])
        assert "part of it cannot be had" in (await it.reaches("train", "Failed")).message
        await it.until(lambda: not it.nodes())
        assert it.orders() == [("gpu", 4)]


@stepped
async def test_making_up_ends_when_every_new_node_is_sick():
    async with answering(group(simulated=SLOW)) as it:
        await it.ask("train", 2)
        sick = set()
        for _ in range(100):
            for node in set(it.nodes()) - sick:
                sick.add(node)
                await it.kill_gpu(node)
            await it.wait(1)
        assert it.condition("train", "Failed").reason == "NodesUnusable"
        assert (it.orders(), it.size()) == ([("gpu", 2), ("gpu", 2)], 0)


@stepped
async def test_a_node_that_blinks_is_not_made_up_for():
    async with answering(group(simulated={"initialSize": 1, "bootTime": "30s"})) as it:
        await it.ask("train", 2)
        await it.until(it.orders)
        for is_cordoned in (True, False):
            await it.runtime.source.patch(Node, "gpu-0", {"spec": {"unschedulable": is_cordoned}})
            await it.wait(5)
        await it.reaches("train", "Provisioned")
        assert it.orders() == [("gpu", 1)]


@stepped
async def test_another_group_steps_in_for_one_that_is_out_of_stock():
    async with answering(group("spot", priority=1, simulated={"outOfStock": True}), group()) as it:
        await it.ask("train", 2)
        await it.reaches("train", "Provisioned")
        await it.until(lambda: it.size("spot") == 0)
        assert it.orders() == [("spot", 2), ("gpu", 2)]


@stepped
async def test_a_booking_ends_when_its_pods_are_bound():
    async with answering(group()) as it:
        await it.ask("train", 2)
        await it.reaches("train", "Provisioned")
        first, second = it.nodes()
        await it.put(consumer("a", "train", nodeName=second))
        await it.wait(15)
        assert it.kept() == [first, second]

        await it.put(consumer("b", "train", nodeName=first))

        await it.until(lambda: not it.kept())
        it.runtime.clock.skip(hours=1)
        await it.wait(5)
        assert it.condition("train", "Provisioned").reason == "PodsBound"
        assert (it.condition("train", "BookingExpired"), it.size()) == (None, 2)


@pytest.mark.parametrize(("asked", "seconds"), [("30s", 30), ("100h", 60)])
@stepped
async def test_a_booking_expires_and_a_user_can_only_shorten_it(asked, seconds):
    async with answering(group(), provisioning={"enabled": True, "bookingTime": "1m"}) as it:
        await it.ask("train", 1, parameters={"bookingTime": asked, "colour": "red"})
        start = (await it.reaches("train", "Provisioned")).last_transition_time
        end = (await it.reaches("train", "BookingExpired", 90)).last_transition_time
        assert (end - start).seconds == pytest.approx(seconds, abs=3)
        await it.until(lambda: not it.kept())
        assert "ignores the parameters 'colour'" in it.condition("train", "Accepted").message


@stepped
async def test_a_booking_whose_room_is_lost_expires_and_buys_nothing():
    async with answering(group()) as it:
        await it.ask("train", 2)
        await it.reaches("train", "Provisioned")
        await it.kill_gpu(it.nodes()[0])
        assert (await it.reaches("train", "BookingExpired")).reason == "CapacityIsLost"
        assert (it.condition("train", "Failed"), it.orders()) == (None, [("gpu", 2)])


@stepped
async def test_a_gang_that_has_begun_to_run_is_never_failed():
    async with answering(group(maxSize=2, simulated={"initialSize": 1})) as it:
        await it.put(consumer("a", "train", nodeName="gpu-0"))
        await it.ask("train", 4, parameters={"timeout": "10s"})
        await it.reaches("train", "BookingExpired")
        assert it.condition("train", "Failed") is None


@stepped
async def test_pods_that_come_with_their_request_are_not_counted_twice():
    async with answering(group(simulated={"initialSize": 1})) as it:
        await it.put(consumer("a", "train", nodeName="gpu-0"), *(consumer(name, "train") for name in "bcd"))
        await it.ask("train", 4)
        await it.reaches("train", "Provisioned")
        assert it.orders() == [("gpu", 3)]


@pytest.mark.parametrize(
    ("counts", "parameters", "cause"),
    [
        ({"worker": 2**31 - 1}, {}, "ask for at most 16384"),
        ({"worker": 1}, {"timeout": "-5m"}, "its parameter timeout is '-5m'"),
        ({"worker": 1}, {"bookingTime": "soon\n" * 50}, "its parameter bookingTime is 'soon\\n"),
        ({"foreign": 1}, {}, "volcano"),
        ({"sliced": 1}, {}, "go together"),
    ],
)
@stepped
async def test_an_invalid_request_fails_at_once_and_holds_up_no_other(counts, parameters, cause):
    async with answering(group(), allowedSchedulerNames=["default-scheduler"]) as it:
        sliced = pod_template("sliced", {"kueue.x-k8s.io/podset-slice-size": "2"})
        await it.put(pod_template("foreign", schedulerName="volcano"), sliced)
        await it.ask("bad", counts, parameters=parameters)
        await it.ask("good", 1)
        assert cause in it.condition("bad", "Failed").message
        await it.reaches("good", "Provisioned")
        assert it.orders() == [("gpu", 1)]


@pytest.mark.parametrize(
    ("keys", "class_name"),
    [
        ({"provisioning": {}}, "atomic.taintwise.dev"),
        ({"leading": False}, "atomic.taintwise.dev"),
        ({"dry_run": True}, "atomic.taintwise.dev"),
        ({}, "best-effort-atomic-scale-up.autoscaling.x-k8s.io"),
    ],
)
@stepped
async def test_a_request_that_is_not_ours_to_answer_is_left_alone(keys, class_name):
    async with answering(group(), **keys) as it:
        await it.ask("train", 2, class_name=class_name)
        await it.wait(10)
        assert it.store.of(ProvisioningRequest)["default/train"].status.conditions == ()
        assert it.orders() == []
