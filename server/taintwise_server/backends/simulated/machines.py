"""The life of one simulated machine, as the objects that it writes to the cluster."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Container
from datetime import datetime, timedelta
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from taintwise_server.backends.simulated.csi_nodes import CsiNodes
from taintwise_server.backends.simulated.identity import SIMULATED_LABEL, provider_id
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError
from taintwise_server.config.schema import SimulatedMachines
from taintwise_server.config.validation import plugin_resources
from taintwise_simulator.objects.codec import to_manifest, to_plain
from taintwise_simulator.objects.meta import Condition, Manifest
from taintwise_simulator.objects.node import Node, NodeSpec, NodeStatus
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.taints.classifier import TaintClass, TaintClassifier
from taintwise_simulator.templates.node_with_slices import NodeWithSlices, PlacedTaint

# Present until a machine has finished starting, so that a restart of ours can pick up where it was.
STARTING_ANNOTATION = "taintwise.dev/simulated-starting"
_RETRY_SECONDS = 0.5
_log = logging.getLogger(__name__)


class SimulatedMachine:
    def __init__(
        self,
        source: ClusterSource,
        csi_nodes: CsiNodes,
        group_id: str,
        declared: NodeWithSlices,
        timing: SimulatedMachines,
        classifier: TaintClassifier,
    ) -> None:
        """`declared` already has the machine's own name."""
        self._source, self._group_id, self._timing = source, group_id, timing
        self._csi_nodes, self._name = csi_nodes, declared.node.name
        self._declared = _as_built(declared, timing)
        self._late_resources = plugin_resources(self._declared) if timing.plugin_time.span else set()
        self._startup_keys = {taint.key for taint in timing.boot_taints} | {
            taint.key
            for *_, taint in declared.taints()
            if classifier.classify(taint.key) is TaintClass.STARTUP
        }

    @property
    def starts_at_once(self) -> bool:
        timing = self._timing
        is_tainted = timing.startup_time.span and self._startup_keys
        return not (timing.driver_time.span or is_tainted or self._late_resources or timing.late_labels)

    @property
    def is_in_store(self) -> bool:
        store = self._source.store
        return self._name in store.of(Node) and all(
            s.name in store.of(ResourceSlice) for s in self._declared.slices
        )

    async def register(self, now: datetime) -> None:
        if self.starts_at_once:
            await self.register_started(now)
            return
        node = _without(self._as_born().node, self._late_resources, self._timing.late_labels)
        await self._csi_nodes.create(self._name, self._timing.csi_drivers)
        await self._create(self._node_manifest(node, now, {STARTING_ANNOTATION: "true"}))

    async def register_started(self, ready_since: datetime) -> None:
        started = self._declared.keep_taints(self._lasts)
        await self._publish(started.slices)
        await self._csi_nodes.create(self._name, self._timing.csi_drivers)
        await self._create(self._node_manifest(started.node, ready_since, {}))

    async def finish_starting(self, age: timedelta) -> None:
        """`age` is the time since the Node was registered."""
        startup, driver = self._timing.startup_time.span, self._timing.driver_time.span
        steps: list[tuple[timedelta, Callable[[], Awaitable[None]]]] = [
            (startup, self._lift_node_taints),
            (driver, lambda: self._publish(self._as_born().slices)),
            (driver + startup, self._lift_device_taints),
        ]
        if self._late_resources:
            steps.append((self._timing.plugin_time.span, self._report_resources))
        if self._timing.late_labels:
            steps.append((self._timing.label_time.span, self._add_labels))
        steps.append((max(due for due, _ in steps), self._mark_started))
        for due, step in sorted(steps, key=lambda entry: entry[0]):
            await asyncio.sleep((due - age).total_seconds())
            age = max(age, due)
            await self._until_done(step)

    def _lasts(self, placed: PlacedTaint) -> bool:
        return placed.taint.key not in self._startup_keys

    def _as_born(self) -> NodeWithSlices:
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
                NodeStatus(_capacity(node), node.allocatable, (ready,), node.status.declared_features),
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

    async def _report_resources(self) -> None:
        node = self._declared.node
        status = {
            field: {name: to_plain(amount) for name, amount in room.items() if name in self._late_resources}
            for field, room in (("capacity", _capacity(node)), ("allocatable", node.allocatable))
        }
        await self._source.patch(Node, self._name, {"status": status}, "status")

    async def _add_labels(self) -> None:
        labels = {key: self._declared.node.labels[key] for key in self._timing.late_labels}
        await self._source.patch(Node, self._name, {"metadata": {"labels": labels}})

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


def _as_built(declared: NodeWithSlices, boot: SimulatedMachines) -> NodeWithSlices:
    """With all that its declaration does not tell."""
    node = _without(declared.node, boot.absent_resources, ())
    topology = {key: value for driver in boot.csi_drivers for key, value in driver.topology.items()}
    taints = (*node.spec.taints, *(Taint(t.key, t.value, t.effect) for t in boot.boot_taints))
    metadata = replace(node.metadata, labels=node.labels | topology)
    return NodeWithSlices(
        replace(node, metadata=metadata, spec=replace(node.spec, taints=taints)),
        tuple(s for s in declared.slices if s.spec.driver not in boot.absent_drivers),
    )


def _without(node: Node, resources: Container[str], labels: Container[str]) -> Node:
    def rest(room: dict[str, Quantity]) -> dict[str, Quantity]:
        return {name: amount for name, amount in room.items() if name not in resources}

    kept = {key: value for key, value in node.labels.items() if key not in labels}
    status = replace(node.status, capacity=rest(_capacity(node)), allocatable=rest(node.allocatable))
    return replace(node, metadata=replace(node.metadata, labels=kept), status=status)


def _capacity(node: Node) -> dict[str, Quantity]:
    return node.status.capacity or node.allocatable
