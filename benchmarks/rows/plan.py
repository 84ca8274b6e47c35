"""The Engine API's Plan, for two pending pods to a node, of 50 kinds."""

from collections import Counter

from benchmarks.figures import Measure, Sample, require
from benchmarks.generator.cluster import Generated
from benchmarks.generator.pods import pod_key
from benchmarks.generator.workloads import Workload
from benchmarks.meters import timed
from benchmarks.stage import PATIENCE, Stage
from taintwise_protos.taintwise.v1 import engine_pb2 as pb

TIME = Measure("Plan", "s", at_most=2, grows=True)


def sample(stage: Stage) -> Sample:
    stage.catch_up()
    seconds, plan = timed(lambda: stage.engine.Plan(pb.PlanRequest(), timeout=PATIENCE))
    check(stage.cluster, plan)
    return {TIME: seconds}


def check(cluster: Generated, plan: pb.PlanResponse) -> None:
    """By the generator's own account of the devices, which shares no code with the engine."""
    kinds = {pod_key(replica): replica.workload for replica in cluster.pending}
    require(sorted(pod.pod for pod in plan.pods) == sorted(kinds), "each pending pod has one verdict")
    verdicts = [(kinds[pod.pod], pod) for pod in plan.pods]
    for kind, pod in verdicts:
        require(pod.verdict in _possible(kind), f"{pod.pod} is not {pb.Verdict.Name(pod.verdict)}")
    free, millicores = _check_placed(
        cluster, [(k, pod.node) for k, pod in verdicts if pod.verdict == pb.VERDICT_FITS_NOW]
    )
    waiting = [(kind, pod.node_group) for kind, pod in verdicts if pod.verdict == pb.VERDICT_NEEDS_NODES]
    _check_bought(cluster, waiting, {scale_up.node_group: scale_up.nodes for scale_up in plan.scale_ups})
    # Pods without devices may have filled a node, whose free devices are then out of reach.
    crowded = {pod.node for kind, pod in verdicts if not kind.seats}
    roomy = [host for host in cluster.hosts if host.name not in crowded]
    for kind in {kind for kind, _ in waiting if not (kind.apart or kind.mig)}:
        able = (host for host in roomy if millicores[host.name] >= kind.total_millicores)
        has_room = any(free[host.name] >= kind.seats and kind.suits(host.group) for host in able)
        require(not has_room, f"no node is bought for {kind.name} while one has room")


def _possible(kind: Workload) -> tuple[int, ...]:
    if kind.hopeless:
        return (pb.VERDICT_CANNOT_FIT,)
    return (
        (pb.VERDICT_FITS_NOW, pb.VERDICT_NEEDS_NODES) if kind.seats or kind.spread else (pb.VERDICT_FITS_NOW,)
    )


def _check_placed(
    cluster: Generated, placed: list[tuple[Workload, str]]
) -> tuple[dict[str, int], dict[str, int]]:
    """Returns the seats and the millicores that stay free, by node."""
    hosts = {host.name: host for host in cluster.hosts}
    free = {name: host.free_seats for name, host in hosts.items()}
    millicores = {name: host.free_millicores for name, host in hosts.items()}
    for (kind, node), pods in Counter(placed).items():
        free[node] -= kind.seats * pods
        require(kind.suits(hosts[node].group) and free[node] >= 0, f"{node} has devices for {kind.name}")
        millicores[node] -= kind.total_millicores * pods
        require(millicores[node] >= 0, f"{node} has CPU for {kind.name}")
        require(pods == 1 or not kind.apart, f"the pods of {kind.name} are apart")
    return free, millicores


def _check_bought(cluster: Generated, waiting: list[tuple[Workload, str]], bought: dict[str, int]) -> None:
    for group in cluster.groups:
        served, nodes = [kind for kind, group_id in waiting if group_id == group.id], bought.get(group.id, 0)
        needed = sum(kind.seats for kind in served)
        require(all(kind.suits(group) for kind in served), f"{group.id} suits its pods")
        require(needed <= nodes * group.seats, f"{nodes} nodes of {group.id} hold {needed} devices")
        require(nodes <= 2 * needed / group.seats + 1, f"the {nodes} new nodes of {group.id} are half full")
