"""The answer of `taintwise repairs`."""

from enum import StrEnum

from taintwise_simulator.objects.meta import Report, Time


class RepairState(StrEnum):
    WAITING = "WAITING"
    DUE = "DUE"
    UNDER_WAY = "UNDER_WAY"
    BLOCKED = "BLOCKED"


class RepairStep(StrEnum):
    ORDER = "ORDER"
    CORDON = "CORDON"
    EVICT = "EVICT"
    DELETE = "DELETE"
    REPLACE = "REPLACE"


class Blocker(StrEnum):
    EXEMPT = "Exempt"
    TOO_MANY_UNHEALTHY = "TooManyUnhealthy"
    TAKEN_OVER = "TakenOver"
    SCALE_DOWN_DISABLED = "ScaleDownDisabled"
    HEALTH_UNKNOWN = "HealthUnknown"
    BLOCKED_BY_POD = "BlockedByPod"
    RUNNING_GANG = "RunningGang"
    NO_PLACE_TO_MOVE_PODS = "NoPlaceToMovePods"
    CANNOT_REPLACE = "CannotReplace"
    GROUP_UNAVAILABLE = "GroupUnavailable"
    BACKING_OFF = "BackingOff"
    MAX_CONCURRENT = "MaxConcurrent"


class RepairReason(Report, frozen=True):
    code: Blocker
    message: str


class NodeRepair(Report, frozen=True):
    node: str
    node_group: str
    state: RepairState
    acts: bool  # False with repair off or in a dry run
    faults: tuple[str, ...]  # one for each faulty device
    since: Time
    due: Time
    steps: tuple[RepairStep, ...] = ()  # those that remain
    pods: tuple[str, ...] = ()  # to evict
    spares: tuple[str, ...] = ()
    reasons: tuple[RepairReason, ...] = ()  # what is in the way


class RepairReport(Report, frozen=True):
    repairs: tuple[NodeRepair, ...]
    warnings: tuple[str, ...] = ()
