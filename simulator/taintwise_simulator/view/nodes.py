"""Nodes. Only `status` may change: the autoscaler writes a cached Node back when it taints it."""

from datetime import UTC, datetime, timedelta

import msgspec

from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.view.document import fields_of, seal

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
