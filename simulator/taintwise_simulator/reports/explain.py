"""The answer of `taintwise explain`: a pod's verdict, each group's obstacles, and their remedies."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import asdict

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Fit, Reason, judgement_of
from taintwise_simulator.provisioning.report import plan_with_requests
from taintwise_simulator.reports.groups import group_by_node
from taintwise_simulator.scale_up.report import Plan, PodPlan, Verdict
from taintwise_simulator.scale_up.unapplied_daemons import place_unapplied_daemons
from taintwise_simulator.scale_up.unserved import ask_groups
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.workloads.unapplied import unapplied_pods


class Obstacle(Report, frozen=True):
    reason: Reason
    remedy: str


class GroupOutlook(Report, frozen=True):
    """What a group offers the pod if no other pending pod competes."""

    node_group: str  # empty for the nodes outside every group
    nodes: int
    node_with_room: str
    on_nodes: tuple[Obstacle, ...]
    new_node: Fit | None  # None outside every group
    on_new_node: tuple[Obstacle, ...]
    outage: str = ""  # why an order would most likely fail


class Explanation(Report, frozen=True):
    pod: str  # namespace/name
    waiting: bool
    verdict: Verdict
    node: str
    node_group: str
    summary: str
    obstacles: tuple[Obstacle, ...] = ()  # those that no single group is to blame for
    groups: tuple[GroupOutlook, ...] = ()
    warnings: tuple[str, ...] = ()


_ASK_THE_SCHEDULER = "read the scheduler's own verdict in the pod's events"
_OTHER_DEVICES = "or use a group with other devices"

REMEDIES = {
    Code.CORDONED: "uncordon the node",
    Code.NODE_TAINT: "tolerate {taint} in the pod, or remove the taint",
    Code.NODE_SELECTOR: "drop {subject} from the pod's nodeSelector, or give the nodes that label",
    Code.NODE_AFFINITY: "loosen the pod's required node affinity, or label the nodes to match it",
    Code.INSUFFICIENT_RESOURCE: "request at most {available} of {resource}, or use nodes with more",
    Code.HOST_PORT: "use another host port than {subject}, or stop the pod that has it",
    Code.VOLUME_AFFINITY: "use a group from which {subject} can be reached",
    Code.NODE_FEATURE: "use nodes that declare {subject}, or add it to the group's declaredFeatures",
    Code.VOLUME_UNBOUND: "check the claim's StorageClass and provisioner, or add a PersistentVolume",
    Code.VOLUME_CONFLICT: "stop the other pod, or mount {subject} read-only in both where its type allows",
    Code.VOLUME_LIMIT: "use fewer volumes of {subject}, or nodes that can attach more",
    Code.CSI_DRIVER_MISSING: "check that CSI driver {subject} runs on the node",
    Code.POD_AFFINITY: "start a pod that the affinity asks for, or make the affinity preferred",
    Code.POD_ANTI_AFFINITY: "add nodes in another {subject}, or make the anti-affinity preferred",
    Code.EXISTING_ANTI_AFFINITY: "add nodes in another {subject}, or loosen the other pod's anti-affinity",
    Code.TOPOLOGY_SPREAD: "add nodes in the emptiest {subject}, or raise maxSkew to {needed}",
    Code.TOPOLOGY_LABEL: "give the nodes the label {subject}, or use another topology key",
    Code.MISSING_OBJECT: "create {subject}, or correct the name",
    Code.UNUSABLE_CLAIM: "give the pod another claim than {subject}",
    Code.CLAIM_ALLOCATED_ELSEWHERE: "make room where claim {claim} has its devices, or use a new claim",
    Code.TOO_FEW_DEVICES: f"loosen the count, class or selectors of request {{request}}, {_OTHER_DEVICES}",
    Code.TOO_MANY_DEVICES: "split claim {claim} into claims of at most {available} devices",
    Code.DEVICE_TAINT: "tolerate {taint} in request {request}, or repair the devices",
    Code.DEVICES_IN_USE: "wait for other pods to free their devices, or ask for fewer in request {request}",
    Code.DEVICES_HELD: "keep {subject} off these nodes, or ask for fewer devices in request {request}",
    Code.DEVICE_CAPACITY: "ask for less {resource} in request {request}, or wait for a share to be freed",
    Code.SHARED_COUNTERS: "ask for smaller partitions in request {request}, or wait for some to be freed",
    Code.DEVICE_CONSTRAINT: f"drop {{subject}} from claim {{claim}}, {_OTHER_DEVICES}",
    Code.REQUESTS_CONFLICT: f"ask for fewer devices across the requests {{request}}, {_OTHER_DEVICES}",
    Code.UNUSABLE_POOL: "check that driver {subject} runs on the node, and read its log",
    Code.SELECTOR_FAILED: "correct the selector of request {request}; has() guards a missing attribute",
    Code.SELECTOR_UNSUPPORTED: f"simplify the selector of request {{request}}, or {_ASK_THE_SCHEDULER}",
    Code.RULE_UNSUPPORTED: f"simplify the selector of DeviceTaintRule {{rule}}, or {_ASK_THE_SCHEDULER}",
    Code.SEARCH_BUDGET: f"narrow the claim's selectors, or {_ASK_THE_SCHEDULER}",
    Code.NOT_MODELLED: _ASK_THE_SCHEDULER,
    Code.NO_TEMPLATE: "declare `node` and `resourceSlices` for group {node_group} in the configuration",
    Code.SCHEDULER_ABORTS: "correct request {request}, or keep the pod off node {node} with a nodeSelector",
    Code.OUT_OF_TIME: "ask again",
    Code.UNREADABLE: "correct the field that the message names",
    Code.KIND_UNREAD: "grant list and watch on {subject}, or add those objects to the files",
    Code.OTHER_SCHEDULER: "add {subject} to allowedSchedulerNames, or change the pod's schedulerName",
    Code.TERMINATING: "nothing: the pod will go; if it lingers, look at its finalizers",
    Code.NOMINATED: "wait for the pods that it preempts to leave node {subject}",
    Code.GATED: "have the owner of the pod's schedulingGates, such as Kueue, lift them",
    Code.NOT_TRIED_YET: "check that scheduler {subject} runs, or add it to bypassedSchedulerNames",
    Code.EXPENDABLE: "give the pod a priority of at least {needed}",
    Code.DAEMON_SET_POD: "make room on the pod's own node, or give the DaemonSet a higher priority",
    Code.TOO_YOUNG: "wait until the pod is {needed} old, or shorten newPodScaleUpDelay",
    Code.SUSPENDED: "resume {subject}",
    Code.UPCOMING_NODE: "wait for the node; `taintwise doctor` finds nodes that are stuck starting",
    Code.MAX_SIZE: "raise the maxSize of group {node_group} above {available}",
    Code.GANG_DOES_NOT_FIT: "make room for all {needed} pods, or lower the size of {subject} to {available}",
    Code.GANG_INCOMPLETE: "create the other pods of {subject}, or lower its size to {available}",
    Code.PROVISIONING_REQUEST: "read the class and the conditions of {subject}",
    Code.CLUSTER_LIMIT: "raise {subject}, here and in the autoscaler's flags",
    Code.NO_NODE_GROUPS: "declare nodeGroups in the configuration; `taintwise init` drafts them",
    Code.BETTER_GROUP_AWAITED: "wait for the first node of group {subject}",
}
_RULE_REMEDY = "tolerate {taint} in request {request}, or delete DeviceTaintRule {rule}"
_KUEUE_REMEDY = "read why its Workload is not admitted, and the quota behind LocalQueue {detail}"
_FULL_NODE_REMEDY = "wait for pods to free {resource}, or request less of it"


def with_remedy(reason: Reason) -> Obstacle:
    wording = REMEDIES[reason.code]
    if reason.code is Code.DEVICE_TAINT and reason.rule:
        wording = _RULE_REMEDY
    elif reason.code is Code.INSUFFICIENT_RESOURCE and reason.node:
        wording = _FULL_NODE_REMEDY
    elif reason.code is Code.SUSPENDED and reason.detail:
        wording = _KUEUE_REMEDY
    return Obstacle(reason, wording.format_map(asdict(reason)))


# The pod was never meant for a node that refuses it so, whereas a taint or a limit may well be lifted.
_MISMATCHES = frozenset({Code.NODE_SELECTOR, Code.NODE_AFFINITY, Code.VOLUME_AFFINITY, Code.TOO_FEW_DEVICES})
# These arise only in a plan, so no group's answer to the pod alone repeats them.
_OF_THE_PLAN = frozenset({Code.UPCOMING_NODE, Code.SCHEDULER_ABORTS})


def pods_named(cluster: Cluster, name: str, namespace: str = "") -> list[Pod]:
    """Among the pods that exist, and those that unapplied workloads stand for. Raises FieldError."""
    snapshot = cluster.snapshot
    pods = (*snapshot.of(Pod).values(), *(each.pod for each in unapplied_pods(snapshot).pods))
    return [pod for pod in pods if pod.name == name and namespace in ("", pod.namespace)]


def explain(cluster: Cluster, pod: Pod, whole: Plan | None = None) -> Explanation:
    """`whole` is the cluster's plan, if it is at hand. Raises FieldError as `plan` does."""
    node = pod.spec.node_name
    if pod.is_finished:
        return Explanation(pod.key, False, Verdict.IGNORED, node, "", "it has finished")
    if node:
        return Explanation(pod.key, False, Verdict.FITS_NOW, node, "", f"it is bound to node {node}")
    whole = whole or plan_with_requests(cluster)
    own = next(entry for entry in whole.pods if entry.pod == pod.key)
    general = [r for r in own.reasons if not (r.node or r.node_group) or r.code in _OF_THE_PLAN]
    is_its_own_fault = own.verdict is Verdict.CANNOT_FIT and len(general) == len(own.reasons)
    groups = () if is_its_own_fault else _outlooks(cluster, pod)
    if _is_crowded_out(own, groups):
        general += [reason for reason in own.reasons if reason.code in (Code.MAX_SIZE, Code.CLUSTER_LIMIT)]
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
    new_node, group = judgement_of(tuple(on_new_node)), simulation.cluster.groups.get(group_id)
    return GroupOutlook(
        node_group=group_id,
        nodes=len(packer.nodes),
        node_with_room=(refusals is None and simulation.find_node(pod, packer.nodes)) or "",
        on_nodes=tuple(map(with_remedy, refusals or ())),
        new_node=new_node.fit if group_id else None,
        on_new_node=tuple(map(with_remedy, new_node.reasons)) if group_id else (),
        outage=group.outage.message if group and group.outage else "",
    )


def _distance(outlook: GroupOutlook) -> tuple[bool, bool, bool, bool, int, int, str]:
    codes = [obstacle.reason.code for obstacle in outlook.on_new_node]
    return (
        not outlook.node_with_room,
        outlook.new_node is not Fit.FITS,
        outlook.new_node is None,
        bool(outlook.outage),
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
    if own.verdict is Verdict.NEEDS_NODES and own.node:
        return f"node {own.node} can take it once other pods run on a new node of group {own.node_group}"
    if own.verdict is Verdict.NEEDS_NODES:
        is_ordered = any(reason.code is Code.UPCOMING_NODE for reason in own.reasons)
        return f"it {'waits for an ordered' if is_ordered else 'needs a new'} node of group {own.node_group}"
    if own.verdict is Verdict.IGNORED:
        return "the autoscaler adds no node for it"
    if own.verdict is Verdict.UNKNOWN:
        return "taintwise cannot tell whether it fits"
    if own.reasons and own.reasons[0].code is Code.GANG_DOES_NOT_FIT:
        return "its gang does not fit whole, so no node is added for it"
    if _is_crowded_out(own, groups):
        return "it would fit alone, but other pending pods take the room"
    return "no node has room for it, and no scale-up would help"
