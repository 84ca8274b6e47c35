"""What affinity, anti-affinity and topology spread read: the terms of a pod, and counts of other pods."""

from collections.abc import Callable, Container, Hashable
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Namespace, Pod
from taintwise_simulator.objects.pod_requirements import PodRequirements
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.scheduling.existing_pods import ExistingPods
from taintwise_simulator.scheduling.filters.topology_counter import AntiAffinityCounter, DomainCounter, Move
from taintwise_simulator.scheduling.terms import (
    PodFilter,
    Spread,
    Term,
    affinity_terms,
    anti_affinity_terms,
    spreads,
)


class CycleState(NamedTuple):
    """All that the inter-pod filters read of a pod, at one moment."""

    affinity: tuple[Term, ...]
    matches_own_affinity: bool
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


class InterPodState:
    def __init__(self, snapshot: Snapshot, existing_pods: ExistingPods) -> None:
        self._snapshot, self._existing_pods = snapshot, existing_pods
        self._namespaces = snapshot.of(Namespace)
        self.moves: list[Move] = []
        self._counters: dict[Hashable, DomainCounter] = {}

    def roll_back(self, length: int) -> None:
        if length < len(self.moves):
            for counter in (*self._counters.values(), self._anti_affinity):
                counter.follow(self.moves, min(counter.seen, length))
            del self.moves[length:]

    def cycle_state_of(self, pod: Pod) -> CycleState | None:
        """None if no other pod matters to this one."""
        self._anti_affinity.follow(self.moves, len(self.moves))
        repelled_by = tuple(self._anti_affinity.against(pod))
        if not (repelled_by or pod.spec.affinity or pod.spec.topology_spread_constraints):
            return None
        affinity = affinity_terms(pod)
        matches_own_affinity = bool(affinity) and all(
            term.pods.matches(pod, self._namespaces) for term in affinity
        )
        cycle_state = CycleState(
            affinity, matches_own_affinity, anti_affinity_terms(pod), repelled_by, spreads(pod)
        )
        return cycle_state if any(cycle_state) else None

    def closed_domains(self, term: Term) -> Container[str | None]:
        """Those in which a pod with this anti-affinity term runs."""
        self._anti_affinity.follow(self.moves, len(self.moves))
        return self._anti_affinity.closed[term]

    def spread_counter(
        self, spread: Spread, all_spreads: tuple[Spread, ...], requirements: PodRequirements
    ) -> DomainCounter:
        def includes(node: Node) -> bool:
            return (
                all(each.topology_key in node.labels for each in all_spreads)
                and (not spread.honors_affinity or requirements.selects(node))
                and (not spread.honors_taints or requirements.tolerates(node))
            )

        return self.counter(
            (spread.pods,), spread.topology_key, (spread, all_spreads, requirements), includes
        )

    def counter(
        self,
        filters: tuple[PodFilter, ...],
        key: str,
        scope: Hashable = None,
        includes: Callable[[Node], bool] = lambda _: True,
    ) -> DomainCounter:
        """`scope` stands for `includes`. Only a counter with one knows the domains that have no pods."""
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
    def _anti_affinity(self) -> AntiAffinityCounter:
        counter = AntiAffinityCounter(self._namespaces)
        for pod, node in self._existing_pods.with_anti_affinity():
            counter.count(pod, node, 1)
        return counter
