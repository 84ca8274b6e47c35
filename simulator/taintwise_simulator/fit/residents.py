"""The pods that take room in a snapshot, with indexes that are built on first use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import filterfalse

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.fit.terms import PodFilter
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod


class Residents:
    def __init__(self, cluster: Cluster, with_expendable: bool) -> None:
        self._snapshot, self._settings = cluster.snapshot, cluster.settings
        self._with_expendable = with_expendable
        self._on: dict[str, tuple[Pod, ...]] = {}
        self._by_label: dict[str, dict[str | None, list[Pod]]] = {}

    def on(self, node_name: str) -> tuple[Pod, ...]:
        """Bound pods, whatever their scheduler, and nominated ones."""
        if node_name not in self._on:
            pods = (*self._snapshot.pods_by_node.get(node_name, ()), *self.nominated.get(node_name, ()))
            counted = pods if self._with_expendable else filterfalse(self._settings.is_expendable, pods)
            self._on[node_name] = tuple(counted)
        return self._on[node_name]

    def candidates_for(self, wanted: PodFilter) -> Iterable[tuple[Pod, Node]]:
        """Includes every pod that matches."""
        anchor, nodes = wanted.anchor, self._snapshot.of(Node)
        if anchor is None:
            return [(pod, node) for name, node in nodes.items() for pod in self.on(name)]
        by_value = self._labelled(anchor.key) if anchor.values else {}
        pods = [pod for value in set(anchor.values) for pod in by_value.get(value, ())]
        return [(pod, nodes[pod.spec.node_name or pod.status.nominated_node_name]) for pod in pods]

    def repelling(self) -> Iterator[tuple[Pod, Node]]:
        """The pods with anti-affinity."""
        nodes, settings = self._snapshot.of(Node), self._settings
        for name, pods in (*self._snapshot.pods_by_node.items(), *self.nominated.items()):
            for pod in [pod for pod in pods if pod.spec.affinity and pod.spec.affinity.pod_anti_affinity]:
                if name in nodes and (self._with_expendable or not settings.is_expendable(pod)):
                    yield pod, nodes[name]

    @cached_property
    def nominated(self) -> dict[str, list[Pod]]:
        pods = defaultdict(list)
        for pod in [pod for pod in self._snapshot.of(Pod).values() if pod.status.nominated_node_name]:
            waits = not (pod.spec.node_name or pod.metadata.deletion_timestamp or pod.is_finished)
            if waits and self._settings.allows_scheduler_of(pod):
                pods[pod.status.nominated_node_name].append(pod)
        return dict(pods)

    def _labelled(self, key: str) -> dict[str | None, list[Pod]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = defaultdict(list)
            for name in self._snapshot.of(Node):
                for pod in self.on(name):
                    by_value[pod.metadata.labels.get(key)].append(pod)
        return self._by_label[key]
