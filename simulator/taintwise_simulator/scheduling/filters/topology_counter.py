"""Counts of pods by topology domain that follow a simulation.

Each count starts from the snapshot, and catches up with the list of moves only when it is read.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Namespace, Pod
from taintwise_simulator.scheduling.terms import PodFilter, Term, anti_affinity_terms

Key = TypeVar("Key")


class Move(NamedTuple):
    """A pod comes to a node (1) or leaves it (-1). Without a pod, the node itself comes or goes."""

    pod: Pod | None
    node: Node
    sign: int


class TopologyCounter(ABC):
    seen = 0  # how many moves it has counted

    @abstractmethod
    def count(self, pod: Pod | None, node: Node, sign: int) -> None: ...

    def follow(self, moves: list[Move], length: int) -> None:
        """Goes forward or back until it has counted the first `length` moves."""
        while self.seen < length:
            self.count(*moves[self.seen])
            self.seen += 1
        while self.seen > length:
            self.seen -= 1
            pod, node, sign = moves[self.seen]
            self.count(pod, node, -sign)


class DomainCounter(TopologyCounter):
    """The pods that pass all filters, by the value of one label of their nodes."""

    def __init__(
        self,
        filters: tuple[PodFilter, ...],
        key: str,
        includes: Callable[[Node], bool],
        namespaces: Mapping[str, Namespace],
    ) -> None:
        self._filters, self._key, self._includes, self._namespaces = filters, key, includes, namespaces
        self.pods: Counter[str] = Counter()
        self.total = 0
        self._nodes: Counter[str] = Counter()
        self._domains_with: Counter[int] = Counter()  # how many domains with nodes have so many pods

    def count(self, pod: Pod | None, node: Node, sign: int) -> None:
        for wanted in self._filters:
            if pod and not wanted.matches(pod, self._namespaces):
                return
        value = node.labels.get(self._key)
        if value is not None and self._includes(node):
            self._count_domain(value, -1)
            (self.pods if pod else self._nodes)[value] += sign
            self.total += sign if pod else 0
            self._count_domain(value, 1)

    def fewest(self, min_domains: int) -> int:
        """Pods in the emptiest domain. Missing domains count as empty."""
        return min(self._domains_with) if self._domains_with.total() >= min_domains else 0

    def _count_domain(self, value: str, sign: int) -> None:
        if self._nodes[value]:
            _add(self._domains_with, self.pods[value], sign)


class AntiAffinityCounter(TopologyCounter):
    """The anti-affinity terms of the pods on nodes, with the domains that each one closes."""

    def __init__(self, namespaces: Mapping[str, Namespace]) -> None:
        self._namespaces = namespaces
        self.closed: dict[Term, Counter[str]] = {}
        self._by_label: defaultdict[tuple[str, str] | None, list[Term]] = defaultdict(list)

    def count(self, pod: Pod | None, node: Node, sign: int) -> None:
        for term in anti_affinity_terms(pod) if pod else ():
            if term not in self.closed:
                self._index(term)
            if (value := node.labels.get(term.topology_key)) is not None:
                _add(self.closed[term], value, sign)

    def against(self, pod: Pod) -> Iterator[Term]:
        for label in (None, *pod.metadata.labels.items()) if self.closed else ():
            for term in self._by_label.get(label, ()):
                if self.closed[term] and term.pods.matches(pod, self._namespaces):
                    yield term

    def _index(self, term: Term) -> None:
        self.closed[term] = Counter()
        anchor = term.pods.anchor
        for label in {(anchor.key, value) for value in anchor.values} if anchor else (None,):
            self._by_label[label].append(term)


def _add(counter: Counter[Key], key: Key, amount: int) -> None:
    counter[key] += amount
    if not counter[key]:
        del counter[key]
