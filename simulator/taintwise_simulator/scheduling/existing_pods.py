"""The pods that take room in a snapshot, with indexes that are built on first use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.node_info import NodeUsage, RequestCache
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.snapshot import NodeObjects
from taintwise_simulator.scheduling.terms import Label, PodFilter, Term, anti_affinity_terms

_KEYS_INDEXED_SINGLY = 8  # Each takes a pass over all pods.


class ExistingPods:
    def __init__(self, cluster: Cluster, with_expendable: bool) -> None:
        self._snapshot, self._settings = cluster.snapshot, cluster.settings
        self._with_expendable = with_expendable
        self._request_cache = RequestCache()
        self._by_label: dict[str, dict[str | None, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        self._has_every_key = False

    def on(self, node_name: str) -> tuple[Pod, ...]:
        """Bound pods, whatever their scheduler, and nominated ones."""
        pods = (*self._snapshot.pods_by_node.get(node_name, ()), *self.nominated.get(node_name, ()))
        return pods if self._with_expendable else tuple(filterfalse(self._settings.is_expendable, pods))

    def usage_on(self, node_name: str) -> NodeUsage:
        """Of the pods that `on` gives."""
        bound = self._snapshot.pods_by_node.get(node_name)
        if bound and node_name not in self.nominated:
            usage, lowest = bound.derived("usage", None, self._usage_and_lowest_priority)
            if self._with_expendable or lowest >= self._settings.expendable_pods_priority_cutoff:
                return usage
        return self._request_cache.usage_of(self.on(node_name))

    def _usage_and_lowest_priority(self, pods: Sequence[Pod]) -> tuple[NodeUsage, int]:
        return self._request_cache.usage_of((*pods,)), min([pod.spec.priority or 0 for pod in pods])

    def candidates_for(self, wanted: PodFilter) -> Iterable[tuple[Pod, Node]]:
        """Includes every pod that matches."""
        labels = wanted.anchor_labels
        if labels == (None,):
            return self.with_nodes(self._snapshot.of(Pod).values())
        return self.with_nodes([pod for label in labels if label for pod in self._labelled(label)])

    def anti_affinity_terms(self) -> Iterator[tuple[Label | None, Term, Node]]:
        """Each with the label of all the pods that it selects, if there is one."""
        nodes, is_expendable = self._snapshot.of(Node), self._settings.is_expendable
        for name, pods in (*self._snapshot.pods_by_node.items(), *self.nominated.items()):
            terms = (
                pods.derived("terms", None, _terms_of) if isinstance(pods, NodeObjects) else _terms_of(pods)
            )
            for label, term, pod in terms:
                if name in nodes and (self._with_expendable or not is_expendable(pod)):
                    yield label, term, nodes[name]

    @cached_property
    def nominated(self) -> dict[str, list[Pod]]:
        pods = defaultdict(list)
        for pod in [pod for pod in self._snapshot.unbound_pods if pod.status.nominated_node_name]:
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

    def _labelled(self, label: Label) -> Sequence[Pod]:
        key, value = label
        if key not in self._by_label and not self._has_every_key:
            pods = self._snapshot.of(Pod).values()
            self._has_every_key = len(self._by_label) >= _KEYS_INDEXED_SINGLY
            if self._has_every_key:
                self._by_label.clear()
                for pod in pods:
                    for each, own in pod.metadata.labels.items():
                        self._by_label[each][own].append(pod)
            else:
                by_value = self._by_label[key]
                for pod in pods:
                    by_value[pod.metadata.labels.get(key)].append(pod)
        return self._by_label[key].get(value, ())


def _terms_of(pods: Iterable[Pod]) -> tuple[tuple[Label | None, Term, Pod], ...]:
    terms = [(term, pod) for pod in pods if pod.spec.affinity for term in anti_affinity_terms(pod)]
    return tuple(
        (labels[0] if len(labels := term.pods.anchor_labels) == 1 else None, term, pod) for term, pod in terms
    )
