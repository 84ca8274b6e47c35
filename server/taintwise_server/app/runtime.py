"""The running parts that every service and command shares."""

import asyncio
import gc
import logging
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING

from taintwise_server.api.questions.input_warnings import input_warnings
from taintwise_server.backends.backend import WHOLE_BACKEND, Backend, BackendGroup
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock, system_clock
from taintwise_server.common.controller import Controller, Resync
from taintwise_server.common.errors import ClusterError, InputError
from taintwise_server.common.tasks import Tasks
from taintwise_server.config.schema import Config
from taintwise_server.controllers.arrivals import Arrivals
from taintwise_server.controllers.history import HistoryController
from taintwise_server.controllers.protection import Protector
from taintwise_server.controllers.repair.controller import RepairController
from taintwise_server.controllers.repair.recorder import RepairRecorder
from taintwise_server.controllers.repair.steps import Steps
from taintwise_server.controllers.state import StateController
from taintwise_server.events.history_store import HistoryStore
from taintwise_server.events.recorder import Events
from taintwise_server.events.trail import Trail
from taintwise_server.groups.leadership import Leadership
from taintwise_server.groups.order_ahead import OrderAhead
from taintwise_server.groups.registry import EngineWorker, NodeGroupRegistry, gpu_label_of
from taintwise_server.groups.resize.brake import Brake
from taintwise_server.groups.resize.guards import DeletionGuard
from taintwise_server.groups.resize.operations import Parts
from taintwise_server.groups.resize.pending import PendingResizes
from taintwise_server.groups.resize.recorder import ResizeRecorder
from taintwise_server.groups.resize.scaler import Scaler
from taintwise_server.groups.resize.stock_outs import StockOuts
from taintwise_simulator.cluster.cluster import GroupStatus, Outage
from taintwise_simulator.reports.history import DecisionHistory

if TYPE_CHECKING:
    from taintwise_server.controllers.provisioning.controller import Provisioner

_REVIEW_SECONDS, _LAST_SAVE_SECONDS = 1, 2
_FALLBACK_NAMESPACE = "kube-system"
_log = logging.getLogger(__name__)
# A provider call needs the interpreter several times, and waits so long for a busy worker each time.
_SWITCH_SECONDS = 0.0005
# A collection stops every thread. Young ones stay short this way, and a plan seldom meets a full one.
_THRESHOLDS = (10_000, 0, 2000)
# No call waits yet, and nearly all that is made lasts.
_THRESHOLDS_WHILE_LOADING = (200_000, 100, 100)


