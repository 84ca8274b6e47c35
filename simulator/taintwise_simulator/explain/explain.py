"""Takes a pod's verdict from the plan, and then asks each group about that pod alone."""

from collections import defaultdict
from collections.abc import Sequence

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.explain.remedies import with_remedy
from taintwise_simulator.explain.report import Explanation, GroupOutlook
from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.reasons import Fit, Reason, judgement_of
from taintwise_simulator.fit.simulation import Simulation
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.overview.groups import group_by_node
from taintwise_simulator.planning.packer import Packer
from taintwise_simulator.planning.plan import plan
from taintwise_simulator.planning.report import PodPlan, Verdict
from taintwise_simulator.planning.unapplied import place_unapplied_daemons, unapplied_pods
from taintwise_simulator.planning.unserved import ask_groups

# The pod was never meant for a node that refuses it so, whereas a taint or a limit may well be lifted.
_MISMATCHES = frozenset({Code.NODE_SELECTOR, Code.NODE_AFFINITY, Code.VOLUME_AFFINITY, Code.TOO_FEW_DEVICES})
# These arise only in a plan, so no group's answer to the pod alone repeats them.
_OF_THE_PLAN = frozenset({Code.UPCOMING_NODE, Code.SCHEDULER_ABORTS})


def pods_named(cluster: Cluster, name: str, namespace: str = "") -> list[Pod]:
    """Among the pods that exist, and those that unapplied workloads stand for. Raises FieldError."""
    snapshot = cluster.snapshot
    pods = (*snapshot.of(Pod).values(), *(pod for pod, _ in unapplied_pods(snapshot)))
    return [pod for pod in pods if pod.name == name and namespace in ("", pod.namespace)]


def explain(cluster: Cluster, pod: Pod) -> Explanation:
    """Raises FieldError as `plan` does."""
    node = pod.spec.node_name
    if pod.is_finished:
        return Explanation(pod.key, False, Verdict.IGNORED, node, "", "it has finished")
    if node:
        return Explanation(pod.key, False, Verdict.FITS_NOW, node, "", f"it is bound to node {node}")
    whole = plan(cluster)
    own = next(entry for entry in whole.pods if entry.pod == pod.key)
    general = [r for r in own.reasons if not (r.node or r.node_group) or r.code in _OF_THE_PLAN]
    is_its_own_fault = own.verdict is Verdict.CANNOT_FIT and len(general) == len(own.reasons)
    groups = () if is_its_own_fault else _outlooks(cluster, pod)
    if _is_crowded_out(own, groups):
        general += [reason for reason in own.reasons if reason.code is Code.MAX_SIZE]
    summary, obstacles = _summary(own, groups), tuple(map(with_remedy, general))
    return Explanation(
        pod.key, True, own.verdict, own.node, own.node_group, summary, obstacles, groups, whole.warnings
    )


def _outlooks(cluster: Cluster, pod: Pod) -> tuple[GroupOutlook, ...]:
    simulation = Simulation(cluster)
    place_unapplied_daemons(simulation)
    on_new_node: dict[str, list[Reason]] = defaultdict(list)
    for reason in ask_groups(simulation, [pod])[0].reasons:
        on_new_node[reason.node_group].append(reason)
    outlooks = [
        _outlook(id_, Packer(simulation, nodes), pod, on_new_node[id_], simulation)
        for id_, nodes in _usable_nodes(simulation).items()
    ]
    return tuple(sorted(outlooks, key=_distance))


def _usable_nodes(simulation: Simulation) -> dict[str, list[str]]:
    groups, group_of = simulation.cluster.groups, group_by_node(simulation.cluster)
    arriving = {name for group in groups.values() for name in group.arriving}
    nodes: dict[str, list[str]] = {id_: [] for id_ in groups}
    for name in simulation.node_names():
        if name not in arriving:
            nodes.setdefault(group_of.get(name, ""), []).append(name)
    return nodes


def _outlook(
    group_id: str, packer: Packer, pod: Pod, on_new_node: Sequence[Reason], simulation: Simulation
) -> GroupOutlook:
    refusals = packer.refusals(pod)
    new_node = judgement_of(tuple(on_new_node))
    return GroupOutlook(
        node_group=group_id,
        nodes=len(packer.nodes),
        node_with_room=(refusals is None and simulation.find_node(pod, packer.nodes)) or "",
        on_nodes=tuple(map(with_remedy, refusals or ())),
        new_node=new_node.fit if group_id else None,
        on_new_node=tuple(map(with_remedy, new_node.reasons)) if group_id else (),
    )


def _distance(outlook: GroupOutlook) -> tuple[bool, bool, bool, int, int, str]:
    codes = [obstacle.reason.code for obstacle in outlook.on_new_node]
    return (
        not outlook.node_with_room,
        outlook.new_node is not Fit.FITS,
        outlook.new_node is None,
        sum(code in _MISMATCHES for code in codes),
        len(codes),
        outlook.node_group,
    )


def _is_crowded_out(own: PodPlan, groups: Sequence[GroupOutlook]) -> bool:
    fits_alone = any(group.node_with_room or group.new_node is Fit.FITS for group in groups)
    return fits_alone and own.verdict is Verdict.CANNOT_FIT


def _summary(own: PodPlan, groups: Sequence[GroupOutlook]) -> str:
    if own.verdict is Verdict.FITS_NOW:
        return f"node {own.node} has room for it now"
    if own.verdict is Verdict.NEEDS_NODES:
        is_ordered = any(reason.code is Code.UPCOMING_NODE for reason in own.reasons)
        return f"it {'waits for an ordered' if is_ordered else 'needs a new'} node of group {own.node_group}"
    if own.verdict is Verdict.IGNORED:
        return "the autoscaler adds no node for it"
    if own.verdict is Verdict.UNKNOWN:
        return "taintwise cannot tell whether it fits"
    if _is_crowded_out(own, groups):
        return "it would fit alone, but other pending pods take the room"
    return "no node has room for it, and no scale-up would help"
