"""The answer of `taintwise plan`: which pods count, and in which order they and their gangs get room."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.selectors import NodeSelector
from taintwise_simulator.objects.storage import PersistentVolume, PersistentVolumeClaim
from taintwise_simulator.scale_up.equivalence import priority_of
from taintwise_simulator.scale_up.gang import plan_gang
from taintwise_simulator.scale_up.pending import (
    unbound_pods,
    why_ignored,
)
from taintwise_simulator.scale_up.planner import Planner, scale_ups_of, whole_cluster
from taintwise_simulator.scale_up.report import Plan, PodPlan, Verdict
from taintwise_simulator.scale_up.unapplied_daemons import place_unapplied_daemons
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.workloads.pod_groups import Gang, find_gangs
from taintwise_simulator.workloads.provisioning_request import consumed_request
from taintwise_simulator.workloads.unapplied import unapplied_pods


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


def plan(cluster: Cluster) -> Plan:
    """For every pending pod, and the pods of workloads that are not applied yet. Raises FieldError."""
    future = unapplied_pods(cluster.snapshot)
    requests = {each.workload.key for each in future.pods if isinstance(each.workload, ProvisioningRequest)}
    pods = [(pod, None) for pod in sorted(unbound_pods(cluster), key=lambda pod: pod.key)]
    sorted_out = [
        (pod, held or why_ignored(pod, cluster) or _awaited_request(pod, requests))
        for pod, held in (*pods, *((each.pod, each.held) for each in future.pods))
    ]
    counted = [pod for pod, reason in sorted_out if reason is None]
    simulation = Simulation(cluster)
    if counted:
        place_unapplied_daemons(simulation)
    result = plan_pods(simulation, counted)
    planned = iter(result.pods)
    return replace(
        result,
        pods=tuple(
            PodPlan(pod.key, Verdict.IGNORED, (why,)) if why else next(planned) for pod, why in sorted_out
        ),
        warnings=(
            *(warning.message for warning in cluster.rules.warnings),
            *future.warnings,
            *(
                f"group {group.id} is used only where no other can serve: {group.outage.message}"
                for group in cluster.groups.values()
                if group.outage and any(each.verdict is Verdict.NEEDS_NODES for each in result.pods)
            ),
            *label_warnings(cluster, counted, result),
        ),
    )


def _awaited_request(pod: Pod, open_requests: Container[str]) -> Reason | None:
    """The request's own pods are in the plan already."""
    key, owner = consumed_request(pod), pod.metadata.controller
    if key not in open_requests or (owner and owner.kind == ProvisioningRequest.__name__):
        return None
    return because(
        Code.PROVISIONING_REQUEST, subject=f"ProvisioningRequest {key}", detail="is to make room for it"
    )


def plan_pods(simulation: Simulation, pods: Sequence[Pod]) -> Plan:
    """Plans for these pods, which must be on no node, whatever their status. The answer keeps their order.

    The pods stay where the plan puts them, with the ordered and the new nodes: use `simulation.trial()` to
    take that back.
    """
    gangs = sorted(find_gangs(pods, simulation.cluster.snapshot), key=lambda gang: -_priority(gang))
    members = {pod.key for gang in gangs for pod in gang.pods}
    others = sorted((pod for pod in pods if pod.key not in members), key=lambda pod: -priority_of(pod))
    parts: list[Plan] = []
    for gang in gangs:  # Each comes before the other pods of its priority, which can use any gaps.
        ahead = bisect_left(others, -_priority(gang), key=lambda pod: -priority_of(pod))
        parts += _plan_singly(simulation, others[:ahead]), plan_gang(simulation, gang)
        del others[:ahead]
    parts.append(_plan_singly(simulation, others))
    plans = {each.pod: each for part in parts for each in part.pods}
    nodes: Counter[str] = Counter()
    for part in parts:
        nodes.update({scale_up.node_group: scale_up.nodes for scale_up in part.scale_ups})
    return Plan(
        tuple(plans[pod.key] for pod in pods), scale_ups_of(simulation.cluster, nodes, plans.values())
    )


def _priority(gang: Gang) -> int:
    return min(map(priority_of, gang.pods))


def _plan_singly(simulation: Simulation, pods: Sequence[Pod]) -> Plan:
    if not pods:
        return Plan((), ())
    planner = Planner(simulation, whole_cluster(simulation))
    planner.place(pods)
    planner.explain(pods)
    plans = tuple(planner.plans.values())
    return Plan(plans, scale_ups_of(simulation.cluster, planner.bought, plans))
