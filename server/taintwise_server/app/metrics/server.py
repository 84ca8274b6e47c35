"""The metrics of the server itself, and of its copy of the cluster."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import Metric

from taintwise_server.app.health import AREAS, Health, State
from taintwise_server.app.metrics.family import counter, gauge
from taintwise_server.app.tls import WatchedCertificate
from taintwise_server.cache.live import LiveCluster
from taintwise_simulator.objects.kinds import KINDS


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
