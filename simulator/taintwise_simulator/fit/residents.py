"""The pods that take room in a snapshot, with indexes that are built on first use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.fit.terms import PodFilter
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod


class Residents:
    def __init__(self, cluster: Cluster, with_expendable: bool) -> None:
        self._snapshot, self._settings = cluster.snapshot, cluster.settings
        self._with_expendable = with_expendable
        self._by_label: dict[str, dict[str, list[tuple[Pod, Node]]]] = {}

    def on(self, node_name: str) -> tuple[Pod, ...]:
        """Bound pods, whatever their scheduler, and nominated ones."""
        pods = (*self._snapshot.pods_by_node.get(node_name, ()), *self.nominated.get(node_name, ()))
        if self._with_expendable:
            return pods
        return tuple([pod for pod in pods if not self._settings.is_expendable(pod)])

    def candidates_for(self, wanted: PodFilter) -> Iterable[tuple[Pod, Node]]:
        """Includes every pod that matches."""
        anchor = wanted.anchor
        if anchor is None:
            return self.all
        by_value = self._labelled(anchor.key) if anchor.values else {}
        return [resident for value in set(anchor.values) for resident in by_value.get(value, ())]

    def repelling(self) -> Iterator[tuple[Pod, Node]]:
        """The pods with anti-affinity."""
        nodes, settings = self._snapshot.of(Node), self._settings
        for name, pods in (*self._snapshot.pods_by_node.items(), *self.nominated.items()):
            for pod in [pod for pod in pods if pod.spec.affinity and pod.spec.affinity.pod_anti_affinity]:
                if name in nodes and (self._with_expendable or not settings.is_expendable(pod)):
                    yield pod, nodes[name]

    @cached_property
    def all(self) -> list[tuple[Pod, Node]]:
        return [(pod, node) for name, node in self._snapshot.of(Node).items() for pod in self.on(name)]

    @cached_property
    def nominated(self) -> dict[str, list[Pod]]:
        pods = defaultdict(list)
        for pod in [pod for pod in self._snapshot.of(Pod).values() if pod.status.nominated_node_name]:
            waits = not (pod.spec.node_name or pod.metadata.deletion_timestamp or pod.is_finished)
            if waits and self._settings.allows_scheduler_of(pod):
                pods[pod.status.nominated_node_name].append(pod)
        return dict(pods)

    def _labelled(self, key: str) -> dict[str, list[tuple[Pod, Node]]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = defaultdict(list)
            for resident in self.all:
                if (value := resident[0].metadata.labels.get(key)) is not None:
                    by_value[value].append(resident)
        return self._by_label[key]
