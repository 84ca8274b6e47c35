"""Which groups the cloud cannot supply. Only a new order can show that this is over, so each mark expires."""

from datetime import datetime, timedelta

from taintwise_server.backends.backend import BackendGroup
from taintwise_server.events.trail import Trail
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.groups.state.record import StockOut
from taintwise_simulator.reports.history import Action

# The autoscaler's own defaults for backing off from a group.
_FIRST_BACKOFF, _LONGEST_BACKOFF = timedelta(minutes=5), timedelta(minutes=30)
_FORGOTTEN_AFTER = timedelta(hours=3)
_LONGEST_MESSAGE = 500


class StockOuts:
    def __init__(self, registry: NodeGroupRegistry, trail: Trail) -> None:
        self._registry, self._trail, self._clock = registry, trail, registry.clock
        self._latest: dict[str, StockOut] = {}
        self._failed: dict[str, set[str]] = {}  # by group, the instances that were last listed with the error
        self._overdue: dict[str, int] = {}  # by group, how many orders had outrun their time

    def of(self, group_id: str) -> StockOut | None:
        """Also one that has expired, since the next lasts longer."""
        latest = self._latest.get(group_id)
        return latest if latest and self._clock() < latest.until + _FORGOTTEN_AFTER else None

    def why_out_of_stock(self, group_id: str) -> str:
        latest = self._latest.get(group_id)
        if latest is None or latest.until <= self._clock():
            return ""
        return f"it is taken to be out of stock until {latest.until:%Y-%m-%d %H:%M:%S} UTC: {latest.message}"

    def review(self, group: BackendGroup) -> None:
        """A provider may list a failed instance until it is deleted, so each counts once."""
        errors = {i.id: i.error for i in group.staying if i.error and i.error.out_of_resources}
        known, self._failed[group.id] = self._failed.get(group.id, set()), set(errors)
        if new := errors.keys() - known:
            self.note_failure(group.id, errors[min(new)].message or errors[min(new)].code)
        # If the autoscaler's two timeouts for a machine that never joins fall in one loop, it takes the
        # scale-up for a success, does not back off, and orders from the same group again.
        before, self._overdue[group.id] = self._overdue.get(group.id, 0), self._count_overdue(group)
        if self._overdue[group.id] > before:
            self.note_failure(group.id, "an order brought no Node within maxNodeProvisionTime")

    def note_failure(self, group_id: str, message: str) -> None:
        if self.why_out_of_stock(group_id):
            return
        now, times = self._clock(), earlier.times if (earlier := self.of(group_id)) else 0
        backoff = min(_FIRST_BACKOFF * 2 ** min(times, 10), _LONGEST_BACKOFF)
        self._latest[group_id] = StockOut(now, now + backoff, times + 1, message[:_LONGEST_MESSAGE])
        self._trail.record(
            Action.OUT_OF_STOCK, group_id, f"group {group_id}: {self.why_out_of_stock(group_id)}"
        )

    def note_delivery(self, group_id: str, first_seen: datetime) -> None:
        """A machine of the same order as the failed ones says nothing of the next."""
        if (latest := self._latest.get(group_id)) and first_seen > latest.since:
            del self._latest[group_id]

    def adopt(self, group_id: str, stored: StockOut | None) -> None:
        if stored:
            self._latest[group_id] = stored
        else:
            self._latest.pop(group_id, None)

    def _count_overdue(self, group: BackendGroup) -> int:
        tracked = self._registry.tracked(group.id)
        if tracked is None or group.target_size <= sum(not m.leaving for m in tracked.members.values()):
            return 0
        allowed = group.options.max_node_provision_time or self._registry.config.max_node_provision_time
        return sum(count for at, count in tracked.memory.orders.items() if self._clock() - at >= allowed.span)
