"""The checks that depend on other pods: affinity, anti-affinity and topology spread."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Namespace, Pod
from taintwise_simulator.objects.pod_requirements import PodRequirements
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.scheduling.existing_pods import ExistingPods
from taintwise_simulator.scheduling.filters.terms import (
    PodFilter,
    Spread,
    Term,
    affinity_terms,
    anti_affinity_terms,
    spreads,
)
from taintwise_simulator.scheduling.filters.topology_counter import AntiAffinityCounter, DomainCounter, Move


class CycleState(NamedTuple):
    """All that these checks read of a pod, at one moment."""

    affinity: tuple[Term, ...]
    likes_itself: bool
    anti_affinity: tuple[Term, ...]
    repelled_by: tuple[Term, ...]
    spreads: tuple[Spread, ...]

    @property
    def topology_keys(self) -> tuple[str, ...]:
        """Nodes that agree on these labels get the same answer."""
        terms = (*self.affinity, *self.anti_affinity, *self.repelled_by)
        return tuple(
            dict.fromkeys([*(t.topology_key for t in terms), *(s.topology_key for s in self.spreads)])
        )


class InterPodFilters:
    def __init__(self, snapshot: Snapshot, existing_pods: ExistingPods) -> None:
        self._snapshot, self._existing_pods = snapshot, existing_pods
        self._namespaces = snapshot.of(Namespace)
        self.moves: list[Move] = []
        self._counters: dict[Hashable, DomainCounter] = {}

    def roll_back(self, length: int) -> None:
        if length < len(self.moves):
            for counter in (*self._counters.values(), self._repulsion):
                counter.follow(self.moves, min(counter.seen, length))
            del self.moves[length:]

    def cycle_state_of(self, pod: Pod) -> CycleState | None:
        """None if no other pod matters to this one."""
        self._repulsion.follow(self.moves, len(self.moves))
        repelled_by = tuple(self._repulsion.against(pod))
        if not (repelled_by or pod.spec.affinity or pod.spec.topology_spread_constraints):
            return None
        affinity = affinity_terms(pod)
        likes_itself = bool(affinity) and all(term.pods.matches(pod, self._namespaces) for term in affinity)
        cycle_state = CycleState(affinity, likes_itself, anti_affinity_terms(pod), repelled_by, spreads(pod))
        return cycle_state if any(cycle_state) else None

    def refusals(
        self, cycle_state: CycleState, requirements: PodRequirements, node: Node
    ) -> Iterator[Reason]:
        """Anti-affinity comes first: unlike the others, it is never lifted by placing more pods."""
        self._repulsion.follow(self.moves, len(self.moves))
        for term in cycle_state.repelled_by:
            if node.labels.get(term.topology_key) in self._repulsion.closed[term]:
                yield because(Code.EXISTING_ANTI_AFFINITY, subject=term.topology_key)
        for wanted, key in cycle_state.anti_affinity:
            if key in node.labels and self._counter((wanted,), key).pods[node.labels[key]]:
                yield because(Code.POD_ANTI_AFFINITY, subject=key)
        yield from self._affinity_refusals(cycle_state, node)
        for spread in cycle_state.spreads:
            yield from self._spread_refusals(spread, cycle_state, requirements, node)

    def _affinity_refusals(self, cycle_state: CycleState, node: Node) -> Iterator[Reason]:
        # A pod counts only if it matches every term.
        filters = tuple(term.pods for term in cycle_state.affinity)
        counters = {key: self._counter(filters, key) for _, key in cycle_state.affinity}
        is_first = cycle_state.likes_itself and not any(counter.total for counter in counters.values())
        for key, counter in counters.items():
            if key not in node.labels:
                yield because(Code.TOPOLOGY_LABEL, subject=key)
            elif not is_first and not counter.pods[node.labels[key]]:
                yield because(Code.POD_AFFINITY, subject=key)

    def _spread_refusals(
        self, spread: Spread, cycle_state: CycleState, requirements: PodRequirements, node: Node
    ) -> Iterator[Reason]:
        key = spread.topology_key
        if key not in node.labels:
            yield because(Code.TOPOLOGY_LABEL, subject=key)
            return

        def includes(other: Node) -> bool:
            return (
                all(each.topology_key in other.labels for each in cycle_state.spreads)
                and (not spread.honors_affinity or requirements.selects(other))
                and (not spread.honors_taints or requirements.tolerates(other))
            )

        counter = self._counter((spread.pods,), key, (spread, cycle_state.spreads, requirements), includes)
        skew = counter.pods[node.labels[key]] + spread.counts_itself - counter.fewest(spread.min_domains)
        if skew > spread.max_skew:
            yield because(Code.TOPOLOGY_SPREAD, subject=key, needed=str(skew), available=str(spread.max_skew))

    def _counter(
        self,
        filters: tuple[PodFilter, ...],
        key: str,
        scope: Hashable = None,
        includes: Callable[[Node], bool] = lambda _: True,
    ) -> DomainCounter:
        """`scope` stands for `includes`. Only a census with one knows the domains that have no pods."""
        counter = self._counters.get((filters, key, scope))
        if counter is None:
            counter = self._counters[filters, key, scope] = DomainCounter(
                filters, key, includes, self._namespaces
            )
            for node in self._snapshot.of(Node).values() if scope else ():
                counter.count(None, node, 1)
            for pod, node in self._existing_pods.candidates_for(filters[0]):
                counter.count(pod, node, 1)
        counter.follow(self.moves, len(self.moves))
        return counter

    @cached_property
    def _repulsion(self) -> AntiAffinityCounter:
        counter = AntiAffinityCounter(self._namespaces)
        for pod, node in self._existing_pods.repelling():
            counter.count(pod, node, 1)
        return counter