class Runtime:
    def __init__(
        self,
        config: Config,
        source: ClusterSource,
        backend: Backend,
        *,
        clock: Clock = system_clock,
        dry_run: bool = False,
        own_namespace: str = _FALLBACK_NAMESPACE,
    ) -> None:
        """The source's store must be complete."""
        self.source, self.backend, self.clock, self.dry_run = source, backend, clock, dry_run
        self._pending = PendingResizes(backend, source.store, clock, backend.max_lag)
        self.registry = NodeGroupRegistry(source.store, self._pending, config, clock)
        self.registry.gpu_label = lambda: gpu_label_of(self.registry, backend)
        self._pending.on_change = self.registry.backend_changed
        self.tasks, self.leadership = Tasks(), Leadership()
        self.state_namespace = config.state_namespace or own_namespace
        self.events = Events(source, self.state_namespace, lambda: self.may_write, clock)
        self.trail = Trail(self.events, lambda: self.leadership.is_leader, clock)
        self._history = HistoryStore(self.trail, source, self.state_namespace, lambda: self.may_write)
        self.brake, self._stock_outs = (
            Brake(config.brake, self.trail, clock),
            StockOuts(self.registry, self.trail),
        )
        self.registry.outage = self._outage
        self.state = StateController(
            self.registry, self.brake, self._stock_outs, self._pending, self.leadership, self.tasks
        )
        guard = DeletionGuard(self.registry, source, lambda: self.config)
        parts = Parts(self.registry, backend, self._pending, guard, self.brake)
        self.worker = EngineWorker(self.registry)
        self.recorder = ResizeRecorder(self.trail, self.registry, self._stock_outs, self.worker, self.tasks)
        self.scaler = Scaler(parts, source, self.state, self.recorder, self.tasks, clock, dry_run=dry_run)
        self.orders = OrderAhead(self.registry, self.scaler, backend, self.worker, self.tasks)
        self.scaler.headroom = self.orders.headroom
        self._arrivals = Arrivals(self.registry, self.brake, self._stock_outs, self.events, clock)
        self.protector = Protector(self.registry, source, lambda: self.may_write)
        self.provisioner = self._make_provisioner() if config.provisioning.enabled else None
        told = RepairRecorder(self.trail)
        self.repair = RepairController(
            self.registry,
            source,
            backend,
            self.state,
            self.worker,
            self.protector,
            Steps(source, self.scaler, told),
            told,
            is_leader=lambda: self.leadership.is_leader,
            dry_run=dry_run,
        )
        self._is_serving = False
        self._logged_faults: dict[str, str] = {}
        self._reviews = Controller("reviews", self._review, resync=Resync(_REVIEW_SECONDS, self._subjects))

    def _make_provisioner(self) -> "Provisioner":
        # Imported here, so that a server with provisioning off does not pay for it.
        from taintwise_server.controllers.provisioning.controller import Collaborators, Provisioner

        parts = Collaborators(
            *(
                self.source,
                self.registry,
                self.worker,
                self.scaler,
                self.protector,
                self.trail,
                self.leadership,
            ),
            may_write=lambda: self.may_write,
            excuse=self._arrivals.excuse,
        )
        return Provisioner(parts, self.state_namespace)

    @property
    def config(self) -> Config:
        return self.registry.config

    async def start(self, *, serving: bool = True) -> None:
        self._is_serving = serving
        await self.state.open(self.source, self.state_namespace, watch=serving)
        await self.backend.start(self.registry.backend_changed)
        for group_id in self.backend.group_ids():
            self.registry.backend_changed(group_id)
        self.registry.node_groups()  # The first call should not have to wait for this.
        self._log_faults()
        self.tasks.start(self.registry.controller)
        if serving:
            self.log_input_warnings()
            await self.review()
            self.tasks.start(self._reviews)
            self.state.on_repairs_adopted = self._start_repair
            self._start_repair()
            self.tasks.supervise("events", self.events.run)
            self.tasks.start(self._history.controller)
            if self.provisioner:
                self.provisioner.start()
                self.tasks.start(self.provisioner.controller)
            self.tasks.start(
                HistoryController(self.registry, self.trail, self._history, self.leadership).controller
            )
        else:
            for group in self.registry.groups.values():
                self._stock_outs.review(group)

    def _start_repair(self) -> None:
        if self._is_serving:
            self.repair.start_if_needed(self.tasks)

    def start_protector(self) -> None:
        """Even with protection off: a reload may turn it on, and earlier holds must be released."""
        self.protector.start(self.tasks)

    async def decisions(self) -> DecisionHistory:
        warning = ""
        try:
            if not (await self._history.load() or self._is_serving or self.config.state_namespace):
                warning = await self._history.load_from_any_namespace()
        except ClusterError as error:
            warning = f"stored decisions are left out: {error}"
        return DecisionHistory(tuple(self.trail.decisions), (warning,) if warning else ())

    async def close(self) -> None:
        await self.tasks.close()
        with suppress(ClusterError, TimeoutError):
            await asyncio.wait_for(self._history.save(), _LAST_SAVE_SECONDS)
        await self.backend.close()
        self.worker.close()

    def reconfigure(self, config: Config) -> None:
        """Applies a valid configuration. Raises InputError, having changed nothing, if it needs a restart."""
        fixed = {
            "backend": config.backend != self.config.backend,
            "autoscalerVersion": config.autoscaler_release != self.config.autoscaler_release,
            "provisioning.enabled": config.provisioning.enabled != self.config.provisioning.enabled,
            "stateNamespace": config.state_namespace != self.config.state_namespace,
        }
        if changed := [key for key, differs in fixed.items() if differs]:
            raise InputError(f"a change of {' and '.join(changed)} needs a restart")
        self.brake.config = config.brake
        self.registry.configure(config)
        self.backend.reconfigure(config)
        self._start_repair()
        self.log_input_warnings()

    def log_input_warnings(self) -> None:
        for warning in input_warnings(self.source, self.config):
            _log.warning("%s", warning)

    @property
    def group_faults(self) -> dict[str, str]:
        """What is wrong right now, by group. The key "" stands for the whole back end."""
        faults = {id_: self.scaler.fault(group) for id_, group in self.registry.groups.items()}
        return {**self.backend.faults(), **{id_: fault for id_, fault in faults.items() if fault}}

    async def review(self) -> None:
        """Judges new machines, and stores what has changed. It runs every second."""
        for subject in self._subjects():
            self._reviews.enqueue(subject)
        await self._reviews.process_queued()

    def _outage(self, group: BackendGroup) -> Outage | None:
        causes = (
            (GroupStatus.BRAKED, self.brake.why_engaged(group.id)),
            (GroupStatus.OUT_OF_STOCK, self._stock_outs.why_out_of_stock(group.id)),
            (GroupStatus.BACKEND_FAILING, self.scaler.fault(group)),
        )
        return next((Outage(status, why) for status, why in causes if why), None)

    def _subjects(self) -> list[str]:
        return [*{*self.registry.groups, *self._pending.group_ids()}, WHOLE_BACKEND]

    async def _review(self, subject: str) -> None:
        if subject == WHOLE_BACKEND:
            self._log_faults()
            return
        self._pending.notice_time(subject)
        if group := self.registry.groups.get(subject):
            self._stock_outs.review(group)
            self._arrivals.review(group)
            self.state.review(subject, may_write=self.may_write)

    def _log_faults(self) -> None:
        before, self._logged_faults = self._logged_faults, self.group_faults
        for subject, fault in self._logged_faults.items():
            if before.get(subject) != fault:
                _log.warning("%s: %s", subject or "back end", fault)
        for subject in before.keys() - self._logged_faults.keys():
            _log.info("%s: the fault has cleared", subject or "back end")

    @property
    def may_write(self) -> bool:
        return self.leadership.is_leader and not self.dry_run


