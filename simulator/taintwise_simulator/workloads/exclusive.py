"""Exclusive placement, as JobSet's and LeaderWorkerSet's webhooks set it up: one group to a domain."""

from msgspec.structs import replace

from taintwise_simulator.objects.pod import Affinity, PodAffinity, PodAffinityTerm, PodTemplate
from taintwise_simulator.objects.selectors import LabelSelector, Requirement
from taintwise_simulator.workloads.pod_sets import labelled


def with_own_domain(
    template: PodTemplate, topology_key: str, label: str, group: str, *, in_every_namespace: bool = False
) -> PodTemplate:
    """Pods with the same value of `label` share a domain, and keep those with other values out of it."""

    def added(terms: PodAffinity | None, *requirements: Requirement) -> PodAffinity:
        term = PodAffinityTerm(
            topology_key,
            LabelSelector(match_expressions=requirements),
            namespace_selector=LabelSelector() if in_every_namespace else None,
        )
        return PodAffinity((*(terms.required if terms else ()), term))

    own = template.spec.affinity or Affinity()
    affinity = replace(
        own,
        pod_affinity=added(own.pod_affinity, Requirement(label, "In", (group,))),
        pod_anti_affinity=added(
            own.pod_anti_affinity, Requirement(label, "Exists"), Requirement(label, "NotIn", (group,))
        ),
    )
    return labelled(replace(template, spec=replace(template.spec, affinity=affinity)), {label: group})
