"""A group that the cloud cannot supply is marked for a growing time."""

import grpc

from taintwise_simulator.reports.history import Action
from tests.server.events.scene import serving
from tests.support.live import until
from tests.support.manifests import group
from tests.support.runtimes import config_of, refusal, reviewed, unregistered
from tests.support.stepped_loop import stepped


def status(runtime):
    return runtime.registry.node_groups()["gpu"].status


async def order_and_give_up(scene):
    scaler = scene.runtime.scaler
    scene.runtime.leadership.note_call()
    await scaler.increase("gpu", 2)
    await scene.wait(10)
    if failed := [unregistered(i.id) for i in scaler.group("gpu").instances if i.error]:
        await scaler.delete("gpu", failed)


def minutes_until_available(runtime):
    minutes = 0
    while status(runtime) == "OUT_OF_STOCK":
        runtime.clock.skip(minutes=5)
        minutes += 5
    return minutes


@stepped
async def test_the_backoff_doubles_and_a_delivery_resets_it():
    sold_out = group(simulated={"outOfStock": True})
    async with serving(sold_out) as scene:
        runtime, waits = scene.runtime, []
        for entry in (sold_out, sold_out, sold_out, sold_out, group(), sold_out):
            runtime.reconfigure(config_of(nodeGroups=[entry]))
            await order_and_give_up(scene)
            waits.append(minutes_until_available(runtime))

        assert waits == [5, 10, 20, 30, 0, 5]
        assert len(scene.decisions(Action.OUT_OF_STOCK)) == 5
        assert runtime.brake.engaged_until("gpu") is None


@stepped
async def test_a_failed_instance_that_stays_listed_counts_once():
    async with serving(group(maxSize=1, simulated={"outOfStock": True})) as scene:
        await scene.runtime.scaler.increase("gpu", 1)
        await scene.wait()
        assert minutes_until_available(scene.runtime) == 5
        await scene.wait()
        assert status(scene.runtime) == "AT_MAXIMUM"


@stepped
async def test_a_machine_that_never_joins_marks_its_group_before_the_next_order():
    async with serving(group(simulated={"neverJoins": True})) as scene:
        scaler = scene.runtime.scaler
        await scaler.increase("gpu", 1)
        await scene.wait()
        assert status(scene.runtime) == "AVAILABLE"
        scene.runtime.clock.skip(minutes=15)
        await scaler.delete("gpu", [unregistered(scaler.group("gpu").instances[0].id)])
        assert minutes_until_available(scene.runtime) == 5


async def test_a_providers_quota_error_is_a_stock_out_and_outlives_a_restart(upstream, run, monkeypatch):
    monkeypatch.setattr("taintwise_server.controllers.state.SECONDS_BETWEEN_WRITES", 0)
    upstream.fail("NodeGroupIncreaseSize", "gpu", grpc.StatusCode.RESOURCE_EXHAUSTED)
    async with run(calling=True) as runtime:
        await refusal(runtime.scaler.increase("gpu", 1))
        await reviewed(runtime), await reviewed(runtime)
    async with run() as runtime:
        assert "the cloud said no" in runtime.registry.node_groups()["gpu"].outage.message
        assert minutes_until_available(runtime) == 5
        upstream.fail("NodeGroupNodes", "gpu")
        await until(lambda: status(runtime) == "BACKEND_FAILING", "the fault to show")
