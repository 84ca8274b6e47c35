"""The spending brake."""

from datetime import timedelta
from functools import partial

import pytest

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_simulator.objects.node import Node
from tests.server.events.scene import serving
from tests.server.groups.providers import polled
from tests.support import manifests
from tests.support.infrastructure import boot
from tests.support.live import until
from tests.support.runtimes import config_of, refusal, reviewed, running, unregistered
from tests.support.stepped_loop import stepped

SLICES = manifests.group()["resourceSlices"]


@pytest.fixture
def keys(upstream):
    return {"backend": upstream.config(), "nodeGroups": [{"id": "gpu", "resourceSlices": SLICES}]}


@pytest.fixture
def run(control_plane, keys):
    return partial(running, control_plane.kubeconfig, calling=True, **keys)


async def order(runtime, upstream, count):
    await runtime.scaler.increase("gpu", count)
    await shown(runtime, upstream)
    return upstream.instances["gpu"][-count:]


async def shown(runtime, upstream):
    def summary():
        return [(i.id, bool(i.error)) for i in runtime.scaler.group("gpu").instances]

    expected = [(i.id, i.status.HasField("errorInfo")) for i in upstream.instances["gpu"]]
    await until(lambda: summary() == expected, "the provider's instances")
    await runtime.review()


async def fail(runtime, upstream, instances, error_class=99):
    for instance in instances:
        instance.status.errorInfo.errorCode = "Failed"
        instance.status.errorInfo.errorMessage = "no image"
        instance.status.errorInfo.instanceErrorClass = error_class
    await shown(runtime, upstream)


async def register(runtime, api, instance, devices):
    name = instance.id.rpartition("/")[2]
    boot(api, name, instance.id, devices=devices)
    index = runtime.registry.index
    await until(
        lambda: name in runtime.source.store.of(Node) and (index.slices_on(name) or not devices), name
    )
    await runtime.review()


def pauses_told(api):
    return [event for event in api.our_events("kube-system") if event["reason"] == "SpendingBrakeEngaged"]


def pause_left(runtime):
    until_ = runtime.brake.engaged_until("gpu")
    return until_ and round((until_ - runtime.clock()) / timedelta(minutes=5)) * 5


async def test_nodes_without_their_devices_stop_orders_for_a_growing_pause(upstream, api, run):
    async with run(brake={"maxPause": "30m"}) as runtime:
        for instance in await order(runtime, upstream, 3):
            await register(runtime, api, instance, devices=0)
        assert pause_left(runtime) is None  # their driver may still come
        runtime.clock.skip(minutes=16)
        await until(lambda: pause_left(runtime) == 10, "the brake to engage")
        assert f"no usable device of {manifests.DRIVER}" in await refusal(runtime.scaler.increase("gpu", 1))
        await runtime.scaler.increase("other", 1)
        [event] = await until(lambda: pauses_told(api), "the Event")
        assert "group gpu" in event["message"]
        assert runtime.registry.node_groups()["gpu"].status == "BRAKED"

        for pause in (20, 30):
            runtime.clock.skip(minutes=21)
            await fail(runtime, upstream, await order(runtime, upstream, 2))
            assert pause_left(runtime) == pause
        assert runtime.brake.engagements == {"gpu": 3}


async def test_a_usable_node_releases_it_and_excuses_the_rest_of_its_batch(upstream, api, run):
    async with run() as runtime:
        good, *bad = await order(runtime, upstream, 7)
        await fail(runtime, upstream, bad[:3])
        assert pause_left(runtime) == 10
        await register(runtime, api, good, devices=8)
        await fail(runtime, upstream, bad[3:])
        await runtime.scaler.increase("gpu", 1)


@pytest.mark.parametrize(
    ("minutes", "withdrawn", "pause"), [(31, False, 10), (15, True, 10), (0, True, None)]
)
async def test_machines_that_never_register_count_once_they_have_had_their_chance(
    upstream, run, minutes, withdrawn, pause
):
    async with run() as runtime:
        ordered = await order(runtime, upstream, 3)
        runtime.clock.skip(minutes=minutes)
        if withdrawn:
            await runtime.scaler.delete("gpu", [unregistered(i.id) for i in ordered])
        await shown(runtime, upstream)
        assert pause_left(runtime) == pause


async def test_a_placeholder_that_turns_into_a_machine_is_no_failure(upstream, run):
    async with run() as runtime:
        await order(runtime, upstream, 3)
        runtime.clock.skip(minutes=10)
        upstream.instances["gpu"] = [pb.Instance(id=f"test://zone-a/real-{index}") for index in range(3)]
        await shown(runtime, upstream)
        assert pause_left(runtime) is None


async def test_an_empty_error_is_no_failure(upstream, run):
    """The autoscaler's example provider sends one with every healthy instance."""
    async with run() as runtime:
        await runtime.scaler.increase("gpu", 3)
        for instance in upstream.instances["gpu"]:
            instance.status.errorInfo.SetInParent()
        await polled(upstream)
        await runtime.review()
        assert [instance.error for instance in runtime.scaler.group("gpu").instances] == [None] * 3
        assert (pause_left(runtime), runtime.registry.cluster().groups["gpu"].upcoming) == (None, 3)


async def test_machines_that_could_not_be_had_do_not_count(upstream, run):
    async with run() as runtime:
        await fail(runtime, upstream, await order(runtime, upstream, 3), error_class=1)
        runtime.clock.skip(hours=1)
        await runtime.review()
        assert pause_left(runtime) is None


async def test_it_outlasts_a_restart_but_not_a_new_declaration(upstream, run, keys, monkeypatch):
    monkeypatch.setattr("taintwise_server.controllers.state.SECONDS_BETWEEN_WRITES", 0)
    async with run() as runtime:
        await fail(runtime, upstream, await order(runtime, upstream, 3))
        await reviewed(runtime), await reviewed(runtime)
    async with run() as runtime:
        assert "3 new nodes in a row" in await refusal(runtime.scaler.increase("gpu", 1))
        runtime.reconfigure(config_of(**keys, brake={"failures": 0}))
        assert pause_left(runtime) is None
        runtime.reconfigure(config_of(**keys))
        assert pause_left(runtime) == 10
    async with run(nodeGroups=[]) as runtime:
        await runtime.scaler.increase("gpu", 1)


@stepped
async def test_an_order_right_after_the_last_failure_is_refused_without_waiting_for_a_review():
    async with serving(manifests.group(simulated={"absentDrivers": [manifests.DRIVER]})) as scene:
        await scene.runtime.scaler.increase("gpu", 3)
        await scene.wait(10)
        scene.runtime.clock.skip(minutes=16)
        assert "3 new nodes in a row" in await refusal(scene.runtime.scaler.increase("gpu", 1))
