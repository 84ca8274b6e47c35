"""Seats crews on the nodes of a simulation, one after another, and adds nodes for them if it may."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.reasons import Reason, because
from taintwise_simulator.fit.simulation import Simulation
from taintwise_simulator.fit.stand_ins import renamed
from taintwise_simulator.planning.packer import Packer
from taintwise_simulator.topology.assign import assign
from taintwise_simulator.topology.completion import Offer, cheapest_completion
from taintwise_simulator.topology.crew import Crew, Seat
from taintwise_simulator.topology.site import Site
from taintwise_simulator.topology.tree import Domain, Leaf, build_tree


class Failure(NamedTuple):
    crew: Crew
    tree: Domain
    reasons: tuple[Reason, ...]


class Seating:
    """`sellers` are the groups whose new nodes count, and from which more may be bought."""

    def __init__(self, simulation: Simulation, site: Site, sellers: Sequence[str] = ()) -> None:
        self._simulation, self._site, self._sellers = simulation, site, sellers
        self._nodes = [
            name
            for name in simulation.node_names()
            if site.counts(simulation.node(name)) and simulation.new_node_group(name) in (None, *sellers)
        ]
        self.seats: list[Seat] = []
        self.bought: dict[str, str] = {}  # the group of each new node
        self.group_refusals: list[Reason] = []

    def seat_all(self, crews: Sequence[Crew]) -> Failure | None:
        return next(filter(None, map(self._seat, crews)), None)

    def _seat(self, crew: Crew) -> Failure | None:
        if refusals := tuple(reason for role in crew.roles for reason in self._site.refusals(role.pod)):
            return Failure(crew, build_tree((), crew.request), refusals)
        leaves = [self._leaf(crew, name) for name in self._nodes]
        tree = build_tree(leaves, crew.request)
        shares = assign(tree, crew.request)
        if shares is None and (added := self._buy(crew, tree)):
            leaves += [self._leaf(crew, name) for name in added]
            shares = assign(build_tree(leaves, crew.request), crew.request)
        if shares is None:
            return Failure(crew, tree, () if self._sellers else tuple(self._node_refusals(crew, leaves)))
        clash = next(filter(None, map(self._take, crew.seats(shares))), None)
        return Failure(crew, tree, clash) if clash else None

    def _leaf(self, crew: Crew, node: str) -> Leaf:
        simulation, worker = self._simulation, crew.workers.pod
        leaf = Leaf(self._site.path_of(simulation.node(node)), simulation.count_copies(worker, node))
        if crew.leader is None:
            return leaf
        with simulation.trial():
            if not simulation.place_if_fits(crew.leader.pod, node):
                return leaf
            return leaf._replace(pods_beside_leader=min(leaf.pods, simulation.count_copies(worker, node)))

    def _take(self, seat: Seat) -> tuple[Reason, ...]:
        """Nodes were counted one by one, so pods on different nodes may yet get in each other's way."""
        node = seat.path[-1]
        for index in range(seat.pods):
            pod = renamed(seat.role.pod, f"{seat.role.pod.name}:{node}:{index}")
            if not self._simulation.place_if_fits(pod, node):
                doubt = because(Code.NOT_MODELLED, detail="a gang whose pods limit each other across nodes")
                return (
                    doubt,
                    *(reason.on_node(node) for reason in self._simulation.judge(pod, node).reasons),
                )
        self.seats.append(seat)
        return ()

    def _node_refusals(self, crew: Crew, leaves: Sequence[Leaf]) -> Iterator[Reason]:
        """Of the nodes that hold no worker, and of all nodes if none holds the leader."""
        simulation, worker = self._simulation, crew.workers.pod
        if crew.leader and all(leaf.pods_beside_leader is None for leaf in leaves):
            yield from Packer(simulation, self._nodes).refusals(crew.leader.pod) or ()
        yield from (
            Packer(simulation, (leaf.path[-1] for leaf in leaves if not leaf.pods)).refusals(worker) or ()
        )

    def _buy(self, crew: Crew, tree: Domain) -> list[str]:
        offers = [offer for group_id in self._sellers if (offer := self._offer(crew, group_id))]
        purchase = cheapest_completion(tree, offers, crew.request)
        orders = Counter[str]()
        for group_id, nodes in purchase.orders if purchase else ():
            orders[group_id] += nodes
        added = {self._simulation.add_node(group_id): group_id for group_id in sorted(orders.elements())}
        self.bought |= added
        self._nodes += added
        if not added:
            self.group_refusals += [self._limit(offer.group) for offer in offers if _is_scarce(offer, crew)]
        return list(added)

    def _offer(self, crew: Crew, group_id: str) -> Offer | None:
        simulation = self._simulation
        most, price = simulation.headroom(group_id), simulation.cluster.groups[group_id].hourly_price
        with simulation.trial():
            node = simulation.add_node(group_id)
            leaf = self._leaf(crew, node)
            if not leaf.pods and leaf.pods_beside_leader is None:
                reasons = simulation.judge(crew.workers.pod, node).reasons
                self.group_refusals += [reason.in_group(group_id) for reason in reasons]
                return None
        shared = tuple(takewhile(lambda value: value != node, leaf.path))
        return Offer(group_id, leaf._replace(path=shared), most, math.inf if price is None else price)

    def _limit(self, group_id: str) -> Reason:
        limit = self._simulation.cluster.groups[group_id].max_size
        message = f"it may grow by {self._simulation.headroom(group_id)} more, to its maximum size of {limit}"
        return Reason(Code.MAX_SIZE, message, available=str(limit)).in_group(group_id)


def _is_scarce(offer: Offer, crew: Crew) -> bool:
    return offer.most * offer.leaf.pods < crew.request.count
