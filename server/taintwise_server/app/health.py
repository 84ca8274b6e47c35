"""One verdict on the server, shared by the probes, gRPC health and the metrics."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from enum import StrEnum
from functools import partial
from typing import Any

from taintwise_server.api.view.server import View
from taintwise_server.app.runtime import Runtime
from taintwise_server.app.watched import Watched
from taintwise_server.cache.live import LiveCluster
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.tasks import TaskFault
from taintwise_server.events.journal import Incident, Journal
from taintwise_simulator.objects.meta import Report

AREAS = ("cluster", "backend", "brake", "state", "configuration", "certificate", "controller")
_POLL_SECONDS = 0.25


class State(StrEnum):
    STARTING = "STARTING"
    READY = "READY"
    STALE = "STALE"
    DEGRADED = "DEGRADED"
    STOPPING = "STOPPING"


class Fault(Report, frozen=True):
    area: str
    subject: str
    message: str


class HealthReport(Report, frozen=True):
    state: State
    faults: list[Fault]
    unserved_kinds: list[str]
    latest: list[Incident]


class Health:
    """The parts are filled in as they come up."""

    def __init__(self) -> None:
        self.journal = Journal()
        self.source: ClusterSource | None = None
        self.runtime: Runtime | None = None
        self.view: View | None = None
        self.files: list[Watched[Any]] = []
        self.started = self.stopping = False

    def observe(self, source: ClusterSource) -> None:
        self.source = source
        if isinstance(source, LiveCluster):
            source.report_interruptions(partial(self.journal.note, "cluster"))

    @property
    def is_stale(self) -> bool:
        return self.source is not None and any(fault.stale for fault in self.source.faults())

    @property
    def state(self) -> State:
        if self.stopping:
            return State.STOPPING
        if not self.started:
            return State.STARTING
        if self.is_stale:
            return State.STALE
        return State.DEGRADED if any(fault.crashed for fault in self._task_faults()) else State.READY

    def report(self) -> HealthReport:
        served = self.source.served() if isinstance(self.source, LiveCluster) else {}
        unserved = [kind for kind, is_served in served.items() if not is_served]
        return HealthReport(self.state, list(self.faults()), unserved, list(self.journal))

    def faults(self) -> Iterator[Fault]:
        if self.source:
            yield from (Fault("cluster", fault.kind, fault.message) for fault in self.source.faults())
        yield from (Fault(files.area, files.subject, files.fault) for files in self.files if files.fault)
        yield from (Fault("controller", fault.name, fault.message) for fault in self._task_faults())
        if runtime := self.runtime:
            yield from (Fault("backend", group, why) for group, why in runtime.group_faults.items())
            yield from (Fault("state", runtime.state_namespace, why) for why in runtime.state.faults)
            if runtime.events.fault:
                yield Fault("cluster", "Event", runtime.events.fault)
            for group in runtime.registry.groups:
                if until := runtime.brake.engaged_until(group):
                    yield Fault("brake", group, f"orders are refused until {until:%Y-%m-%d %H:%M:%S} UTC")

    async def follow(self, set_serving: Callable[[bool], Awaitable[None]]) -> None:
        """A copy turns stale by the passing of time, which no event announces."""
        told = None
        while True:
            if (serving := self.state is State.READY) != told:
                await set_serving(told := serving)
            await asyncio.sleep(_POLL_SECONDS)

    def _task_faults(self) -> Iterator[TaskFault]:
        for owner in (self.source, self.runtime, self.runtime and self.runtime.backend, self.view):
            if owner:
                yield from owner.tasks.faults()

    def note_dropped_client(self, kind: str) -> None:
        self.journal.note("view", kind, "dropped a client that had stopped reading")
