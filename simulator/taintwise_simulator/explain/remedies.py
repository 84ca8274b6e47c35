"""What would remove each kind of obstacle."""

from msgspec.structs import asdict

from taintwise_simulator.explain.report import Obstacle
from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.reasons import Reason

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
    Code.DEVICES_IN_USE: "wait for pods to give devices back, or ask for fewer in request {request}",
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
    Code.NO_NODE_GROUPS: "declare nodeGroups in the configuration; `taintwise init` drafts them",
    Code.BETTER_GROUP_AWAITED: "wait for the first node of group {subject}",
}
_RULE_REMEDY = "tolerate {taint} in request {request}, or delete DeviceTaintRule {rule}"
_FULL_NODE_REMEDY = "wait for pods to free {resource}, or request less of it"


def with_remedy(reason: Reason) -> Obstacle:
    wording = REMEDIES[reason.code]
    if reason.code is Code.DEVICE_TAINT and reason.rule:
        wording = _RULE_REMEDY
    elif reason.code is Code.INSUFFICIENT_RESOURCE and reason.node:
        wording = _FULL_NODE_REMEDY
    return Obstacle(reason, wording.format_map(asdict(reason)))
