"""When a node's new state is shown.

Nodes and slices reach the autoscaler on separate streams. It must never hold a node that looks fit to copy or
ready for pods together with slices from before that was true. So bad news about a node goes out ahead of its
slices, and good news well behind them.
"""

import math
from dataclasses import dataclass

from taintwise_simulator.templates.states import NodeState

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
