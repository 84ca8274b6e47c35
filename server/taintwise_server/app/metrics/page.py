"""Renders /metrics: the calls, the server itself, its copy of the cluster, and each node group."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from taintwise_server.app.health import AREAS, Health, State
from taintwise_server.app.metrics.calls import CallMetrics
from taintwise_server.app.metrics.device_collector import Counts, DeviceCollector, TaintedDevice
from taintwise_server.app.metrics.families import counter, gauge
from taintwise_server.app.metrics.repairs import repairs
from taintwise_server.app.runtime import Runtime
from taintwise_server.app.watched import WatchedCertificate
from taintwise_server.cache.live import LiveCluster
from taintwise_server.common.clock import share_loop
from taintwise_simulator.cluster.cluster import GroupStatus
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.workloads.provisioning_request import Stage

MOST_DEVICE_SERIES = 2000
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
        own = (part(health) for part in (status, snapshot, view, files))
        families = chain(
            *own, self.calls.ended.collect(), self.calls.durations.collect(), self._process.collect()
        )
        if health.runtime is None:
            return families
        self._collector = self._collector or DeviceCollector(health.runtime.registry)
        counts = await self._collector.take()
        of_groups = chain(contents(counts), costs(self._collector), scaling(health.runtime, self.vetoes))
        return chain(families, of_groups, provisioning(health.runtime))


def status(health: Health) -> Iterator[Metric]:
    runtime = health.runtime
    yield gauge("ready", "1 while /readyz passes.", health.state is State.READY)
    faults = Counter(fault.area for fault in health.faults())
    yield gauge("faults", "Faults that /readyz lists.", {area: faults[area] for area in AREAS}, "area")
    calling = runtime is not None and runtime.leadership.is_leader
    yield gauge("autoscaler_calling", "1 on the replica whose autoscaler leads.", calling)
    unreadable = len(runtime.state.unreadable) if runtime else 0
    yield gauge("state_unreadable", "ConfigMaps of stored state that cannot be read.", unreadable)


def snapshot(health: Health) -> Iterator[Metric]:
    source = health.source
    live = source if isinstance(source, LiveCluster) else None
    yield gauge("snapshot_stale", "1 while the copy is too old for orders and deletions.", health.is_stale)
    sizes = {kind.name: len(source.store.of(kind.model)) for kind in KINDS} if source else {}
    yield gauge("snapshot_objects", "Objects in the copy.", sizes, "kind")
    ages = live.freshness() if live else {}
    yield gauge("snapshot_age_seconds", "Time since the copy was last known to be current.", ages, "kind")
    breaks = live.interruptions() if live else {}
    yield counter("snapshot_interruptions", "Watches that broke or had to list again.", breaks, "kind")
    yield gauge("kind_served", "1 if the cluster has the kind's API.", live.served() if live else {}, "kind")


def view(health: Health) -> Iterator[Metric]:
    watchers_by_kind = health.view.watchers_by_kind if health.view else {}
    watchers = {kind: each.watchers for kind, each in watchers_by_kind.items()}
    yield gauge("view_watchers", "Open watches of a whole kind on the view.", watchers, "kind")
    dropped = {kind: each.dropped for kind, each in watchers_by_kind.items()}
    yield counter("view_dropped_clients", "Clients of the view that stopped reading.", dropped, "kind")


def files(health: Health) -> Iterator[Metric]:
    reloads = {
        (files.area, files.subject, result): count
        for files in health.files
        for result, count in (("applied", files.reloads), ("refused", files.failures))
    }
    yield counter("reloads", "Changes of watched files.", reloads, "area", "subject", "result")
    expiry = {
        c.subject: c.value.expires.timestamp() for c in health.files if isinstance(c, WatchedCertificate)
    }
    yield gauge(
        "certificate_expiry_timestamp_seconds", "When the certificate in use expires.", expiry, "listener"
    )


def contents(counts: Counts) -> Iterator[Metric]:
    yield gauge("group_nodes", "Nodes, by state.", counts.nodes, "group", "state")
    yield gauge("group_devices", "Devices, in use or not.", counts.devices, "group", "driver", "state")
    yield gauge("group_device_taints", "Devices that a taint keeps pods off.", counts.taints, "group", "key")
    yield gauge(
        "group_sick_devices", "Tainted or unhealthy, but not reserved.", counts.sick, "group", "driver"
    )
    yield device_taints(counts.tainted)
    meaning = "Taints that the template drops, keeps or adds."
    yield gauge("template_taint_decisions", meaning, counts.decisions, "group", "action", "cause")


def device_taints(tainted: list[TaintedDevice]) -> Metric:
    """One rule can taint every device of a cluster, so the sick and the busy come first."""
    chosen = heapq.nlargest(MOST_DEVICE_SERIES, tainted, key=lambda each: (each.is_sick, each.in_use))
    series = {
        (
            group,
            node,
            *device,
            taint.taint.key,
            taint.taint.effect,
            taint.source,
            _spell(sick),
            _spell(used),
        ): 1
        for group, node, device, taint, sick, used in chosen
    }
    labels = ("group", "node", "driver", "pool", "device", "key", "effect", "rule", "sick", "in_use")
    return gauge("device_taint", "1 for each blocking taint of a device.", series, *labels)


def _spell(value: bool) -> str:
    return "true" if value else "false"


def costs(collector: DeviceCollector) -> Iterator[Metric]:
    yield counter(
        "spend", "What the machines have cost, in the unit of hourlyPrice.", collector.spend, "group"
    )
    yield counter(
        "device_spend", "The share of idle and of tainted devices.", collector.waste, "group", "state"
    )


def provisioning(runtime: Runtime) -> Iterator[Metric]:
    own = runtime.provisioner
    found = own.stages() if own else None
    stages = {stage.value: found[stage] for stage in Stage} if found is not None else {}
    yield gauge("provisioning_requests", "ProvisioningRequests of our class.", stages, "stage")
    outcomes = own.status.outcomes if own else {}
    yield counter("provisioning_outcomes", "What became of requests.", outcomes, "outcome")
    kept = len(own.kept or ()) if own else 0
    yield gauge("provisioning_booked_nodes", "Nodes that are kept for requests.", kept)


def scaling(runtime: Runtime, vetoes: Mapping[str, int]) -> Iterator[Metric]:
    groups, brake, faults = dict(runtime.registry.groups), runtime.brake, runtime.group_faults
    for name, meaning in (
        ("target_size", "Machines that the group has or has ordered."),
        ("min_size", "The group's lower bound."),
        ("max_size", "The group's upper bound."),
    ):
        yield gauge(f"group_{name}", meaning, {id_: getattr(g, name) for id_, g in groups.items()}, "group")
    faulty = {id_: id_ in faults for id_ in groups}
    yield gauge("group_fault", "1 while the back end reports a fault of the group.", faulty, "group")
    statuses = {
        (id_, each.lower()): group.status is each
        for id_, group in runtime.registry.node_groups().items()
        for each in GroupStatus
    }
    yield gauge("group_status", "1 for the group's status.", statuses, "group", "status")
    yield from repairs(runtime.repair.recorder, groups)
    zeros = dict.fromkeys(groups, 0)
    yield counter("expander_vetoes", "Scale-ups that the expander ruled out.", {**zeros, **vetoes}, "group")
    engaged = {id_: brake.engaged_until(id_) is not None for id_ in groups}
    yield gauge("brake_engaged", "1 while the spending brake refuses orders.", engaged, "group")
    yield counter("brake_engagements", "Pauses of the brake.", {**zeros, **brake.engagements}, "group")
