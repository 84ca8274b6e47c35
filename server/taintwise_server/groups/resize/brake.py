"""The spending brake: refuses a group's orders after several new nodes in a row never became usable."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from taintwise_server.common.clock import Clock
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.config.schema import BrakeConfig
from taintwise_server.events.trail import Trail
from taintwise_server.groups.state.record import BrakeState
from taintwise_simulator.reports.history import Action

_MOST_DOUBLINGS = 40
_log = logging.getLogger(__name__)


class Brake:
    def __init__(self, config: BrakeConfig, trail: Trail, clock: Clock) -> None:
        self.config = config
        self.states: dict[str, BrakeState] = {}
        self.engagements: Counter[str] = Counter()  # by group, since this process began
        # The autoscaler may order again within milliseconds of a node's failure.
        self.catch_up: Callable[[str], None] = lambda _: None
        self._trail, self._clock = trail, clock

    def engaged_until(self, group_id: str) -> datetime | None:
        until = self.states.get(group_id, BrakeState()).until
        return until if self.config.failures and until and self._clock() < until else None

    def why_engaged(self, group_id: str) -> str:
        return _describe(group_id, self.states[group_id]) if self.engaged_until(group_id) else ""

    def check(self, group_id: str) -> None:
        self.catch_up(group_id)
        if why := self.why_engaged(group_id):
            raise Refused(Grounds.FAILED_PRECONDITION, why)

    def note_failure(self, group_id: str, first_seen: datetime, why: str) -> None:
        """A node that was already on its way at the last success, or the last pause, is no news."""
        state, now = self.states.get(group_id, BrakeState()), self._clock()
        if not self.config.failures or (state.counts_from and first_seen <= state.counts_from):
            return
        _log.warning("group %s: %s", group_id, why)
        state = replace(state, failures=state.failures + 1, last_failure=why)
        if state.failures >= self.config.failures and not self.engaged_until(group_id):
            grown = self.config.pause.seconds * 2 ** min(state.pauses, _MOST_DOUBLINGS)
            until = now + timedelta(seconds=min(grown, self.config.max_pause.seconds))
            state = replace(state, pauses=state.pauses + 1, until=until, counts_from=now)
            self.engagements[group_id] += 1
            self._trail.record(Action.PAUSE, group_id, _describe(group_id, state))
        self.states[group_id] = state

    def release(self, group_id: str, why: str) -> None:
        if self.engaged_until(group_id):
            _log.info("group %s: the spending brake is released, as %s", group_id, why)
        self.states[group_id] = BrakeState(counts_from=self._clock())


def _describe(group_id: str, state: BrakeState) -> str:
    return (
        f"the spending brake refuses orders for group {group_id} until {state.until:%Y-%m-%d %H:%M:%S} UTC: "
        f"{state.failures} new nodes in a row never became usable. The last failure: {state.last_failure}"
    )
