"""Only what was bought for a request, and is still empty and unwanted, goes back."""

import pytest

from taintwise_server.controllers.provisioning.request_store import RequestStore
from taintwise_simulator.objects.node import Node
from taintwise_simulator.scale_down.holds import SCALE_DOWN_DISABLED
from tests.server.controllers.provisioning.requests_scene import answering
from tests.support import manifests
from tests.support.manifests import group
from tests.support.provisioning import pod_template
from tests.support.stepped_loop import stepped

LATE = {"bootTime": "10m"}
WAITING = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}


@pytest.mark.parametrize("timing", [LATE, {"driverTime": "10m"}, {}], ids=["unborn", "starting", "booked"])
@stepped
async def test_deleting_a_request_returns_its_machines_and_no_other(timing):
    async with answering(group(simulated={"initialSize": 1, **timing})) as it:
        await it.ask("train", 5)
        await it.wait(15)
        it.runtime.clock.skip(minutes=3)

        await it.cancel("train")

        await it.until(lambda: it.size() == 1 and not it.kept())
        await it.wait(3)
        assert (it.nodes(), it.cordoned()) == (["gpu-0"], [])
        assert not it.runtime.brake.engaged_until("gpu")
        assert "ProvisioningRequest default/train" in it.decisions("DELETE")[0].reasons[0]


@stepped
async def test_nodes_that_are_used_protected_or_cordoned_by_others_stay():
    async with answering(group()) as it:
        await it.ask("train", 5)
        await it.reaches("train", "Provisioned")
        used, cordoned, protected, raced, _ = it.nodes()
        await it.put(manifests.pod("guest", nodeName=used))
        await it.runtime.source.patch(Node, cordoned, {"spec": {"unschedulable": True}})
        marks = {SCALE_DOWN_DISABLED: "true", "taintwise.dev/kept-for": None}
        await it.runtime.source.patch(Node, protected, {"metadata": {"annotations": marks}})
        await it.cancel("train")
        await it.until(lambda: raced in it.cordoned())

        await it.put(manifests.pod("late", nodeName=raced))

        await it.wait(20)
        assert (it.nodes(), it.cordoned()) == ([used, cordoned, protected, raced], [cordoned])


@stepped
async def test_orders_that_others_wait_for_stay():
    async with answering(group(simulated=LATE)) as it:
        await it.ask("first", 3)
        await it.ask("second", 2)
        await it.until(lambda: it.size() == 5)
        await it.cancel("first")
        await it.put(manifests.pod("single", claim="eight-gpus") | WAITING)
        await it.wait(30)
        assert (it.size(), it.orders()[:2]) == (3, [("gpu", 3), ("gpu", 2)])


@stepped
async def test_a_group_does_not_fall_below_its_minimum():
    async with answering(group(minSize=1)) as it:
        await it.ask("train", 3)
        await it.reaches("train", "Provisioned")
        await it.cancel("train")
        await it.wait(20)
        assert (it.size(), it.cordoned()) == (1, [])


@stepped
async def test_machines_that_do_not_arrive_in_time_are_given_back():
    async with answering(group(simulated={"neverJoins": True}), maxNodeProvisionTime="20s") as it:
        await it.ask("train", 3)
        assert "maxNodeProvisionTime" in (await it.reaches("train", "Failed")).message
        await it.until(lambda: it.size() == 0)
        assert it.orders() == [("gpu", 3)]


@pytest.mark.parametrize(("refusing", "orders"), [("cpu", []), ("gpu", [("cpu", 1)])])
@stepped
async def test_when_one_of_two_groups_refuses_nothing_stays_bought(refusing, orders):
    async with answering(group("cpu", devices=0), group()) as it:
        it.refuse_orders(refusing)
        await it.put(pod_template("launcher", claim=None, nodeSelector={"pool": "cpu"}))
        await it.ask("train", {"launcher": 1, "worker": 2})
        await it.wait(25)
        assert "the quota is used up" in it.condition("train", "Provisioned").message
        assert (it.orders(), it.size("cpu"), it.size()) == (orders, 0, 0)
        assert it.holds("train", "Failed") == bool(orders)


@pytest.mark.parametrize("fatal_write", ["after the intent", "after the order"])
@stepped
async def test_a_round_that_dies_around_an_order_neither_repeats_nor_forgets_it(monkeypatch, fatal_write):
    save, deaths = RequestStore.save, []

    async def dying(request_store):
        placed = [
            purchase.is_placed for entry in request_store.entries.values() for purchase in entry.purchases
        ]
        if not deaths and placed == [fatal_write == "after the order"]:
            deaths.append(fatal_write)
            if fatal_write == "after the intent":
                await save(request_store)
            raise RuntimeError("killed")
        await save(request_store)

    monkeypatch.setattr(RequestStore, "save", dying)
    async with answering(group(simulated=LATE)) as it:
        await it.ask("train", 4)
        await it.wait(30)
        assert (deaths, it.orders()) == ([fatal_write], [("gpu", 4)])
        await it.cancel("train")
        await it.until(lambda: it.size() == 0)
