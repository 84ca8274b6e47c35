"""Heavy requests wait their turn off the event loop, and give it up when their caller goes."""

import asyncio
import threading

import pytest

from taintwise import AsyncClient, UnavailableError
from taintwise_server.api.questions import catalog
from taintwise_server.api.services import engine
from taintwise_server.api.services.hosting import GrpcListener
from taintwise_server.app.ports import engine_service
from taintwise_server.app.runtime import open_runtime
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.common.listeners import Address
from taintwise_server.config import example
from taintwise_server.config.loader import ConfigSource
from tests.support.programs import eventually


class Rig:
    """Its plans go on reading the cluster until they are released."""

    def __init__(self, monkeypatch):
        self.started, self.release, real_plan = 0, threading.Event(), catalog.plan_with_requests

        def endless_plan(cluster):
            self.started += 1
            while cluster.snapshot and not self.release.wait(0.01):
                pass
            return real_plan(cluster)

        monkeypatch.setattr(catalog, "plan_with_requests", endless_plan)

    async def queue_plans(self, count):
        calls = []
        for _ in range(count):  # one by one, so that the first is the one that runs
            calls.append(asyncio.create_task(self.client.plan()))
            await self.until(lambda: self.started and self.service._requests == len(calls))
        return calls

    async def until(self, check):
        await asyncio.to_thread(eventually, check, "the queue to settle")


@pytest.fixture
async def rig(monkeypatch):
    rig, origin = Rig(monkeypatch), ClusterOrigin(files=(example.CLUSTER,))
    async with open_runtime(ConfigSource(example.CONFIG).load(), origin, serving=True) as rig.runtime:
        service = engine_service(rig.runtime)
        listener, rig.service = GrpcListener("test", Address("127.0.0.1", 0), [service]), service
        await listener.start()
        async with AsyncClient(str(listener.address)) as rig.client:
            yield rig
        rig.release.set()
        await listener.close()


async def test_orders_go_through_while_a_plan_runs(rig):
    (call,) = await rig.queue_plans(1)

    await rig.runtime.scaler.increase("gpu", 1)

    assert (rig.runtime.registry.groups["gpu"].target_size, call.done()) == (2, False)
    rig.release.set()
    assert (await call).scale_ups[0].nodes == 2  # from the snapshot at its start


async def test_callers_that_go_free_the_worker_and_the_queue(rig):
    for call in reversed(await rig.queue_plans(3)):
        waiting = rig.service._requests
        call.cancel()
        await rig.until(lambda waiting=waiting: rig.service._requests < waiting)

    assert len((await rig.client.list_node_groups()).node_groups) == 2
    assert rig.started < 3


async def test_a_full_queue_refuses_at_once_and_recovers(rig):
    calls = await rig.queue_plans(engine.MOST_REQUESTS)

    with pytest.raises(UnavailableError) as refusal:
        await rig.client.plan()
    rig.release.set()

    assert refusal.value.code == "RESOURCE_EXHAUSTED"
    assert all(plan.pods for plan in await asyncio.gather(*calls))
    assert (await rig.client.plan()).pods


async def test_decoding_and_encoding_leave_the_event_loop_alone(rig, monkeypatch):
    threads = {}
    for name in ("from_message", "to_bytes", "lay_over"):

        def spy(*arguments, name=name, real=getattr(engine, name)):  # noqa: B008
            threads[name] = threading.current_thread()
            return real(*arguments)

        monkeypatch.setattr(engine, name, spy)

    await rig.client.list_devices()

    assert len(threads) == 3 and threading.current_thread() not in threads.values()
