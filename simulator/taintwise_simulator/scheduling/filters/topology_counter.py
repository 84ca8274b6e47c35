"""Counts of pods by topology domain that follow a simulation.

Each count starts from the snapshot, and catches up with the list of moves only when it is read.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Namespace, Pod
from taintwise_simulator.scheduling.terms import Label, PodFilter, Term, anti_affinity_terms

Key = TypeVar("Key")


class Move(NamedTuple):
    """A pod comes to a node (1) or leaves it (-1). Without a pod, the node itself comes or goes."""

    pod: Pod | None
    node: Node
    sign: int


class TopologyCounter(ABC):
    seen = 0  # how many moves it has counted

    @abstractmethod
    def count(self, move: Move, forward: bool) -> None:
        """Takes the move back unless `forward`."""

    def follow(self, moves: list[Move], length: int) -> None:
        """Goes forward or back until it has counted the first `length` moves."""
        while self.seen < length:
            self.count(moves[self.seen], True)
            self.seen += 1
        while self.seen > length:
            self.seen -= 1
            self.count(moves[self.seen], False)


class Domains:
    """The nodes that a spread constraint takes into account, by the value of one label."""

    def __init__(self, key: str, includes: Callable[[Node], bool]) -> None:
        self._key, self.includes = key, includes
        self.nodes: Counter[str] = Counter()

    def count(self, node: Node, sign: int) -> None:
        if (value := node.labels.get(self._key)) is not None and self.includes(node):
            _add(self.nodes, value, sign)


class DomainCounter:
    """The pods that pass all filters, by the value of one label of their nodes."""

    def __init__(
        self,
        filters: tuple[PodFilter, ...],
        key: str,
        domains: Domains | None,
        namespaces: Mapping[str, Namespace],
    ) -> None:
        self.filters, self._key, self._domains, self._namespaces = filters, key, domains, namespaces
        self.pods: Counter[str] = Counter()  # has no zeros
        self._domains_with: Counter[int] = Counter()  # how many domains have so many pods

    def count(self, pod: Pod, node: Node, sign: int) -> None:
        for wanted in self.filters:
            if not wanted.matches(pod, self._namespaces):
                return
        value = node.labels.get(self._key)
        if value is not None and (self._domains is None or self._domains.includes(node)):
            before = self.pods[value]
            _add(self.pods, value, sign)
            for pods, change in ((before, -1), (before + sign, 1)):
                if pods:
                    _add(self._domains_with, pods, change)

    def fewest(self, min_domains: int) -> int:
        """Pods in the emptiest domain. Missing domains count as empty."""
        domains = len(self._domains.nodes) if self._domains else 0
        return min(self._domains_with, default=0) if len(self.pods) >= domains >= min_domains else 0


class DomainCounters(TopologyCounter):
    """Gives each move only to the counters that it may concern, since every pod may have its own."""

    def __init__(self) -> None:
        self.counters: dict[Hashable, DomainCounter] = {}
        self.domains: dict[Hashable, Domains] = {}
        # By a label of the pod. None stands for any.
        self._moves: defaultdict[Label | None, list[Move]] = defaultdict(list)
        self._readers: defaultdict[Label | None, list[DomainCounter]] = defaultdict(list)
        self._node_moves: list[Move] = []

    def add_counter(self, name: Hashable, counter: DomainCounter) -> None:
        self.counters[name] = counter
        for label in counter.filters[0].anchor_labels:
            self._readers[label].append(counter)
            for pod, node, sign in self._moves.get(label, ()):
                assert pod is not None
                counter.count(pod, node, sign)

    def add_domains(self, name: Hashable, domains: Domains) -> None:
        self.domains[name] = domains
        for _, node, sign in self._node_moves:
            domains.count(node, sign)

    def count(self, move: Move, forward: bool) -> None:
        pod, node, sign = move
        sign = sign if forward else -sign
        if pod is None:
            _record(self._node_moves, move, forward)
            for domains in self.domains.values():
                domains.count(node, sign)
            return
        for label in (None, *pod.metadata.labels.items()):
            _record(self._moves[label], move, forward)
            for counter in self._readers.get(label, ()):
                counter.count(pod, node, sign)


class AntiAffinityCounter(TopologyCounter):
    """The anti-affinity terms of the pods on nodes, with the domains that each one closes."""

    def __init__(
        self, existing: Iterable[tuple[Label | None, Term, Node]], namespaces: Mapping[str, Namespace]
    ) -> None:
        """An existing pod's term is counted once a pod with its label is judged. None stands for any."""
        self._namespaces = namespaces
        self.closed: dict[Term, Counter[str]] = {}
        self._by_label: defaultdict[Label | None, list[tuple[Term, Counter[str]]]] = defaultdict(list)
        self._uncounted: defaultdict[Label | None, list[tuple[Term, Node]]] = defaultdict(list)
        for label, term, node in existing:
            self._uncounted[label].append((term, node))
        self._labels = set(self._uncounted)  # those of both

    def count(self, move: Move, forward: bool) -> None:
        pod, node, sign = move
        for term in anti_affinity_terms(pod) if pod and pod.spec.affinity else ():
            self._close(term, node, sign if forward else -sign)

    def against(self, pod: Pod) -> tuple[Term, ...]:
        labels = pod.metadata.labels.items()
        if None not in self._labels and self._labels.isdisjoint(labels):
            return ()
        for label in (None, *labels):
            for term, node in self._uncounted.pop(label, ()):
                self._close(term, node, 1)
        known = [entry for label in (None, *labels) for entry in self._by_label.get(label, ())]
        return tuple([term for term, closed in known if closed and term.pods.matches(pod, self._namespaces)])

    def _close(self, term: Term, node: Node, sign: int) -> None:
        closed = self.closed.get(term)
        if closed is None:
            closed = self.closed[term] = Counter()
            for label in term.pods.anchor_labels:
                self._by_label[label].append((term, closed))
                self._labels.add(label)
        if (value := node.labels.get(term.topology_key)) is not None:
            _add(closed, value, sign)


def _record(moves: list[Move], move: Move, forward: bool) -> None:
    if forward:
        moves.append(move)
    else:
        moves.pop()


def _add(counter: Counter[Key], key: Key, amount: int) -> None:
    if total := counter.get(key, 0) + amount:
        counter[key] = total
    else:
        counter.pop(key, None)
