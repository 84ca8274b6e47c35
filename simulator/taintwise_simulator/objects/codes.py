"""The stable codes of reasons, and their wording."""

from enum import StrEnum


class Code(StrEnum):
    # The node
    CORDONED = "CORDONED"
    NODE_TAINT = "NODE_TAINT"
    NODE_SELECTOR = "NODE_SELECTOR"
    NODE_AFFINITY = "NODE_AFFINITY"
    INSUFFICIENT_RESOURCE = "INSUFFICIENT_RESOURCE"
    HOST_PORT = "HOST_PORT"
    VOLUME_AFFINITY = "VOLUME_AFFINITY"
    NODE_FEATURE = "NODE_FEATURE"
    VOLUME_UNBOUND = "VOLUME_UNBOUND"
    VOLUME_CONFLICT = "VOLUME_CONFLICT"
    VOLUME_LIMIT = "VOLUME_LIMIT"
    CSI_DRIVER_MISSING = "CSI_DRIVER_MISSING"
    # Other pods
    POD_AFFINITY = "POD_AFFINITY"
    POD_ANTI_AFFINITY = "POD_ANTI_AFFINITY"
    EXISTING_ANTI_AFFINITY = "EXISTING_ANTI_AFFINITY"
    TOPOLOGY_SPREAD = "TOPOLOGY_SPREAD"
    TOPOLOGY_LABEL = "TOPOLOGY_LABEL"
    # What the pod refers to
    MISSING_OBJECT = "MISSING_OBJECT"
    UNUSABLE_CLAIM = "UNUSABLE_CLAIM"
    CLAIM_ALLOCATED_ELSEWHERE = "CLAIM_ALLOCATED_ELSEWHERE"
    # Devices
    TOO_FEW_DEVICES = "TOO_FEW_DEVICES"
    TOO_MANY_DEVICES = "TOO_MANY_DEVICES"
    DEVICE_TAINT = "DEVICE_TAINT"
    DEVICES_IN_USE = "DEVICES_IN_USE"
    DEVICES_HELD = "DEVICES_HELD"
    DEVICE_CAPACITY = "DEVICE_CAPACITY"
    SHARED_COUNTERS = "SHARED_COUNTERS"
    DEVICE_CONSTRAINT = "DEVICE_CONSTRAINT"
    REQUESTS_CONFLICT = "REQUESTS_CONFLICT"
    UNUSABLE_POOL = "UNUSABLE_POOL"
    SELECTOR_FAILED = "SELECTOR_FAILED"
    # Undecided
    SELECTOR_UNSUPPORTED = "SELECTOR_UNSUPPORTED"
    RULE_UNSUPPORTED = "RULE_UNSUPPORTED"
    SEARCH_BUDGET = "SEARCH_BUDGET"
    NOT_MODELLED = "NOT_MODELLED"
    NO_TEMPLATE = "NO_TEMPLATE"
    SCHEDULER_ABORTS = "SCHEDULER_ABORTS"
    OUT_OF_TIME = "OUT_OF_TIME"
    UNREADABLE = "UNREADABLE"
    KIND_UNREAD = "KIND_UNREAD"
    # Pods that do not count
    OTHER_SCHEDULER = "OTHER_SCHEDULER"
    TERMINATING = "TERMINATING"
    NOMINATED = "NOMINATED"
    GATED = "GATED"
    NOT_TRIED_YET = "NOT_TRIED_YET"
    EXPENDABLE = "EXPENDABLE"
    DAEMON_SET_POD = "DAEMON_SET_POD"
    TOO_YOUNG = "TOO_YOUNG"
    SUSPENDED = "SUSPENDED"
    # Plans
    UPCOMING_NODE = "UPCOMING_NODE"
    MAX_SIZE = "MAX_SIZE"
    NO_NODE_GROUPS = "NO_NODE_GROUPS"
    BETTER_GROUP_AWAITED = "BETTER_GROUP_AWAITED"
    # Gangs
    GANG_DOES_NOT_FIT = "GANG_DOES_NOT_FIT"
    GANG_INCOMPLETE = "GANG_INCOMPLETE"
    PROVISIONING_REQUEST = "PROVISIONING_REQUEST"
    CLUSTER_LIMIT = "CLUSTER_LIMIT"


UNDECIDED = frozenset(
    {
        *(Code.SELECTOR_UNSUPPORTED, Code.RULE_UNSUPPORTED, Code.SEARCH_BUDGET, Code.NOT_MODELLED),
        *(Code.NO_TEMPLATE, Code.SCHEDULER_ABORTS, Code.OUT_OF_TIME, Code.UNREADABLE, Code.KIND_UNREAD),
    }
)

