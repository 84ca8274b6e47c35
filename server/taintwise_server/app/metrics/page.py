"""Renders /metrics."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from taintwise_server.app.health import Health
from taintwise_server.app.metrics import groups, server
from taintwise_server.app.metrics.calls import CallMetrics
from taintwise_server.app.metrics.device_collector import DeviceCollector
from taintwise_server.common.time_slices import share_loop

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


class _OneFamily(NamedTuple):
    family: Metric

    def collect(self) -> Iterable[Metric]:
        return [self.family]


class MetricsPage:
    def __init__(self, health: Health) -> None:
        self.calls = CallMetrics()
        self.vetoes: Mapping[str, int] = Counter()
        self._health = health
        self._collector: DeviceCollector | None = None
        self._process = ProcessCollector(registry=None)
        # Scrapes at once would each take time from the provider's calls.
        self._scraping = asyncio.Lock()

    async def render(self) -> bytes:
        parts = []
        async with self._scraping:
            for family in await self._families():
                parts.append(generate_latest(_OneFamily(family)))
                await share_loop()
        return b"".join(parts)

    async def _families(self) -> Iterable[Metric]:
        health = self._health
        own = (part(health) for part in (server.status, server.snapshot, server.view, server.files))
        families = chain(
            *own, self.calls.ended.collect(), self.calls.durations.collect(), self._process.collect()
        )
        if health.runtime is None:
            return families
        self._collector = self._collector or DeviceCollector(health.runtime.registry)
        counts = await self._collector.take()
        return chain(families, groups.contents(counts), groups.scaling(health.runtime, self.vetoes))
