"""What affinity, anti-affinity and topology spread read: the terms of a pod, and counts of other pods."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.objects.node import HOSTNAME_LABEL, Node
from taintwise_simulator.objects.pod import Namespace, Pod
from taintwise_simulator.objects.pod_requirements import PodRequirements
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.scheduling.existing_pods import ExistingPods
from taintwise_simulator.scheduling.filters.topology_counter import (
    AntiAffinityCounter,
    DomainCounter,
    DomainCounters,
    Domains,
    Move,
)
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
    def may_be_lifted(self) -> bool:
        """Whether more pods or nodes can open a domain that is closed now."""
        return bool(self.affinity or self.spreads)

    @property
    def concerns_only_the_node(self) -> bool:
        """Whether pods on other nodes make no difference."""
        terms = (*self.anti_affinity, *self.repelled_by)
        return not self.may_be_lifted and all(term.topology_key == HOSTNAME_LABEL for term in terms)


_NO_TERMS = CycleState((), False, (), (), ())


class InterPodState:
    def __init__(self, snapshot: Snapshot, existing_pods: ExistingPods) -> None:
        self._snapshot, self._existing_pods = snapshot, existing_pods
        self._namespaces = snapshot.of(Namespace)
        self.moves: list[Move] = []
        self._counters = DomainCounters()
        self._own_terms: dict[int, tuple[CycleState, Pod]] = {}  # Each entry keeps its pod's id in use.

    def roll_back(self, length: int) -> None:
        if length < len(self.moves):
            for counter in (self._counters, self._anti_affinity):
                counter.follow(self.moves, min(counter.seen, length))
            del self.moves[length:]

    def cycle_state_of(self, pod: Pod) -> CycleState | None:
        """None if no other pod matters to this one."""
        self._anti_affinity.follow(self.moves, len(self.moves))
        repelled_by = self._anti_affinity.against(pod)
        own = self._terms_of(pod) if pod.spec.affinity or pod.spec.topology_spread_constraints else _NO_TERMS
        if repelled_by:
            return CycleState(
                own.affinity, own.matches_own_affinity, own.anti_affinity, repelled_by, own.spreads
            )
        return None if own is _NO_TERMS else own

    def closed_domains(self, term: Term) -> Mapping[str, int]:
        """Those in which a pod with this anti-affinity term runs."""
        self._anti_affinity.follow(self.moves, len(self.moves))
        return self._anti_affinity.closed[term]

    def counts(
        self, cycle: CycleState, requirements: PodRequirements
    ) -> Iterator[tuple[str, Mapping[str, int]]]:
        """All that the filters read of a node's domains: topology keys, each with pods by domain."""
        for term in cycle.repelled_by:
            yield term.topology_key, self.closed_domains(term)
        for wanted, key in cycle.anti_affinity:
            yield key, self.counter((wanted,), key).pods
        for _, key in cycle.affinity:
            yield key, self.affinity_counter(cycle, key).pods
        for spread in cycle.spreads:
            yield spread.topology_key, self.spread_counter(spread, cycle.spreads, requirements).pods

    def openings(self, cycle: CycleState, requirements: PodRequirements) -> Hashable:
        """While pods and nodes are only added, a closed domain opens only when this changes."""
        return (
            *[len(self.affinity_counter(cycle, key).pods) for _, key in cycle.affinity],
            *[
                self.spread_counter(s, cycle.spreads, requirements).fewest(s.min_domains)
                for s in cycle.spreads
            ],
        )

    def affinity_counter(self, cycle: CycleState, key: str) -> DomainCounter:
        """A pod counts only if it matches every term."""
        return self.counter(tuple([term.pods for term in cycle.affinity]), key)

    def spread_counter(
        self, spread: Spread, all_spreads: tuple[Spread, ...], requirements: PodRequirements
    ) -> DomainCounter:
        keys = [each.topology_key for each in all_spreads]

        def includes(node: Node) -> bool:
            return (
                all(key in node.labels for key in keys)
                and (not spread.honors_affinity or requirements.selects(node))
                and (not spread.honors_taints or requirements.tolerates(node))
            )

        name = spread.topology_key, spread.honors_affinity, spread.honors_taints, requirements.node_key, *keys
        domains = self._counters.domains.get(name)
        if domains is None:
            self._counters.add_domains(name, domains := Domains(spread.topology_key, includes))
            for node in self._snapshot.of(Node).values():
                domains.count(node, 1)
        return self.counter((spread.pods,), spread.topology_key, domains)

    def counter(
        self, filters: tuple[PodFilter, ...], key: str, domains: Domains | None = None
    ) -> DomainCounter:
        self._counters.follow(self.moves, len(self.moves))
        counter = self._counters.counters.get((filters, key, domains))
        if counter is None:
            counter = DomainCounter(filters, key, domains, self._namespaces)
            for pod, node in self._existing_pods.candidates_for(filters[0]):
                counter.count(pod, node, 1)
            self._counters.add_counter((filters, key, domains), counter)
        return counter

    def _terms_of(self, pod: Pod) -> CycleState:
        if id(pod) not in self._own_terms:
            affinity = affinity_terms(pod)
            matches_own = bool(affinity) and all(t.pods.matches(pod, self._namespaces) for t in affinity)
            own = CycleState(affinity, matches_own, anti_affinity_terms(pod), (), spreads(pod))
            self._own_terms[id(pod)] = own if any(own) else _NO_TERMS, pod
        return self._own_terms[id(pod)][0]

    @cached_property
    def _anti_affinity(self) -> AntiAffinityCounter:
        return AntiAffinityCounter(self._existing_pods.anti_affinity_terms(), self._namespaces)
