"""Warns where a plan rests on a label that a group's nodes do not agree on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.selectors import NodeSelector
from taintwise_simulator.objects.storage import PersistentVolume, PersistentVolumeClaim
from taintwise_simulator.planning.report import Plan, Verdict


def label_warnings(cluster: Cluster, pods: Sequence[Pod], plan: Plan) -> list[str]:
    """`plan` is for `pods`, in their order."""
    doubtful = {
        id_: keys for id_, t in cluster.templates.items() if (keys := t.uneven_labels | t.varying_labels)
    }
    if not doubtful:
        return []
    # By the group that is bought from, and under "" for pods that no group takes.
    read: dict[str, set[str]] = defaultdict(set)
    for pod, planned in zip(pods, plan.pods, strict=True):
        if planned.verdict in (Verdict.NEEDS_NODES, Verdict.CANNOT_FIT):
            read[planned.node_group].update(_label_keys(pod, cluster))
    return [
        cluster.templates[id_].label_warning(key)
        for id_, keys in sorted(doubtful.items())
        for key in sorted(keys & (read[id_] | read[""]))
    ]


def _label_keys(pod: Pod, cluster: Cluster) -> Iterator[str]:
    spec = pod.spec
    yield from spec.node_selector
    yield from (
        c.topology_key for c in spec.topology_spread_constraints if c.when_unsatisfiable != "ScheduleAnyway"
    )
    for relation in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ():
        yield from (term.topology_key for term in (relation.required if relation else ()))
    for selector in filter(None, _node_selectors(pod, cluster)):
        yield from (each.key for term in selector.node_selector_terms for each in term.match_expressions)


def _node_selectors(pod: Pod, cluster: Cluster) -> Iterator[NodeSelector | None]:
    if pod.spec.affinity and pod.spec.affinity.node_affinity:
        yield pod.spec.affinity.node_affinity.required
    for source in filter(None, (volume.persistent_volume_claim for volume in pod.spec.volumes)):
        claim = cluster.snapshot.of(PersistentVolumeClaim).get(object_key(pod.namespace, source.claim_name))
        volume = cluster.snapshot.of(PersistentVolume).get(claim.spec.volume_name) if claim else None
        if volume and volume.spec.node_affinity:
            yield volume.spec.node_affinity.required
