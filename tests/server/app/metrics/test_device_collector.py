import asyncio

import pytest

from taintwise_server.app.metrics.device_collector import DeviceCollector
from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.config.schema import Config
from taintwise_simulator.objects.codec import to_json
from tests.server.events.scene import running_on, serving
from tests.support import manifests as m
from tests.support.engine import decode
from tests.support.stepped_loop import stepped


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


def partition(name, parent):
    return {
        "name": name,
        "consumesCounters": [{"counterSet": parent, "counters": {"memory": {"value": "1"}}}],
    }


@stepped
async def test_an_hour_costs_each_node_its_price_of_which_idle_and_tainted_devices_take_their_share():
    xid = m.taint("gpu.nvidia.com/xid")
    plugin = m.node("plugin", group="gpu", room=m.ROOM | {"nvidia.com/gpu": "4"})
    plugin["status"]["allocatable"]["nvidia.com/gpu"] = "3"
    halves = [partition(f"mig-{parent}-{half}", f"gpu-{parent}") for parent in range(2) for half in range(2)]
    async with serving(m.group(hourlyPrice=8), m.group("unpriced")) as scene:
        await scene.put(
            *(m.node("whole", group="gpu"), m.resource_slice("whole", m.gpus(4, taints=[xid], tainted=1))),
            *(m.resource_slice("whole", m.gpus(9), driver="dra.net"), *running_on("whole", "gpu-1")),
            *(
                m.node("split", group="gpu"),
                m.resource_slice("split", halves),
                *running_on("split", "mig-0-1", "b"),
            ),
            *(plugin, m.rule("reserve", device="gpu-3", driver=m.DRIVER)),
        )
        collector = DeviceCollector(scene.runtime.registry)
        await collector.take()
        await scene.runtime.tasks.close()  # so that the hour passes at once
        await asyncio.sleep(3600)
        counts = await collector.take()

    assert collector.spend == {"gpu": pytest.approx(24)}
    assert collector.waste == pytest.approx({("gpu", "idle"): 2 + 4 + 6, ("gpu", "tainted"): 4 + 0 + 2})
    assert +counts.sick == {("gpu", m.DRIVER): 1, ("gpu", "nvidia.com/gpu"): 1}
    assert sorted((t.device.device, t.is_sick) for t in counts.tainted) == [("gpu-0", True), ("gpu-3", False)]
