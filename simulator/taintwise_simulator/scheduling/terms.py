"""Pod affinity terms and spread constraints, in a form that can be hashed and indexed."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from taintwise_simulator.objects.pod import Namespace, Pod, PodAffinityTerm, TopologySpreadConstraint
from taintwise_simulator.objects.selectors import LabelSelector, Requirement

Label: TypeAlias = tuple[str, str]
_NOTHING = (Requirement("", "In"),)


class PodFilter(NamedTuple):
    labels: tuple[Requirement, ...]
    namespaces: tuple[str, ...]
    namespace_labels: tuple[Requirement, ...] = _NOTHING  # selects further namespaces
    counts_terminating: bool = True

    def matches(self, pod: Pod, namespaces: Mapping[str, Namespace]) -> bool:
        metadata = pod.metadata
        if metadata.deletion_timestamp and not self.counts_terminating:
            return False
        return _all_match(self.labels, metadata.labels) and (
            metadata.namespace in self.namespaces
            or _all_match(self.namespace_labels, _labels_of(metadata.namespace, namespaces))
        )

    @property
    def anchor_labels(self) -> tuple[Label | None, ...]:
        """Each matching pod has exactly one of these, by which it can be looked up. None stands for any."""
        for requirement in self.labels:
            if requirement.operator == "In":
                return tuple([(requirement.key, value) for value in dict.fromkeys(requirement.values)])
        return (None,)


class Term(NamedTuple):
    pods: PodFilter
    topology_key: str


class Spread(NamedTuple):
    pods: PodFilter
    topology_key: str
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool
    counts_itself: bool


def affinity_terms(pod: Pod) -> tuple[Term, ...]:
    required = pod.spec.affinity and pod.spec.affinity.pod_affinity
    return tuple(_term(term, pod) for term in required.required) if required else ()


def anti_affinity_terms(pod: Pod) -> tuple[Term, ...]:
    required = pod.spec.affinity and pod.spec.affinity.pod_anti_affinity
    return tuple(_term(term, pod) for term in required.required) if required else ()


def spreads(pod: Pod) -> tuple[Spread, ...]:
    written = pod.spec.topology_spread_constraints
    return tuple(
        [_spread(spread, pod) for spread in written if spread.when_unsatisfiable != "ScheduleAnyway"]
    )


def _term(term: PodAffinityTerm, pod: Pod) -> Term:
    labels = requirements_of(term.label_selector)
    labels += _own_labels(pod, term.match_label_keys, "In") + _own_labels(
        pod, term.mismatch_label_keys, "NotIn"
    )
    namespaces = term.namespaces if term.namespaces or term.namespace_selector else (pod.namespace,)
    return Term(PodFilter(labels, namespaces, requirements_of(term.namespace_selector)), term.topology_key)


def _spread(spread: TopologySpreadConstraint, pod: Pod) -> Spread:
    labels = requirements_of(spread.label_selector) + _own_labels(pod, spread.match_label_keys, "In")
    return Spread(
        # An empty selector matches the pod itself, yet the scheduler counts no other pod for it.
        PodFilter(labels or _NOTHING, (pod.namespace,), counts_terminating=False),
        spread.topology_key,
        spread.max_skew,
        spread.min_domains or 1,
        honors_affinity=spread.node_affinity_policy != "Ignore",
        honors_taints=spread.node_taints_policy == "Honor",
        counts_itself=_all_match(labels, pod.metadata.labels),
    )


def requirements_of(selector: LabelSelector | None) -> tuple[Requirement, ...]:
    if selector is None:
        return _NOTHING
    exact = [Requirement(key, "In", (value,)) for key, value in selector.match_labels.items()]
    return (*exact, *selector.match_expressions)


def _own_labels(pod: Pod, keys: tuple[str, ...], operator: str) -> tuple[Requirement, ...]:
    labels = pod.metadata.labels
    return tuple([Requirement(key, operator, (labels[key],)) for key in keys if key in labels])


def _all_match(requirements: tuple[Requirement, ...], labels: Mapping[str, str]) -> bool:
    for requirement in requirements:  # noqa: SIM110 - a generator would cost more than the matching
        if not requirement.matches(labels):
            return False
    return True


def _labels_of(name: str, namespaces: Mapping[str, Namespace]) -> Mapping[str, str]:
    namespace = namespaces.get(name)
    return {**(namespace.metadata.labels if namespace else {}), "kubernetes.io/metadata.name": name}