@asynccontextmanager
async def open_runtime(
    config: Config, origin: ClusterOrigin, *, serving: bool, dry_run: bool = False
) -> AsyncIterator[Runtime]:
    """Unless `serving`, a real cluster is read once and never written to."""
    async with AsyncExitStack() as stack:
        with loading_cluster():
            source = await origin.connect(watch=serving)
            stack.push_async_callback(source.close)
            await source.start()
            read_only = origin.is_live and (dry_run or not serving)
            backend = make_backend(config, source, read_only=read_only, once=not serving)
            runtime = Runtime(config, source, backend, dry_run=dry_run, own_namespace=_own_namespace(origin))
            stack.push_async_callback(runtime.close)
            await runtime.start(serving=serving)
        yield runtime


def _own_namespace(origin: ClusterOrigin) -> str:
    """A pod that is given a kubeconfig may well run in another cluster."""
    if origin.is_live and origin.kubeconfig is None:
        from taintwise_server.kube.credentials import SERVICE_ACCOUNT

        with suppress(OSError):
            return (SERVICE_ACCOUNT / "namespace").read_text().strip() or _FALLBACK_NAMESPACE
    return _FALLBACK_NAMESPACE


@contextmanager
def loading_cluster() -> Iterator[None]:
    """What exists when the block ends is never scanned for cycles again. It is still freed when unused."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(*_THRESHOLDS_WHILE_LOADING)
    try:
        yield
    finally:
        gc.set_threshold(*_THRESHOLDS)
    gc.freeze()
