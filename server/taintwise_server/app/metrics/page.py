"""Renders /metrics: the calls, the server itself, its copy of the cluster, and each node group."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import grpc
import prometheus_client
from google.protobuf.descriptor import ServiceDescriptor
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from taintwise_server.api.services.hosting import Context
from taintwise_server.app.health import AREAS, Health, State
from taintwise_server.app.metrics.device_collector import Counts, DeviceCollector
from taintwise_server.app.runtime import Runtime
from taintwise_server.app.watched import WatchedCertificate
from taintwise_server.cache.live import LiveCluster
from taintwise_server.common.clock import share_loop
from taintwise_simulator.objects.kinds import KINDS

# Keyed by a label's value, or by a tuple of them.
Values: TypeAlias = Mapping[Any, float]
PREFIX = "taintwise_"
CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any] | None"
_BOUNDS = (0.001, 0.01, 0.05, 0.25, 1.0, 5.0)
# Prometheus sees no increase in a series that is born at 1, so the codes that alerts count start at 0.
_FIRST_CODES = ("OK", "FAILED_PRECONDITION", "UNAVAILABLE", "UNKNOWN")


def gauge(name: str, meaning: str, values: Values | float, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(PREFIX + name, meaning, labels=labels), values)


def counter(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, meaning, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values | float) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else (key,), float(value))
    return family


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
        return chain(families, contents(counts), scaling(health.runtime, self.vetoes))


class CallMetrics(grpc.aio.ServerInterceptor):
    """Counts and times the unary calls of the services that were added."""

    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        labels = ("service", "method")
        self.ended = prometheus_client.Counter(
            f"{PREFIX}calls", "gRPC calls that have ended.", (*labels, "code"), registry=None
        )
        self.durations = prometheus_client.Histogram(
            f"{PREFIX}call_duration_seconds",
            "Time in a call's handler.",
            labels,
            registry=None,
            buckets=_BOUNDS,
        )
        self._labels: dict[str, tuple[str, str]] = {}  # by the method's path

    def add(self, service: ServiceDescriptor) -> None:
        for method in service.methods:
            labels = self._labels[f"/{service.full_name}/{method.name}"] = (service.name, method.name)
            self.durations.labels(*labels)
            for code in _FIRST_CODES:
                self.ended.labels(*labels, code)

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[_Handler]],
        details: grpc.HandlerCallDetails,
    ) -> _Handler:
        handler, labels = await continuation(details), self._labels.get(details.method)
        if not (labels and handler and handler.unary_unary):
            return handler
        call: Any = handler.unary_unary

        async def counted(request: Any, context: Context) -> Any:
            began, code = perf_counter(), "OK"
            try:
                return await call(request, context)
            except BaseException as error:
                code = _code(error, context)
                raise
            finally:
                self.durations.labels(*labels).observe(perf_counter() - began)
                self.ended.labels(*labels, code).inc()

        return grpc.unary_unary_rpc_method_handler(
            counted, handler.request_deserializer, handler.response_serializer
        )


def _code(error: BaseException, context: Context) -> str:
    if isinstance(error, asyncio.CancelledError):
        return "CANCELLED"
    code = context.code()
    return code.name if isinstance(error, grpc.aio.AbortError) and code else "UNKNOWN"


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
    meaning = "Taints that the template drops, keeps or adds."
    yield gauge("template_taint_decisions", meaning, counts.decisions, "group", "action", "cause")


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
    zeros = dict.fromkeys(groups, 0)
    yield counter("expander_vetoes", "Scale-ups that the expander ruled out.", {**zeros, **vetoes}, "group")
    engaged = {id_: brake.engaged_until(id_) is not None for id_ in groups}
    yield gauge("brake_engaged", "1 while the spending brake refuses orders.", engaged, "group")
    yield counter("brake_engagements", "Pauses of the brake.", {**zeros, **brake.engagements}, "group")
