"""Nodes, and when their new state is shown. Only `status` may change: the autoscaler writes Nodes back.

Nodes and slices reach the autoscaler on separate streams. It must never hold a node that looks fit to copy or
ready for pods together with slices from before that was true. So bad news about a node goes out ahead of its
slices, and good news well behind them.
"""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec

from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.view.document import fields_of, seal

HIDE_LEAD_SECONDS = 0.25
SHOW_DELAY_SECONDS = 3.0


@dataclass(frozen=True)
class Showing:
    """Times are seconds on any steady clock. The default is a node that nobody has been told about."""

    started_from: float = math.inf
    typical_from: float = math.inf
    slices_from: float = -math.inf  # changes to the node's slices wait until then

    def state_at(self, now: float) -> NodeState:
        if now < self.started_from:
            return NodeState.STARTING
        return NodeState.ATYPICAL if now < self.typical_from else NodeState.TYPICAL

    def next_change(self, now: float) -> float | None:
        return min(
            (time for time in (self.started_from, self.typical_from) if now < time < math.inf), default=None
        )

    def follow(self, state: NodeState, now: float, *, has_slices: bool) -> "Showing":
        earliest = now + (SHOW_DELAY_SECONDS if has_slices else 0)
        hides = self.state_at(now) is NodeState.TYPICAL and state is not NodeState.TYPICAL
        return Showing(
            started_from=math.inf if state is NodeState.STARTING else min(self.started_from, earliest),
            typical_from=min(self.typical_from, earliest) if state is NodeState.TYPICAL else math.inf,
            slices_from=now + HIDE_LEAD_SECONDS if hides else self.slices_from,
        )


# A node that has been shown as it is: one from before we started, or one in no group.
UNALTERED = Showing(started_from=-math.inf, typical_from=-math.inf)


# The autoscaler copies only a node whose conditions have been steady for this long.
_STEADY = timedelta(minutes=1)
FAR_FUTURE = "2999-01-01T00:00:00Z"
STARTING_REASON = "TaintwiseNodeStarting"


def show_node(body: bytes, state: NodeState | None, message: str = "") -> bytes:
    """`state` is None for a node that is in no group. `message` says what a starting node waits for."""
    fields = fields_of(body)
    status = msgspec.json.decode(fields["status"]) if state and "status" in fields else None
    if state and status and status.get("conditions"):
        conditions = [_show_condition(condition, state, message) for condition in status["conditions"]]
        fields["status"] = {**status, "conditions": conditions}
    return seal(Node, fields)


def _show_condition(condition: Manifest, state: NodeState, message: str) -> Manifest:
    if state is NodeState.TYPICAL:
        since = condition.get("lastTransitionTime")
        return {**condition, "lastTransitionTime": _put_back(since)} if since else condition
    if condition.get("type") != "Ready":
        return condition
    if state is NodeState.ATYPICAL:
        return {**condition, "lastTransitionTime": FAR_FUTURE}
    return {**condition, "status": "False", "reason": STARTING_REASON, "message": message}


def _put_back(written: str) -> str:
    time = msgspec.convert(written, datetime)
    # Go's zero time, which some controllers write, has no minute before it.
    return written if time.year == 1 else f"{(time - _STEADY).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
