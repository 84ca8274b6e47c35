"""Assigns PodSet groups to the nodes of a simulation, one after another, and adds nodes if it may."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.topology.assign import assign
from taintwise_simulator.topology.completion import Offer, cheapest_completion
from taintwise_simulator.topology.flavor_topology import FlavorTopology
from taintwise_simulator.topology.pod_set_group import DomainAssignment, PodSetGroup
from taintwise_simulator.topology.tree import Domain, Leaf, build_tree
from taintwise_simulator.workloads.pods import renamed


class Failure(NamedTuple):
    pod_set_group: PodSetGroup
    tree: Domain
    reasons: tuple[Reason, ...]


class TopologyAssigner:
    """`eligible_groups` are the groups whose new nodes count, and from which more may be bought."""

    def __init__(
        self,
        simulation: Simulation,
        topology: FlavorTopology,
        eligible_groups: Sequence[str] = (),
        headroom: Callable[[str], int] | None = None,
    ) -> None:
        """`headroom` says how many more nodes a group may get, if that is less than its maximum allows."""
        self._headroom = headroom or simulation.headroom
        self._simulation, self._topology, self._eligible_groups = (
            simulation,
            topology,
            eligible_groups,
        )
        self._nodes = [
            name
            for name in simulation.node_names()
            if topology.counts(simulation.node(name))
            and simulation.new_node_group(name) in (None, *eligible_groups)
        ]
        self.assignments: list[DomainAssignment] = []
        self.bought: dict[str, str] = {}  # the group of each new node
        self.group_refusals: list[Reason] = []

    def assign_all(self, pod_set_groups: Sequence[PodSetGroup]) -> Failure | None:
        return next(filter(None, map(self._assign, pod_set_groups)), None)

    def _assign(self, pod_set_group: PodSetGroup) -> Failure | None:
        if refusals := tuple(
            reason for member in pod_set_group.members for reason in self._topology.refusals(member.pod)
        ):
            return Failure(pod_set_group, build_tree((), pod_set_group.request), refusals)
        leaves = [self._leaf(pod_set_group, name) for name in self._nodes]
        tree = build_tree(leaves, pod_set_group.request)
        shares = assign(tree, pod_set_group.request)
        if shares is None and (added := self._buy(pod_set_group, tree)):
            leaves += [self._leaf(pod_set_group, name) for name in added]
            shares = assign(build_tree(leaves, pod_set_group.request), pod_set_group.request)
        if shares is None:
            return Failure(
                pod_set_group,
                tree,
                () if self._eligible_groups else tuple(self._node_refusals(pod_set_group, leaves)),
            )
        clash = next(filter(None, map(self._take, pod_set_group.assignments(shares))), None)
        return Failure(pod_set_group, tree, clash) if clash else None

    def _leaf(self, pod_set_group: PodSetGroup, node: str) -> Leaf:
        simulation, worker = self._simulation, pod_set_group.workers.pod
        leaf = Leaf(self._topology.path_of(simulation.node(node)), simulation.count_copies(worker, node))
        if pod_set_group.leader is None:
            return leaf
        with simulation.trial():
            if not simulation.place_if_fits(pod_set_group.leader.pod, node):
                return leaf
            return leaf._replace(pods_beside_leader=min(leaf.pods, simulation.count_copies(worker, node)))

    def _take(self, assignment: DomainAssignment) -> tuple[Reason, ...]:
        """Nodes were counted one by one, so pods on different nodes may yet get in each other's way."""
        node = assignment.path[-1]
        for index in range(assignment.pods):
            pod = renamed(assignment.member.pod, f"{assignment.member.pod.name}:{node}:{index}")
            if not self._simulation.place_if_fits(pod, node):
                doubt = because(Code.NOT_MODELLED, detail="a gang whose pods limit each other across nodes")
                return (
                    doubt,
                    *(reason.on_node(node) for reason in self._simulation.judge(pod, node).reasons),
                )
        self.assignments.append(assignment)
        return ()

    def _node_refusals(self, pod_set_group: PodSetGroup, leaves: Sequence[Leaf]) -> Iterator[Reason]:
        """Of the nodes that hold no worker, and of all nodes if none holds the leader."""
        simulation, worker = self._simulation, pod_set_group.workers.pod
        if pod_set_group.leader and all(leaf.pods_beside_leader is None for leaf in leaves):
            yield from Packer(simulation, self._nodes).refusals(pod_set_group.leader.pod) or ()
        yield from (
            Packer(simulation, (leaf.path[-1] for leaf in leaves if not leaf.pods)).refusals(worker) or ()
        )

    def _buy(self, pod_set_group: PodSetGroup, tree: Domain) -> list[str]:
        offers = [
            offer for group_id in self._eligible_groups if (offer := self._offer(pod_set_group, group_id))
        ]
        purchase = cheapest_completion(tree, offers, pod_set_group.request)
        orders = Counter[str]()
        for group_id, nodes in purchase.orders if purchase else ():
            orders[group_id] += nodes
        # One group's nodes may use up a limit that another's need.
        added = {
            self._simulation.add_node(id_): id_ for id_ in sorted(orders.elements()) if self._headroom(id_)
        }
        self.bought |= added
        self._nodes += added
        if not added:
            self.group_refusals += [
                self._limit(offer.group) for offer in offers if _is_scarce(offer, pod_set_group)
            ]
        return list(added)

    def _offer(self, pod_set_group: PodSetGroup, group_id: str) -> Offer | None:
        simulation = self._simulation
        most, price = self._headroom(group_id), simulation.cluster.groups[group_id].hourly_price
        with simulation.trial():
            node = simulation.add_node(group_id)
            leaf = self._leaf(pod_set_group, node)
            if not leaf.pods and leaf.pods_beside_leader is None:
                reasons = simulation.judge(pod_set_group.workers.pod, node).reasons
                self.group_refusals += [reason.in_group(group_id) for reason in reasons]
                return None
        shared = tuple(takewhile(lambda value: value != node, leaf.path))
        return Offer(group_id, leaf._replace(path=shared), most, math.inf if price is None else price)

    def _limit(self, group_id: str) -> Reason:
        limit = self._simulation.cluster.groups[group_id].max_size
        message = f"it may grow by {self._simulation.headroom(group_id)} more, to its maximum size of {limit}"
        return Reason(Code.MAX_SIZE, message, available=str(limit)).in_group(group_id)


def _is_scarce(offer: Offer, pod_set_group: PodSetGroup) -> bool:
    return offer.most * offer.leaf.pods < pod_set_group.request.count
