"""The simulated cloud. A group's machines are its Nodes, plus the orders that have not booted yet."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from taintwise_server.backends.backend import (
    Backend,
    BackendGroup,
    Call,
    Instance,
    InstanceError,
    InstanceState,
    rights_to,
)
from taintwise_server.backends.entries import if_complete
from taintwise_server.backends.simulated import machines
from taintwise_server.backends.simulated.machines import (
    STARTING_ANNOTATION,
    CsiNodes,
    SimulatedMachine,
)
from taintwise_server.common.errors import ClusterError, Grounds, Refused
from taintwise_server.config.schema import Config, GroupConfig
from taintwise_server.config.validation import declared_machine
from taintwise_simulator.objects.names import LABEL_VALUE
from taintwise_simulator.objects.node import GROUP_LABEL, Node
from taintwise_simulator.objects.selectors import has_labels
from taintwise_simulator.objects.storage import CSINode
from taintwise_simulator.reports.doctor.csi import NEEDS_CSI_NODES
from taintwise_simulator.reports.doctor.report import Right
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

_RETRY_SECONDS = 1
_log = logging.getLogger(__name__)


@dataclass
class _Order:
    # From here on its Node may exist though we have not seen it, so the order can no longer be withdrawn.
    registering: bool = False
    error: InstanceError | None = None


class SimulatedBackend(Backend):
    writes_are_conditional = True  # an order does not outlive this process
    picks_victims = False
    can_replace = True

    def _set_up(self, config: Config) -> None:
        self._store, self._csi_nodes = self._source.store, CsiNodes(self._source)
        self._nodes: dict[str, dict[str, Node]] = defaultdict(dict)
        self._orders: dict[str, dict[str, _Order]] = defaultdict(dict)
        self._deleting: set[str] = set()
        self._replacing: set[str] = set()  # Nodes whose successor is ordered once they have gone
        self._boots: dict[str, asyncio.Task[None]] = {}
        self._groups: dict[str, BackendGroup] = {}
        self._configure(config)

    def _configure(self, config: Config) -> None:
        self._classifier = config.taints
        self._entries = {entry.id: entry for entry in config.node_groups}
        self._declared = {entry.id: _labelled(entry) for entry in config.node_groups}
        self._listed = {name: entry.id for entry in reversed(config.node_groups) for name in entry.node_names}
        self._selectors = {
            entry.id: entry.node_selector for entry in config.node_groups if entry.node_selector
        }

    def _group_of(self, node: Node) -> str | None:
        selecting = (id_ for id_, selector in self._selectors.items() if has_labels(node.labels, selector))
        return machines.group_of(node) or self._listed.get(node.name) or next(selecting, None)

    @classmethod
    def needed_rights(cls, config: Config) -> Iterator[Right]:
        loss = "the back end cannot resize its groups"
        for group, resource in (("", "nodes"), ("resource.k8s.io", "resourceslices")):
            yield from rights_to("create patch delete", group, resource, loss, essential=True)
        loss = "simulated nodes lack the CSINodes that autoscaler 1.37 needs"
        is_essential = config.autoscaler_release >= NEEDS_CSI_NODES
        yield from rights_to("create delete", "storage.k8s.io", "csinodes", loss, essential=is_essential)
        if any(group.simulated.plugin_time.span for group in config.node_groups):
            loss = "simulated nodes never get their extended resources"
            yield from rights_to("patch", "", "nodes/status", loss, essential=True)

    async def start(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._store.subscribe(Node, self._node_changed)
        if self._read_only:
            return
        try:
            await machines.remove_orphans(self._source, self._csi_nodes)
        except ClusterError as error:
            _log.warning("objects of removed simulated nodes stay until the next start: %s", error)
        for entry in self._entries.values():
            await self._resume(entry.id)
            await self._create_initial(entry)

    def start_controllers(self) -> None:
        # Imported here, so that commands on files do not pay for an HTTP client.
        from taintwise_server.backends.simulated.kubelet import SimulatedKubelet
        from taintwise_server.cache.live import LiveCluster

        if isinstance(self._source, LiveCluster) and not self._read_only:
            self.tasks.start(SimulatedKubelet(self._source, self._clock).controller)

    def reconfigure(self, config: Config) -> None:
        before = set(self._entries)
        self._configure(config)
        self._nodes.clear()
        for node in self._store.of(Node).values():
            if group_id := self._group_of(node):
                self._nodes[group_id][node.name] = node
        for group_id in before | set(self._entries):
            if self._declared.get(group_id) is None:
                for name in self._waiting(group_id):
                    self._withdraw(group_id, name)
            elif group_id not in before and not self._read_only:
                self.tasks.spawn(self._create_initial(self._entries[group_id]))
            self._changed(group_id)

    def group_ids(self) -> Collection[str]:
        return {**self._entries, **{id_: None for id_, nodes in self._nodes.items() if nodes}}.keys()

    def group(self, group_id: str) -> BackendGroup | None:
        if group_id not in self._groups and (group_id in self._entries or self._nodes.get(group_id)):
            self._groups[group_id] = self._describe(group_id)
        return self._groups.get(group_id)

    async def refresh(self, group_id: str, *, bypass_cache: bool) -> None:
        """Its orders are in memory, and its Nodes in the store."""

    async def owner_of(self, node: Node) -> str | None:
        return ""

    async def increase(self, group_id: str, count: int, call: Call) -> None:
        self._check_declared(group_id)
        self._order(group_id, count)

    def _check_declared(self, group_id: str) -> None:
        if self._declared.get(group_id) is None:
            message = (
                f"simulated group {group_id} cannot make machines; declare its `node` in the configuration"
            )
            raise Refused(Grounds.FAILED_PRECONDITION, message)

    def _order(self, group_id: str, count: int) -> None:
        for _ in range(count):
            # Never reused, so that a rule naming an old node's pool misses the new one.
            name = machines.node_name(group_id, secrets.token_hex(4))
            self._orders[group_id][name] = _Order()
            self._boots[name] = self.tasks.spawn(self._boot(group_id, name))
        self._changed(group_id)

    async def cancel(self, group_id: str, count: int, call: Call) -> None:
        waiting = self._waiting(group_id)
        if count > len(waiting):
            message = f"only {len(waiting)} orders of group {group_id} can still be withdrawn, not {count}"
            raise Refused(Grounds.FAILED_PRECONDITION, message)
        for name in waiting[-count:]:
            self._withdraw(group_id, name)

    async def delete(self, group_id: str, instances: Sequence[Instance], call: Call) -> None:
        names, orders = {instance.node_name for instance in instances}, dict(self._orders[group_id])
        for name in names:
            self._check_made_here(name)
            if name in orders and orders[name].registering:
                raise Refused(Grounds.UNAVAILABLE, f"{name} is registering right now; try again")
        for name in names & orders.keys():
            self._withdraw(group_id, name)
        for name in sorted(names - orders.keys()):
            self._replacing.discard(name)
            await self._delete_node(group_id, name)

    async def replace(self, group_id: str, instance: Instance, call: Call) -> None:
        self._check_declared(group_id)
        self._check_made_here(instance.node_name)
        self._replacing.add(instance.node_name)  # A deletion that seems to fail may still take effect.
        await self._delete_node(group_id, instance.node_name)

    def _check_made_here(self, name: str) -> None:
        """Only the embedded cluster, which has no version, is sure to have no machine behind a Node."""
        node = self._store.of(Node).get(name)
        if node and not machines.is_simulated(node) and self._store.server_version is not None:
            found = (
                f"its providerID is {node.spec.provider_id}"
                if node.spec.provider_id
                else "it has no providerID"
            )
            message = (
                f"the simulated back end did not make Node {name} ({found}), so it does not delete it; "
                "set backend.kind to what runs that machine"
            )
            raise Refused(Grounds.FAILED_PRECONDITION, message)

    def _waiting(self, group_id: str) -> list[str]:
        return [name for name, order in self._orders[group_id].items() if not order.registering]

    def _describe(self, group_id: str) -> BackendGroup:
        instances = [self._instance(node) for node in self._nodes[group_id].values()]
        instances += [
            Instance(machines.provider_id(group_id, name), InstanceState.CREATING, name, order.error)
            for name, order in self._orders[group_id].items()
        ]
        size = sum(i.state is not InstanceState.DELETING or i.node_name in self._replacing for i in instances)
        # A group that only labels name has no bounds that anyone chose, so it keeps its size.
        entry = self._entries.get(group_id) or GroupConfig(group_id, size, size)
        return BackendGroup(
            group_id,
            entry.min_size or 0,
            entry.max_size or 0,
            size,
            tuple(instances),
            self._declared.get(group_id),
            entry.hourly_price,
            entry.options,
        )

    def _instance(self, node: Node) -> Instance:
        leaving = node.name in self._deleting or node.metadata.deletion_timestamp is not None
        return Instance(
            node.spec.provider_id, InstanceState.DELETING if leaving else InstanceState.RUNNING, node.name
        )

    def _changed(self, group_id: str) -> None:
        self._groups.pop(group_id, None)
        self._on_change(group_id)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        was, now = (node and self._group_of(node) for node in (old, new))
        if old and new and was == now and self._instance(old) == self._instance(new):
            return
        if old and was:
            del self._nodes[was][old.name]
            self._changed(was)
        if new and now:
            self._nodes[now][new.name] = new
            self._orders[now].pop(new.name, None)
            self._changed(now)
        if old and was and new is None:
            self._node_gone(old)
            if old.name in self._replacing and self._declared.get(was):
                self._order(was, 1)
            self._replacing.discard(old.name)

    def _node_gone(self, node: Node) -> None:
        ours = machines.is_simulated(node) or node.name in self._deleting
        self._deleting.discard(node.name)
        if boot := self._boots.pop(node.name, None):
            boot.cancel()
        if ours and not self._read_only:
            self.tasks.spawn(machines.remove_objects(self._source, self._csi_nodes, node.name))

    def _machine(self, group_id: str, name: str) -> SimulatedMachine:
        declared = self._declared[group_id]
        assert declared is not None
        timing = self._entries[group_id].simulated
        return SimulatedMachine(
            self._source, self._csi_nodes, group_id, declared.named(name), timing, self._classifier
        )

    async def _boot(self, group_id: str, name: str) -> None:
        machine, order = self._machine(group_id, name), self._orders[group_id][name]
        boot = self._entries[group_id].simulated
        if boot.out_of_stock:
            order.error = InstanceError(
                "OutOfStock", "the simulated cloud is out of stock", out_of_resources=True
            )
            self._changed(group_id)
        if boot.never_joins or boot.out_of_stock:
            return
        await asyncio.sleep(boot.boot_time.seconds)
        order.registering = True
        while True:
            try:
                await machine.register(self._clock())
                break
            except ClusterError as error:
                _log.warning("simulated node %s cannot register: %s", name, error)
                if error.status is not None and error.status < 500:
                    order.registering, order.error = False, InstanceError("RegistrationRefused", str(error))
                    self._changed(group_id)
                    return
                await asyncio.sleep(_RETRY_SECONDS)
        if not machine.starts_at_once:
            await machine.finish_starting(timedelta())

    def _withdraw(self, group_id: str, name: str) -> None:
        self._boots.pop(name).cancel()
        if self._orders[group_id].pop(name).error:
            self.tasks.spawn(machines.remove_objects(self._source, self._csi_nodes, name))
        self._changed(group_id)

    async def _delete_node(self, group_id: str, name: str) -> None:
        self._deleting.add(name)
        try:
            await self._source.delete(Node, name)
        except ClusterError as error:
            self._deleting.discard(name)
            raise Refused(Grounds.UNAVAILABLE, f"cannot delete Node {name}: {error}") from None
        finally:
            self._changed(group_id)

    async def _resume(self, group_id: str) -> None:
        """Takes up the nodes of an earlier run, which may have made no CSINodes."""
        now = self._clock()
        ours = [node for node in self._nodes[group_id].values() if machines.is_simulated(node)]
        for node in ours:
            if STARTING_ANNOTATION in node.metadata.annotations and self._declared[group_id]:
                age = now - (node.metadata.creation_timestamp or now)
                starting = self._machine(group_id, node.name).finish_starting(age)
                self._boots[node.name] = self.tasks.spawn(starting)
        for node in ours:
            if node.name not in self._store.of(CSINode):
                await self._csi_nodes.create(node.name, self._entries[group_id].simulated.csi_drivers)

    async def _create_initial(self, entry: GroupConfig) -> None:
        nodes = list(self._nodes[entry.id].values())
        await machines.create_initial(
            self._store, entry, nodes, partial(self._machine, entry.id), self._clock()
        )


def _labelled(entry: GroupConfig) -> NodeWithSlices | None:
    """Nodes that join by name or selector lack the label, and would all differ from a template with it."""
    machine = if_complete(declared_machine(entry))
    if machine is None or entry.node_selector or entry.node_names or not LABEL_VALUE.accepts(entry.id):
        return machine
    metadata = replace(machine.node.metadata, labels={**machine.node.labels, GROUP_LABEL: entry.id})
    return NodeWithSlices(replace(machine.node, metadata=metadata), machine.slices)
