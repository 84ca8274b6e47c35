"""The checks that depend on other pods: affinity, anti-affinity and topology spread."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.fit.census import DomainCensus, Move, RepulsionCensus
from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.needs import Needs
from taintwise_simulator.fit.reasons import Reason, because
from taintwise_simulator.fit.residents import Residents
from taintwise_simulator.fit.terms import (
    PodFilter,
    Spread,
    Term,
    affinity_terms,
    anti_affinity_terms,
    spreads,
)
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Namespace, Pod
from taintwise_simulator.objects.snapshot import Snapshot


class Relations(NamedTuple):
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


class Neighbours:
    def __init__(self, snapshot: Snapshot, residents: Residents) -> None:
        self._snapshot, self._residents = snapshot, residents
        self._namespaces = snapshot.of(Namespace)
        self.moves: list[Move] = []
        self._censuses: dict[Hashable, DomainCensus] = {}

    def roll_back(self, length: int) -> None:
        if length < len(self.moves):
            for census in (*self._censuses.values(), self._repulsion):
                census.follow(self.moves, min(census.seen, length))
            del self.moves[length:]

    def relations_of(self, pod: Pod) -> Relations | None:
        """None if no other pod matters to this one."""
        self._repulsion.follow(self.moves, len(self.moves))
        repelled_by = tuple(self._repulsion.against(pod))
        if not (repelled_by or pod.spec.affinity or pod.spec.topology_spread_constraints):
            return None
        affinity = affinity_terms(pod)
        likes_itself = bool(affinity) and all(term.pods.matches(pod, self._namespaces) for term in affinity)
        relations = Relations(affinity, likes_itself, anti_affinity_terms(pod), repelled_by, spreads(pod))
        return relations if any(relations) else None

    def refusals(self, relations: Relations, needs: Needs, node: Node) -> Iterator[Reason]:
        """Anti-affinity comes first: unlike the others, it is never lifted by placing more pods."""
        self._repulsion.follow(self.moves, len(self.moves))
        for term in relations.repelled_by:
            if node.labels.get(term.topology_key) in self._repulsion.closed[term]:
                yield because(Code.EXISTING_ANTI_AFFINITY, subject=term.topology_key)
        for wanted, key in relations.anti_affinity:
            if key in node.labels and self._census((wanted,), key).pods[node.labels[key]]:
                yield because(Code.POD_ANTI_AFFINITY, subject=key)
        yield from self._affinity_refusals(relations, node)
        for spread in relations.spreads:
            yield from self._spread_refusals(spread, relations, needs, node)

    def _affinity_refusals(self, relations: Relations, node: Node) -> Iterator[Reason]:
        # A pod counts only if it matches every term.
        filters = tuple(term.pods for term in relations.affinity)
        censuses = {key: self._census(filters, key) for _, key in relations.affinity}
        is_first = relations.likes_itself and not any(census.total for census in censuses.values())
        for key, census in censuses.items():
            if key not in node.labels:
                yield because(Code.TOPOLOGY_LABEL, subject=key)
            elif not is_first and not census.pods[node.labels[key]]:
                yield because(Code.POD_AFFINITY, subject=key)

    def _spread_refusals(
        self, spread: Spread, relations: Relations, needs: Needs, node: Node
    ) -> Iterator[Reason]:
        key = spread.topology_key
        if key not in node.labels:
            yield because(Code.TOPOLOGY_LABEL, subject=key)
            return

        def includes(other: Node) -> bool:
            return (
                all(each.topology_key in other.labels for each in relations.spreads)
                and (not spread.honors_affinity or needs.selects(other))
                and (not spread.honors_taints or needs.tolerates(other))
            )

        census = self._census((spread.pods,), key, (spread, relations.spreads, needs), includes)
        skew = census.pods[node.labels[key]] + spread.counts_itself - census.fewest(spread.min_domains)
        if skew > spread.max_skew:
            yield because(Code.TOPOLOGY_SPREAD, subject=key, needed=str(skew), available=str(spread.max_skew))

    def _census(
        self,
        filters: tuple[PodFilter, ...],
        key: str,
        scope: Hashable = None,
        includes: Callable[[Node], bool] = lambda _: True,
    ) -> DomainCensus:
        """`scope` stands for `includes`. Only a census with one knows the domains that have no pods."""
        census = self._censuses.get((filters, key, scope))
        if census is None:
            census = self._censuses[filters, key, scope] = DomainCensus(
                filters, key, includes, self._namespaces
            )
            for node in self._snapshot.of(Node).values() if scope else ():
                census.count(None, node, 1)
            for pod, node in self._residents.candidates_for(filters[0]):
                census.count(pod, node, 1)
        census.follow(self.moves, len(self.moves))
        return census

    @cached_property
    def _repulsion(self) -> RepulsionCensus:
        census = RepulsionCensus(self._namespaces)
        for pod, node in self._residents.repelling():
            census.count(pod, node, 1)
        return census
