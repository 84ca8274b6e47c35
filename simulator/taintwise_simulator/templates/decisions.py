"""Why a template has a taint, or lacks it."""

from enum import StrEnum

from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.machine import PlacedTaint


class Action(StrEnum):
    DROPPED = "DROPPED"
    KEPT = "KEPT"
    ADDED = "ADDED"


class Cause(StrEnum):
    TRANSIENT = "TRANSIENT"
    STARTUP = "STARTUP"
    STATUS = "STATUS"
    UNCONFIRMED = "UNCONFIRMED"
    EXPIRED = "EXPIRED"
    LASTING = "LASTING"
    RULE = "RULE"
    DAEMON_SET = "DAEMON_SET"


_OUTCOMES = {
    Cause.TRANSIENT: (Action.DROPPED, "a transient taint describes one machine's present state"),
    Cause.STARTUP: (Action.DROPPED, "a startup taint is lifted once the node has started"),
    Cause.STATUS: (Action.DROPPED, "a status taint is not there on a new node"),
    Cause.UNCONFIRMED: (Action.DROPPED, "only the newest node, {source}, has it"),
    Cause.EXPIRED: (Action.DROPPED, "it was never declared, and no node has shown it for a day"),
    Cause.LASTING: (Action.KEPT, "a lasting taint: neither transient, startup nor status"),
    Cause.RULE: (Action.ADDED, "DeviceTaintRule {source} names no pool, so it reaches new nodes"),
    Cause.DAEMON_SET: (Action.ADDED, "DaemonSet {source} holds this device on each node"),
}


class TaintDecision(Report, frozen=True):
    driver: str  # empty, as is `device`, for a taint of the node
    device: str
    key: str
    value: str
    effect: str
    action: Action
    cause: Cause
    source: str  # the rule, DaemonSet or node behind the cause
    reason: str

    @property
    def taint(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


def decide(placed: PlacedTaint, cause: Cause, source: str = "") -> TaintDecision:
    action, wording = _OUTCOMES[cause]
    driver, device, taint = placed
    reason = wording.format(source=source)
    return TaintDecision(driver, device, taint.key, taint.value, taint.effect, action, cause, source, reason)
