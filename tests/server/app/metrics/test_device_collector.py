import asyncio

from taintwise_server.app.metrics.device_collector import DeviceCollector
from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.config.schema import Config
from taintwise_simulator.objects.codec import to_json
from tests.support import manifests as m
from tests.support.engine import decode


async def test_counting_shares_the_event_loop_and_follows_changes(monkeypatch):
    monkeypatch.setattr("taintwise_server.common.clock._SLICE_SECONDS", 0)
    names = [f"n{index}" for index in range(50)]
    objects = [o for name in names for o in (m.node(name, group="gpu"), m.resource_slice(name, m.gpus(2)))]
    source = EmbeddedCluster((decode(manifest), to_json(manifest)) for manifest in objects)
    runtime = Runtime(Config(), source, make_backend(Config(), source, read_only=True))
    await runtime.start(serving=False)
    collector, turns = DeviceCollector(runtime.registry), 0
    taking = asyncio.create_task(collector.take())
    while not taking.done():
        turns += 1
        await asyncio.sleep(0)

    await source.create(m.rule("repair", pool="n7"))

    assert turns >= len(names)
    assert taking.result().devices == {
        ("gpu", m.DRIVER, s): n for s, n in (("usable", 100), ("tainted", 0), ("unavailable", 0))
    }
    assert (await collector.take()).devices["gpu", m.DRIVER, "tainted"] == 2
    await runtime.close()
