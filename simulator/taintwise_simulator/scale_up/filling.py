"""Fills one new node with waiting pods. One refusal rules out all pods that must be refused as well."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason
from taintwise_simulator.scale_up.equivalence import PodEquivalenceGroup
from taintwise_simulator.scheduling.bitsets import AmountIndex, Bitset, lowest
from taintwise_simulator.scheduling.simulation import Simulation

Filling: TypeAlias = dict[PodEquivalenceGroup, int]  # how many pods of each one node gets
_OWN_TERMS = (Code.POD_AFFINITY, Code.POD_ANTI_AFFINITY, Code.TOPOLOGY_LABEL, Code.TOPOLOGY_SPREAD)
_DEVICES_TAKEN = (Code.DEVICES_IN_USE, Code.DEVICE_CAPACITY, Code.SHARED_COUNTERS)


class NodeFiller:
    """A set of pod groups holds their positions in `pod_groups`."""

    def __init__(
        self,
        simulation: Simulation,
        pod_groups: Sequence[PodEquivalenceGroup],
        homes: Mapping[PodEquivalenceGroup, Sequence[str]],
    ) -> None:
        """`homes` has the nodes of the first pods of each group, and may grow."""
        self._simulation, self._pod_groups, self._homes = simulation, pod_groups, homes
        self._served: Bitset = 0
        self._by_node_group: dict[str, Bitset] = defaultdict(int)
        self._requests: dict[str, AmountIndex] = defaultdict(AmountIndex)
        self._alike: dict[Hashable, Bitset] = defaultdict(int)
        for position, alike in enumerate(pod_groups):
            for group_id in alike.copies:
                self._by_node_group[group_id] |= 1 << position
            for name, amount in alike.pod_class.requirements.requests.items():
                if name not in alike.pod_class.backed:
                    self._requests[name].set(position, amount)
            for key in filter(None, (_devices_key(alike), _ports_key(alike), _terms_key(alike))):
                self._alike[key] |= 1 << position

    def fill(self, node: str, leader: PodEquivalenceGroup, group_id: str) -> Filling:
        """With the leader's pods, then the others in order. Empty if it takes none of the leader's."""
        count, reasons = self._place(leader, node, len(leader.pods))
        if not count:
            return {}
        filling, left = {leader: count}, self._by_node_group[group_id] & ~self._served
        lasting, held = self._refused_too(leader, node, reasons)
        left &= ~lasting
        while others := left & ~held:
            position = lowest(others)
            left &= -2 << position
            alike = self._pod_groups[position]
            if len(self._homes[alike]) == len(alike.pods):
                self._served |= 1 << position
            elif alike is not leader:
                count, reasons = self._place(alike, node, len(alike.pods))
                if count:
                    filling[alike], held = count, 0
                lasting, for_now = self._refused_too(alike, node, reasons)
                left, held = left & ~lasting, held | for_now
        return filling

    def refill(self, node: str, filling: Filling) -> bool:
        """Whether the node takes all of these pods."""
        return all(self._place(alike, node, pods)[0] == pods for alike, pods in filling.items())

    def _place(self, alike: PodEquivalenceGroup, node: str, most: int) -> tuple[int, list[Reason]]:
        """How many of the waiting pods fit, and why the next does not."""
        start = len(self._homes[alike])
        most = min(most, len(alike.pods) - start)
        for count in range(most):
            if reasons := self._simulation.try_placing(alike.pods[start + count], node):
                return count, reasons
        return most, []

    def _refused_too(
        self, alike: PodEquivalenceGroup, node: str, reasons: list[Reason]
    ) -> tuple[Bitset, Bitset]:
        """The pods that the node refuses for good, and those that it does until it gets another pod."""
        lasting = for_now = 0
        for reason in reasons:
            if reason.code is Code.INSUFFICIENT_RESOURCE:
                requests = self._requests[reason.resource]
                free = self._simulation.free_on(self._simulation.node_info(node), reason.resource)
                lasting |= requests.known ^ requests.below(max(free, 0) + 1, requests.known)
            elif reason.code is Code.HOST_PORT:
                lasting |= self._alike[_ports_key(alike)]
            elif reason.code is Code.POD_ANTI_AFFINITY:
                lasting |= self._alike[_terms_key(alike)]
            elif reason.code in _OWN_TERMS:
                for_now |= self._alike[_terms_key(alike)]
            elif reason.code in _DEVICES_TAKEN:
                lasting |= self._alike[_devices_key(alike)]
        return lasting, for_now


def _devices_key(alike: PodEquivalenceGroup) -> Hashable:
    """None for pods with a shared claim, which ask for less once another has got it."""
    pod_class = alike.pod_class
    return None if alike.shared_claims else (pod_class.pending, *pod_class.backed.items())


def _ports_key(alike: PodEquivalenceGroup) -> Hashable:
    return alike.pod_class.requirements.ports


def _terms_key(alike: PodEquivalenceGroup) -> Hashable:
    state = alike.cycle_state
    return state and (state._replace(repelled_by=()), state.spreads and alike.pod_class.requirements.node_key)