WORDING = {
    Code.CORDONED: "the node is cordoned",
    Code.NODE_TAINT: "the node carries {taint}, which the pod does not tolerate",
    Code.NODE_SELECTOR: "the node lacks the label {subject}, which the pod selects",
    Code.NODE_AFFINITY: "the node does not match the pod's required node affinity",
    Code.INSUFFICIENT_RESOURCE: "the pod needs {needed} of {resource}, and the node has {available} free",
    Code.HOST_PORT: "host port {subject} is taken",
    Code.VOLUME_AFFINITY: "{subject} cannot be reached from the node: it requires {detail}",
    Code.NODE_FEATURE: "the node does not declare the feature {subject}, which the pod needs",
    Code.VOLUME_UNBOUND: "{subject} cannot be bound: {detail}",
    Code.VOLUME_CONFLICT: "another pod on the node mounts the disk of {subject}",
    Code.VOLUME_LIMIT: "the pod adds {needed} volumes of {subject}, and the node can attach {available}",
    Code.CSI_DRIVER_MISSING: "CSI driver {subject} has not registered on the node",
    Code.POD_AFFINITY: "no pod that the pod's affinity asks for runs in the same {subject}",
    Code.POD_ANTI_AFFINITY: "a pod that the pod's anti-affinity rules out runs in the same {subject}",
    Code.EXISTING_ANTI_AFFINITY: "the anti-affinity of a pod in the same {subject} rules the pod out",
    Code.TOPOLOGY_SPREAD: "the skew over {subject} would be {needed}, and maxSkew is {available}",
    Code.TOPOLOGY_LABEL: "the node lacks the label {subject}, which the pod uses as a topology key",
    Code.MISSING_OBJECT: "{subject} does not exist",
    Code.UNUSABLE_CLAIM: "{subject} {detail}",
    Code.CLAIM_ALLOCATED_ELSEWHERE: "claim {claim} already has devices that the node cannot reach",
    Code.TOO_FEW_DEVICES: "{count} of {total} devices match request {request}, which needs {needed}",
    Code.TOO_MANY_DEVICES: "claim {claim} needs {needed} devices, and a claim holds at most {available}",
    Code.DEVICE_TAINT: (
        "{count} of {total} devices carry {taint}{origin}, which request {request} does not tolerate"
    ),
    Code.DEVICES_IN_USE: "{count} of {total} devices are in use, and request {request} needs {needed}",
    Code.DEVICES_HELD: "{subject} holds {count} of {total} devices, and request {request} needs {needed}",
    Code.DEVICE_CAPACITY: "{count} of {total} devices cannot give request {request} its share of {resource}",
    Code.SHARED_COUNTERS: "the shared counters leave no room for the {needed} devices of request {request}",
    Code.DEVICE_CONSTRAINT: "no choice of free devices for claim {claim} satisfies {subject}",
    Code.REQUESTS_CONFLICT: "the free devices can serve each of the requests {request}, but not all at once",
    Code.UNUSABLE_POOL: "a pool of {subject} {detail}, so request {request} cannot use it",
    Code.SELECTOR_FAILED: "a selector of request {request} fails on device {subject}: {detail}",
    Code.SELECTOR_UNSUPPORTED: "taintwise cannot evaluate a selector of request {request}: {detail}",
    Code.RULE_UNSUPPORTED: "taintwise cannot tell which devices carry {taint}{origin}",
    Code.SEARCH_BUDGET: "the search for devices gave up after {count} steps",
    Code.NOT_MODELLED: "taintwise does not model {detail}",
    Code.NO_TEMPLATE: "nothing is declared or learned about the group's nodes",
    Code.SCHEDULER_ABORTS: "an error on this node can fail the scheduler's whole attempt: {detail}",
    Code.OUT_OF_TIME: "there was no time to judge it",
    Code.UNREADABLE: "the request cannot be read: {detail}",
    Code.KIND_UNREAD: "the answer depends on {subject} objects, which taintwise has not read",
    Code.OTHER_SCHEDULER: "scheduler {subject} is not among the allowedSchedulerNames",
    Code.TERMINATING: "the pod is being deleted",
    Code.NOMINATED: "the scheduler has nominated node {subject} for the pod",
    Code.GATED: "scheduling gates hold the pod back",
    Code.NOT_TRIED_YET: "scheduler {subject} has not found the pod unschedulable",
    Code.EXPENDABLE: "the pod is expendable: its priority {available} is below the cutoff {needed}",
    Code.DAEMON_SET_POD: "no node is added for the pod of a DaemonSet",
    Code.TOO_YOUNG: "no node is added for the pod until it is more than {needed} old",
    Code.SUSPENDED: "{subject} is suspended",
    Code.UPCOMING_NODE: "the pod fits a node that is already ordered, so it needs no further scale-up",
    Code.MAX_SIZE: "the pod fits a new node, but the group may not grow beyond {available}",
    Code.GANG_DOES_NOT_FIT: "{subject} needs a place for {needed} pods at once, and finds {available}",
    Code.GANG_INCOMPLETE: "{subject} waits for {needed} pods, and has {available}",
    Code.PROVISIONING_REQUEST: "{subject} {detail}",
    Code.CLUSTER_LIMIT: "the pod fits a new node, but {subject} allows no more",
    Code.NO_NODE_GROUPS: "there is no node group to grow",
    Code.BETTER_GROUP_AWAITED: "group {subject} suits the pod better, and its first node is booting",
}
