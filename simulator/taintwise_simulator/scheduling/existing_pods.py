"""The pods that take room in a snapshot, with indexes that are built on first use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import filterfalse

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scheduling.terms import PodFilter


class ExistingPods:
    def __init__(self, cluster: Cluster, with_expendable: bool) -> None:
        self._snapshot, self._settings = cluster.snapshot, cluster.settings
        self._with_expendable = with_expendable
        self._by_label: dict[str, dict[str | None, list[Pod]]] = {}

    def on(self, node_name: str) -> tuple[Pod, ...]:
        """Bound pods, whatever their scheduler, and nominated ones."""
        pods = (*self._snapshot.pods_by_node.get(node_name, ()), *self.nominated.get(node_name, ()))
        return pods if self._with_expendable else tuple(filterfalse(self._settings.is_expendable, pods))

    def candidates_for(self, wanted: PodFilter) -> Iterable[tuple[Pod, Node]]:
        """Includes every pod that matches."""
        anchor = wanted.anchor
        if anchor is None:
            return self.with_nodes(self._snapshot.of(Pod).values())
        by_value = self._labelled(anchor.key) if anchor.values else {}
        return self.with_nodes([pod for value in set(anchor.values) for pod in by_value.get(value, ())])

    def with_anti_affinity(self) -> Iterator[tuple[Pod, Node]]:
        pods = self._snapshot.of(Pod).values()
        return self.with_nodes(
            [pod for pod in pods if pod.spec.affinity and pod.spec.affinity.pod_anti_affinity]
        )

    @cached_property
    def nominated(self) -> dict[str, list[Pod]]:
        pods = defaultdict(list)
        for pod in [pod for pod in self._snapshot.of(Pod).values() if pod.status.nominated_node_name]:
            if self._is_nominated(pod):
                pods[pod.status.nominated_node_name].append(pod)
        return dict(pods)

    def _is_nominated(self, pod: Pod) -> bool:
        waits = not (pod.spec.node_name or pod.metadata.deletion_timestamp or pod.is_finished)
        return waits and bool(pod.status.nominated_node_name) and self._settings.allows_scheduler_of(pod)

    def with_nodes(self, pods: Iterable[Pod]) -> Iterator[tuple[Pod, Node]]:
        """Those that `on` has for some node. Pods are read far faster in the snapshot's order."""
        nodes = self._snapshot.of(Node)
        for pod in pods:
            name = pod.status.nominated_node_name if self._is_nominated(pod) else pod.spec.node_name
            counts = not pod.is_finished and (self._with_expendable or not self._settings.is_expendable(pod))
            if counts and name in nodes:
                yield pod, nodes[name]

    def _labelled(self, key: str) -> dict[str | None, list[Pod]]:
        if key not in self._by_label:
            by_value = self._by_label[key] = defaultdict(list)
            for pod in self._snapshot.of(Pod).values():
                by_value[pod.metadata.labels.get(key)].append(pod)
        return self._by_label[key]
