"""A trial over a cluster: place pods, remove them, add and remove nodes, and take it all back."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple

from taintwise_simulator.cel.failure import CelFailure
from taintwise_simulator.cel.selector import Reads
from taintwise_simulator.cluster import Cluster
from taintwise_simulator.devices.allocator import Outcome
from taintwise_simulator.devices.catalog import Catalog
from taintwise_simulator.devices.order import Order
from taintwise_simulator.fit.bookings import Bookings, Prepared
from taintwise_simulator.fit.census import Move
from taintwise_simulator.fit.demand import Demand
from taintwise_simulator.fit.host import Host, Load, Scales
from taintwise_simulator.fit.neighbours import Neighbours, Relations
from taintwise_simulator.fit.reasons import Judgement, Reason, any_certain, judgement_of
from taintwise_simulator.fit.requests import Amounts
from taintwise_simulator.fit.residents import Residents
from taintwise_simulator.fit.stand_ins import daemon_pods, renamed
from taintwise_simulator.fit.undo import UndoLog
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.templates.daemons import as_admitted
from taintwise_simulator.templates.decisions import Cause
from taintwise_simulator.templates.machine import Machine
from taintwise_simulator.templates.template import Template


class Checkpoint(NamedTuple):
    changes: int
    bookings: int
    moves: int


class Simulation:
    """Creating one costs nothing: each part is built when it is first needed. It is for one thread.

    Nodes go by name, and an unknown name raises KeyError. Pods go by `namespace/name`, so give each pod that
    you make up a name of its own (see `stand_ins`). A pod's `nodeName` does not limit where it may be put.

    At the start each node holds its bound pods and those nominated for it. As in the autoscaler, expendable
    pods take no room unless `with_expendable`; their devices stay taken either way.
    """

    def __init__(self, cluster: Cluster, *, with_expendable: bool = False) -> None:
        self.cluster = cluster
        self._residents = Residents(cluster, with_expendable)
        self.neighbours = Neighbours(cluster.snapshot, self._residents)
        self._undo = UndoLog()
        self._first_hosts: dict[str, Host] = {}
        self._first_loads: dict[str, Load] = {}
        self._scales = Scales()
        # What has changed. None stands for a removed node, or for a pod on no node.
        self._hosts: dict[str, Host | None] = {}
        self._loads: dict[str, Load] = {}
        self._homes: dict[str, str | None] = {}
        self._added: dict[str, int] = {}
        self._upcoming: dict[str, tuple[str, ...]] = {}

    # Looking

    def node_names(self) -> list[str]:
        """The snapshot's nodes by name, then the added ones in order. Removed ones are left out."""
        added = [name for name, host in self._hosts.items() if host]
        return [name for name in self._first_names if name not in self._hosts] + added

    def node(self, name: str) -> Node:
        return self._host(name).node

    def new_node_group(self, name: str) -> str | None:
        """The group of a node that was added here, or None for a node of the snapshot."""
        return self._host(name).group_id

    def pods_on(self, name: str) -> tuple[Pod, ...]:
        """Those that take room."""
        return self._load(self._host(name)).pods

    def requested_on(self, name: str) -> Amounts:
        """By those pods together."""
        return self._load(self._host(name)).used

    def headroom(self, group_id: str) -> int:
        """How many more nodes `add_node` may add before the group passes its maximum size."""
        group = self.cluster.groups[group_id]
        return max(0, group.max_size - group.target_size - self._added.get(group_id, 0))

    # Judging

    def judge(self, pod: Pod, node: str) -> Judgement:
        """FITS, DOES_NOT_FIT with every refusal, or UNKNOWN with the causes. Remove a placed pod first."""
        return judgement_of(tuple(self._refusals(self.prepare(pod), self._host(node))))

    def find_node(self, pod: Pod, among: Iterable[str] | None = None) -> str | None:
        """The first node that the pod certainly fits. For many pods, `planning.packer` is much faster."""
        demand, relations = self.prepare(pod).demand, self.neighbours.relations_of(pod)
        names = self.node_names() if among is None else among
        return next((name for name in names if self._fits(demand, relations, name)), None)

    def count_copies(
        self, pod: Pod, node: str, *, limit: int | None = None, with_neighbours: bool = True
    ) -> int:
        """How many more pods like this one certainly fit. `judge` tells why that is none.

        Each copy gets its own claims from templates, and all share the claims that the pod names. Without
        `with_neighbours`, pod affinity, anti-affinity and topology spread are left out.
        """
        host, prepared = self._host(node), self._bookings.prepare(pod, as_copy=True)
        demand = prepared.demand
        if self.own_refusals(demand, node):
            return 0
        most = self._load(host).copies(host.allocatable, demand.on(host.allocatable)[0], demand.needs.ports)
        most = self._bookings.copies(prepared, host, most if limit is None else min(most, limit))
        return self._sociable_copies(prepared, host, most) if with_neighbours else most

    def prepare(self, pod: Pod) -> Prepared:
        """For callers that judge many pods: pods with the same `demand` get the same `own_refusals`."""
        return self._bookings.prepare(pod)

    def own_refusals(self, demand: Demand, node: str) -> list[Reason]:
        """Leaves out `neighbours`, and stops at the first check that certainly refuses."""
        return self._own_refusals(demand, self._host(node), every=False)

    def fits_but_for_devices(self, demand: Demand, node: str) -> bool:
        host, needs = self._host(node), demand.needs
        requests, _ = demand.on(host.allocatable)
        return not (
            needs.refusals(host.node) or self._load(host).refusals(host.allocatable, requests, needs.ports)
        )

    def try_devices(self, order: Order, node: str) -> Outcome:
        return self._bookings.try_out(order, self._host(node))

    def selector_fails(self, order: Order, node: str) -> bool:
        """Whether one of the order's selectors is neither true nor false for a device of the node."""
        supply = self._host(node).supply
        return any(CelFailure in map(type, supply.verdicts(ask.selectors, order.reads)) for ask in order.asks)

    def device_likeness(self, node: str, reads: Reads) -> Hashable:
        """Equal for nodes on which `try_devices` answers alike, for orders that read these attributes."""
        supply = self._host(node).supply
        return supply.likeness(reads), self._bookings.ledger.holds(supply)

    # Changing

    def place(self, pod: Pod, node: str) -> Judgement:
        """Judges the pod, and puts it on the node only if it fits."""
        prepared, host = self.prepare(pod), self._host(node)
        judgement = judgement_of(tuple(self._refusals(prepared, host)))
        if judgement.fits:
            self.put(prepared, node)
        return judgement

    def place_if_fits(self, pod: Pod, node: str) -> bool:
        """Like `place`, and faster where the reasons are of no interest."""
        prepared = self.prepare(pod)
        if fits := self._fits(prepared.demand, self.neighbours.relations_of(pod), node):
            self.put(prepared, node)
        return fits

    def put(self, prepared: Prepared, node: str) -> None:
        """Places a pod without judging it. It gets its devices if they can be had."""
        host = self._host(node)
        self._bookings.book(prepared, host)
        self._occupy(prepared, host)

    def remove_pod(self, pod: Pod) -> None:
        """Frees its room, and each claim that no other pod uses, to be allocated afresh when it is placed."""
        name = self._homes.get(pod.key, pod.spec.node_name or pod.status.nominated_node_name)
        self._bookings.release(pod)
        self._undo.set(self._homes, pod.key, None)
        if name and self._has_node(name):
            host = self._host(name)
            load = self._load(host)
            for present in [other for other in load.pods if other.name == pod.name and other.key == pod.key]:
                self._undo.set(self._loads, name, load.minus(present))
                self.neighbours.moves.append(Move(present, host.node, -1))

    def remove_node(self, name: str) -> tuple[Pod, ...]:
        """Removes its pods as well, and returns those that took room."""
        host, pods = self._host(name), self.pods_on(name)
        for pod in (*pods, *self.cluster.snapshot.pods_by_node.get(name, ())):
            if self._homes.get(pod.key, name) == name:
                self.remove_pod(pod)
        self._undo.set(self._hosts, name, None)
        self.neighbours.moves.append(Move(None, host.node, -1))
        return pods

    def add_node(self, group_id: str, *, like: Node | None = None) -> str:
        """Adds a copy of the group's template with its DaemonSets' pods, and returns its name.

        Look at `headroom` first. A group without a template raises KeyError. With `like`, the new node has
        the template's devices, and all else from that Node.
        """
        self._undo.set(self._added, group_id, self._added.get(group_id, 0) + 1)
        return self._add_copy(self.cluster.templates[group_id], like)

    def add_upcoming_nodes(self) -> list[str]:
        """Adds a whole new node for each that is ordered, in place of any half-started Node that it has.

        Returns their names. A second call adds nothing.
        """
        for group in self.cluster.groups.values():
            if group.upcoming and group.id in self.cluster.templates and group.id not in self._upcoming:
                for name in filter(self._has_node, sorted(group.arriving)):
                    self.remove_node(name)
                template = self.cluster.templates[group.id]
                self._undo.set(
                    self._upcoming, group.id, tuple(self._add_copy(template) for _ in range(group.upcoming))
                )
        return [name for names in self._upcoming.values() for name in names if self._has_node(name)]

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(len(self._undo), len(self._bookings.ledger.undo), len(self.neighbours.moves))

    def roll_back(self, checkpoint: Checkpoint) -> None:
        """Takes back every change since. Later checkpoints become invalid; this one can be used again."""
        self._undo.roll_back(checkpoint.changes)
        self._bookings.ledger.undo.roll_back(checkpoint.bookings)
        self.neighbours.roll_back(checkpoint.moves)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Takes back every change made inside the `with` block."""
        checkpoint = self.checkpoint()
        try:
            yield
        finally:
            self.roll_back(checkpoint)

    def _fits(self, demand: Demand, relations: Relations | None, node: str) -> bool:
        return not self.own_refusals(demand, node) and not (
            relations and any(self.neighbours.refusals(relations, demand.needs, self.node(node)))
        )

    def _refusals(self, prepared: Prepared, host: Host) -> Iterator[Reason]:
        yield from self._own_refusals(prepared.demand, host, every=True)
        if relations := self.neighbours.relations_of(prepared.pod):
            yield from self.neighbours.refusals(relations, prepared.demand.needs, host.node)

    def _own_refusals(self, demand: Demand, host: Host, *, every: bool) -> list[Reason]:
        """The cheapest first. Devices precede resources, for which every pod on the node must be read."""
        found, node = [*demand.obstacles], host.node
        if every or not found or not any_certain(found):
            found += demand.needs.refusals(node)
        if found and not every and any_certain(found):
            return found
        if demand.pins:
            found += [why for selector, why in demand.pins if not selector.matches(host.name, node.labels)]
            if not every and any_certain(found):
                return found
        requests, order = demand.on(host.allocatable)
        if not demand.order.obstacles:
            found += self._bookings.try_out(order, host).reasons
        if found and not every and any_certain(found):
            return found
        return found + self._load(host).refusals(host.allocatable, requests, demand.needs.ports)

    def _sociable_copies(self, prepared: Prepared, host: Host, most: int) -> int:
        with self.trial():
            for count in range(most):
                relations = self.neighbours.relations_of(prepared.pod)
                if relations is None:
                    break
                if any(self.neighbours.refusals(relations, prepared.demand.needs, host.node)):
                    return count
                self.neighbours.moves.append(Move(prepared.pod, host.node, 1))
        return most

    def _occupy(self, prepared: Prepared, host: Host) -> None:
        pod, needs = prepared.pod, prepared.demand.needs
        self._undo.set(self._loads, host.name, self._load(host).plus(pod, needs.requests, needs.ports))
        self._undo.set(self._homes, pod.key, host.name)
        self.neighbours.moves.append(Move(pod, host.node, 1))

    def _add_copy(self, template: Template, like: Node | None = None) -> str:
        name = f"{template.machine.node.name}-new-{len(self._hosts)}"
        node = Machine(like or template.machine.node).named(name).node
        host = Host(node, partial(self._catalog.of_new_node, template), template.group_id)
        self._undo.set(self._hosts, name, host)
        self._undo.set(self._loads, name, Load((), {}, ()))
        self.neighbours.moves.append(Move(None, host.node, 1))
        # The devices that these were seen to hold are tainted in the template.
        holders = {decision.source for decision in template.decisions if decision.cause is Cause.DAEMON_SET}
        for daemon in self._daemons_of(template):
            if not (daemon.pod.spec.node_name or daemon.demand.needs.refusals(host.node)):
                pod = renamed(daemon.pod, f"{daemon.pod.name}-{name}")
                if daemon.demand.may_need_devices and daemon.pod.key not in holders:
                    self._bookings.book(self.prepare(pod), host)
                self._occupy(daemon._replace(pod=pod), host)
        return name

    def _daemons_of(self, template: Template) -> Iterator[Prepared]:
        for daemon in self._daemons:
            cost = template.daemons.costs.get(daemon.pod.key)
            yield self.prepare(as_admitted(daemon.pod, cost)) if cost else daemon

    def _has_node(self, name: str) -> bool:
        return (
            self._hosts[name] is not None if name in self._hosts else name in self.cluster.snapshot.of(Node)
        )

    def _host(self, name: str) -> Host:
        host = self._hosts[name] if name in self._hosts else self._first_host(name)
        if host is None:
            raise KeyError(name)
        return host

    def _first_host(self, name: str) -> Host:
        host = self._first_hosts.get(name)
        if host is None:
            host = self._first_hosts[name] = Host(self.cluster.snapshot.of(Node)[name], self._catalog.of_node)
        return host

    def _load(self, host: Host) -> Load:
        load = self._loads.get(host.name) or self._first_loads.get(host.name)
        if load is None:
            load = self._first_loads[host.name] = self._scales.load_of(self._residents.on(host.name))
        return load

    @cached_property
    def _first_names(self) -> list[str]:
        return sorted(self.cluster.snapshot.of(Node))

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(self.cluster.snapshot, self.cluster.rules)

    @cached_property
    def _daemons(self) -> list[Prepared]:
        return [self.prepare(pod) for pod in daemon_pods(self.cluster.snapshot)]

    @cached_property
    def _bookings(self) -> Bookings:
        """Pods that are on a node without their devices get them now: nominated ones, and those in files."""
        bookings, snapshot = Bookings(self.cluster), self.cluster.snapshot
        bound = snapshot.pods_by_node if snapshot.server_version is None else {}
        for name, pods in (*bound.items(), *self._residents.nominated.items()):
            if name in snapshot.of(Node):
                bookings.settle(pods, self._first_host(name))
        return bookings
