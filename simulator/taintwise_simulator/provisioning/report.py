"""The plan, in which our own requests are answered as the controller would answer them."""

import dataclasses
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import islice, repeat

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import because
from taintwise_simulator.provisioning.request_plans import (
    RequestPlan,
    RequestPlanner,
    Supply,
    live_requests,
    without_closed_groups,
)
from taintwise_simulator.provisioning.veto import why_left_to_request
from taintwise_simulator.scale_up.gang import SERVED
from taintwise_simulator.scale_up.pending import unbound_pods
from taintwise_simulator.scale_up.plan import plan, plan_pods
from taintwise_simulator.scale_up.planner import scale_ups_of
from taintwise_simulator.scale_up.report import Plan, PodPlan, Verdict
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.workloads.provisioning_request import buys_alone, is_ours
from taintwise_simulator.workloads.unapplied import unapplied_pods


def plan_with_requests(cluster: Cluster) -> Plan:
    """Other pending pods come first, since the scheduler knows no booking. Raises FieldError."""
    if not (cluster.settings.provisioning.enabled and any(map(buys_alone, _requests(cluster).values()))):
        return plan(cluster)
    left = {pod.key: why for pod in unbound_pods(cluster) if (why := why_left_to_request(pod, cluster))}
    rest, future = plan(_without_requests(cluster, left)), unapplied_pods(cluster.snapshot)
    rows = [*rest.pods, *(PodPlan(key, Verdict.IGNORED, (why,)) for key, why in sorted(left.items()))]
    nodes = Counter({scale_up.node_group: scale_up.nodes for scale_up in rest.scale_ups})
    if live_requests(cluster):
        open_cluster, why_closed = without_closed_groups(cluster, {})
        simulation, served = Simulation(open_cluster), {row.pod for row in rest.pods if row.verdict in SERVED}
        pending = (*unbound_pods(cluster), *(each.pod for each in future.pods))
        plan_pods(simulation, [pod for pod in pending if pod.key in served])
        for planned in RequestPlanner(simulation, why_closed).share({}):
            rows += _rows(planned, [each.pod.key for each in future.pods if each.workload is planned.request])
            nodes += planned.placement.orders
    warnings = tuple(dict.fromkeys((*rest.warnings, *future.warnings)))
    return replace(rest, pods=tuple(rows), scale_ups=scale_ups_of(cluster, nodes, rows), warnings=warnings)


def _requests(cluster: Cluster) -> Mapping[str, ProvisioningRequest]:
    return cluster.snapshot.of(ProvisioningRequest)


def _without_requests(cluster: Cluster, their_pods: Container[str]) -> Cluster:
    whole = cluster.snapshot
    objects: dict[type[KubeObject], Mapping[str, KubeObject]] = {
        **whole.objects,
        ProvisioningRequest: {key: each for key, each in _requests(cluster).items() if not is_ours(each)},
        Pod: {key: pod for key, pod in whole.of(Pod).items() if key not in their_pods},
    }
    snapshot = dataclasses.replace(whole, objects=objects).reusing(whole.built_indexes())
    return dataclasses.replace(cluster, snapshot=snapshot).reusing(cluster.rules, cluster.templates)


def _rows(planned: RequestPlan, pods: Sequence[str]) -> Iterator[PodPlan]:
    if planned.supply in (Supply.REFUSED, Supply.INVALID):
        reasons = planned.placement.refusals
        verdict = Verdict.UNKNOWN if any(reason.is_undecided for reason in reasons) else Verdict.CANNOT_FIT
        yield from (PodPlan(pod, verdict, reasons) for pod in pods)
        return
    keys = iter(pods)
    for index, wanted in enumerate(planned.request.spec.pod_sets):
        homes = _homes(planned, planned.demand.pod_sets[index].name if planned.demand else "")
        yield from (replace(next(homes), pod=pod) for pod in islice(keys, wanted.count))


def _homes(planned: RequestPlan, pod_set: str) -> Iterator[PodPlan]:
    """It goes on without end, for the pods that are bound already."""
    placement = planned.placement
    for (name, node), pods in placement.on_nodes.items():
        yield from repeat(PodPlan("", Verdict.FITS_NOW, node=node), pods if name == pod_set else 0)
    for (name, group_id), pods in placement.on_new_nodes.items():
        why = () if placement.orders[group_id] else (because(Code.UPCOMING_NODE).in_group(group_id),)
        yield from repeat(PodPlan("", Verdict.NEEDS_NODES, why, "", group_id), pods if name == pod_set else 0)
    yield from repeat(PodPlan("", Verdict.FITS_NOW))
