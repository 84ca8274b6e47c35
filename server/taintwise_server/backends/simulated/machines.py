"""The life of one simulated machine, as the objects that it writes to the cluster."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from taintwise_server.backends.simulated.identity import provider_id
from taintwise_server.clock import system_clock
from taintwise_server.config.schema import SimulatedMachines
from taintwise_server.errors import ClusterError
from taintwise_server.sources.source import ClusterSource
from taintwise_simulator.objects.codec import to_manifest
from taintwise_simulator.objects.meta import Condition, Manifest
from taintwise_simulator.objects.node import Node, NodeSpec, NodeStatus
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.taints.classifier import TaintClass, TaintClassifier
from taintwise_simulator.templates.machine import Machine, PlacedTaint

# Present until a machine has finished starting, so that a restart of ours can pick up where it was.
STARTING_ANNOTATION = "taintwise.dev/simulated-starting"
SIMULATED_LABEL = "taintwise.dev/simulated"
_RETRY_SECONDS = 0.5
_log = logging.getLogger(__name__)


class SimulatedMachine:
    def __init__(
        self,
        source: ClusterSource,
        group_id: str,
        declared: Machine,
        timing: SimulatedMachines,
        classifier: TaintClassifier,
    ) -> None:
        """`declared` already has the machine's own name."""
        self._source, self._group_id, self._timing = source, group_id, timing
        self._name = declared.node.name
        self._declared = Machine(
            declared.node, tuple(s for s in declared.slices if s.spec.driver not in timing.absent_drivers)
        )
        self._startup_keys = {
            taint.key
            for *_, taint in declared.taints()
            if classifier.classify(taint.key) is TaintClass.STARTUP
        }

    @property
    def starts_at_once(self) -> bool:
        return not (self._timing.driver_time.span or (self._timing.startup_time.span and self._startup_keys))

    @property
    def is_in_store(self) -> bool:
        store = self._source.store
        return self._name in store.of(Node) and all(
            s.name in store.of(ResourceSlice) for s in self._declared.slices
        )

    async def register(self) -> None:
        if self.starts_at_once:
            await self.register_started(system_clock())
            return
        await self._create(
            self._node_manifest(self._as_born().node, system_clock(), {STARTING_ANNOTATION: "true"})
        )

    async def register_started(self, ready_since: datetime) -> None:
        started = self._declared.keep_taints(self._lasts)
        await self._publish(started.slices)
        await self._create(self._node_manifest(started.node, ready_since, {}))

    async def finish_starting(self, age: timedelta) -> None:
        """`age` is the time since the Node was registered."""
        startup, driver = self._timing.startup_time.span, self._timing.driver_time.span
        steps: list[tuple[timedelta, Callable[[], Awaitable[None]]]] = [
            (startup, self._lift_node_taints),
            (driver, lambda: self._publish(self._as_born().slices)),
            (driver + startup, self._lift_device_taints),
            (driver + startup, self._mark_started),
        ]
        for due, step in sorted(steps, key=lambda entry: entry[0]):
            await asyncio.sleep((due - age).total_seconds())
            age = max(age, due)
            await self._until_done(step)

    def _lasts(self, placed: PlacedTaint) -> bool:
        return placed.taint.key not in self._startup_keys

    def _as_born(self) -> Machine:
        return self._declared if self._timing.startup_time.span else self._declared.keep_taints(self._lasts)

    def _node_manifest(self, node: Node, ready_since: datetime, annotations: dict[str, str]) -> Manifest:
        since = ready_since.replace(microsecond=0)
        metadata = replace(
            node.metadata, annotations=node.metadata.annotations | annotations, creation_timestamp=since
        )
        ready = Condition("Ready", "True", "KubeletReady", since)
        return to_manifest(
            Node(
                metadata,
                NodeSpec(provider_id(self._group_id, self._name), taints=node.spec.taints),
                NodeStatus(node.status.capacity or node.allocatable, node.allocatable, (ready,)),
            )
        )

    async def _publish(self, slices: tuple[ResourceSlice, ...]) -> None:
        for slice_ in slices:
            labelled = replace(slice_, metadata=replace(slice_.metadata, labels={SIMULATED_LABEL: "true"}))
            await self._create(to_manifest(labelled))

    async def _create(self, manifest: Manifest) -> None:
        try:
            await self._source.create(manifest)
        except ClusterError as error:
            # An earlier attempt got through.
            if error.status != HTTPStatus.CONFLICT:
                raise

    async def _lift_node_taints(self) -> None:
        node = self._current(Node, self._name)
        if node and self._lift(node.get("spec", {})):
            await self._write_back(Node, node, {"taints": node["spec"]["taints"]})

    async def _lift_device_taints(self) -> None:
        for name in (slice_.name for slice_ in self._declared.slices):
            slice_ = self._current(ResourceSlice, name)
            if slice_ and sum(self._lift(device) for device in slice_["spec"].get("devices") or ()):
                await self._write_back(ResourceSlice, slice_, {"devices": slice_["spec"]["devices"]})

    async def _mark_started(self) -> None:
        await self._source.patch(Node, self._name, {"metadata": {"annotations": {STARTING_ANNOTATION: None}}})

    def _current(self, model: type[Node | ResourceSlice], name: str) -> Manifest | None:
        store = self._source.store
        return msgspec.json.decode(store.body(model, name)) if name in store.of(model) else None

    def _lift(self, holder: Manifest) -> bool:
        taints = holder.get("taints") or []
        holder["taints"] = [taint for taint in taints if taint["key"] not in self._startup_keys]
        return len(holder["taints"]) < len(taints)

    async def _write_back(self, model: type[Node | ResourceSlice], current: Manifest, spec: Manifest) -> None:
        """The version makes the write fail, rather than undo an edit that we have not seen yet."""
        metadata = current["metadata"]
        patch = {"metadata": {"resourceVersion": metadata.get("resourceVersion")}, "spec": spec}
        await self._source.patch(model, metadata["name"], patch)

    async def _until_done(self, step: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await step()
            except ClusterError as error:
                if error.status != HTTPStatus.CONFLICT:
                    _log.warning("simulated node %s cannot finish starting yet: %s", self._name, error)
                await asyncio.sleep(_RETRY_SECONDS)
