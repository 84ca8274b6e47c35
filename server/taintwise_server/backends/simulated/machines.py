"""Simulated machines: their names, and the objects that they write to the cluster and leave behind."""

import asyncio
import itertools
import logging
import re
from collections.abc import Awaitable, Callable, Collection, Container, Iterable
from datetime import datetime, timedelta
from http import HTTPStatus
from urllib.parse import quote, unquote

import msgspec
from msgspec.structs import replace

from taintwise_server.cache.source import ClusterSource
from taintwise_server.cache.store import Store
from taintwise_server.common.errors import ClusterError, InputError
from taintwise_server.config.schema import GroupConfig, SimulatedCsiDriver, SimulatedMachines
from taintwise_server.config.validation import plugin_resources
from taintwise_simulator.objects.codec import to_manifest, to_plain
from taintwise_simulator.objects.meta import Condition, KubeObject, Manifest
from taintwise_simulator.objects.node import GROUP_LABEL, Node, NodeSpec, NodeStatus
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.storage import CSINode
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.taints.classifier import TaintClass, TaintClassifier
from taintwise_simulator.templates.node_with_slices import NodeWithSlices, PlacedTaint
from taintwise_simulator.templates.template import group_hash

SIMULATED_LABEL = "taintwise.dev/simulated"
_SCHEME = "taintwise://"
_log = logging.getLogger(__name__)
# Present until a machine has finished starting, so that a restart of ours can pick up where it was.
STARTING_ANNOTATION = "taintwise.dev/simulated-starting"
_RETRY_SECONDS = 0.5
_INITIAL_AGE = timedelta(hours=1)
_POLL_SECONDS = 0.01


def provider_id(group_id: str, node_name: str) -> str:
    return f"{_SCHEME}{quote(group_id, safe='')}/{node_name}"


def is_simulated(node: Node) -> bool:
    return node.spec.provider_id.startswith(_SCHEME)


def group_of(node: Node) -> str | None:
    """The providerID comes first: it cannot be edited, and holds ids that no label could."""
    if is_simulated(node):
        return unquote(node.spec.provider_id.removeprefix(_SCHEME).partition("/")[0])
    return node.labels.get(GROUP_LABEL) or None


def node_name(group_id: str, suffix: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", group_id.lower())[:40].strip("-")
    stem = slug if slug == group_id else f"{slug}-{group_hash(group_id)[:6]}".lstrip("-")
    return f"{stem}-{suffix}"


class CsiNodes:
    """The CSINode that a kubelet makes for its Node. Autoscaler 1.37 fails its loop on a Node without one.

    Where the API server forbids them, as the roles of earlier releases do, nodes go without.
    """

    def __init__(self, source: ClusterSource) -> None:
        self._source = source
        self._has_warned = False

    async def create(self, node_name: str, drivers: Iterable[SimulatedCsiDriver]) -> None:
        entries = [{"name": d.name, "nodeID": node_name, "topologyKeys": sorted(d.topology)} for d in drivers]
        manifest = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSINode",
            "metadata": {"name": node_name, "labels": {SIMULATED_LABEL: "true"}},
            "spec": {"drivers": entries},
        }
        await self._write(self._source.create(manifest))

    async def delete(self, node_name: str) -> None:
        await self._write(self._source.delete(CSINode, node_name))

    async def _write(self, write: Awaitable[object]) -> None:
        try:
            await write
        except ClusterError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.FORBIDDEN):
                raise
            if error.status == HTTPStatus.FORBIDDEN and not self._has_warned:
                self._has_warned = True
                _log.warning("simulated nodes go without the CSINodes that autoscaler 1.37 needs: %s", error)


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


async def create_initial(
    store: Store,
    entry: GroupConfig,
    nodes: Collection[Node],
    machine: Callable[[str], SimulatedMachine],
    now: datetime,
) -> None:
    """`nodes` are those that the group has, and `machine` makes one with the given name."""
    if any(is_simulated(node) for node in nodes):
        return
    candidates = (node_name(entry.id, str(index)) for index in itertools.count())
    unused = (name for name in candidates if name not in store.of(Node))
    machines = list(map(machine, itertools.islice(unused, max(0, entry.simulated.initial_size - len(nodes)))))
    try:
        for new in machines:
            await new.register_started(now - _INITIAL_AGE)
    except ClusterError as error:
        raise InputError(f"cannot create the initial nodes of group {entry.id}: {error}") from None
    while not all(new.is_in_store for new in machines):
        await asyncio.sleep(_POLL_SECONDS)


async def remove_objects(source: ClusterSource, csi_nodes: CsiNodes, node_name: str) -> None:
    slices = [s.key for s in source.store.of(ResourceSlice).values() if s.spec.node_name == node_name]
    pods = [pod.key for pod in source.store.of(Pod).values() if pod.spec.node_name == node_name]
    for key in slices:
        await source.delete(ResourceSlice, key)
    for key in pods:
        await source.delete(Pod, key)
    await csi_nodes.delete(node_name)


async def remove_orphans(source: ClusterSource, csi_nodes: CsiNodes) -> None:
    """What was left behind when we were killed between two writes."""
    for slice_ in list(source.store.of(ResourceSlice).values()):
        if _is_ours(slice_) and slice_.spec.node_name not in source.store.of(Node):
            await source.delete(ResourceSlice, slice_.key)
    for csi_node in list(source.store.of(CSINode).values()):
        if _is_ours(csi_node) and csi_node.name not in source.store.of(Node):
            await csi_nodes.delete(csi_node.name)


def _is_ours(obj: KubeObject) -> bool:
    return SIMULATED_LABEL in obj.metadata.labels
