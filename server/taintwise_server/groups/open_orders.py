"""When a group's machines were ordered, for those that have no Node yet."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta


class Orders:
    def __init__(self, placed: Mapping[datetime, int]) -> None:
        self.placed = Counter(placed)
        self._target: int | None = None

    def follow_target(self, target: int, now: datetime) -> None:
        """An order that replaces a withdrawn one is new, though their number stays the same."""
        if self._target is not None and target > self._target:
            self.placed[now] += target - self._target
        self._target = target

    def reconcile(self, open_count: int, joined: int, provision_time: timedelta, now: datetime) -> None:
        """`joined` Nodes have appeared since the last call, and `open_count` orders remain."""
        excess = self.placed.total() - max(open_count, 0)
        if excess < 0:
            self.placed[now] -= excess
        # A new Node most likely answers an order that was still awaited. What is withdrawn is what is oldest.
        awaited = [at for at in sorted(self.placed) if now - at < provision_time]
        excess -= self._drop(awaited, min(excess, joined))
        self._drop(sorted(self.placed), excess)

    def expired(self, provision_time: timedelta, now: datetime) -> int:
        return sum(count for at, count in self.placed.items() if now - at >= provision_time)

    def _drop(self, times: Iterable[datetime], most: int) -> int:
        dropped = 0
        for at in times:
            count = min(self.placed[at], max(most - dropped, 0))
            self.placed[at] -= count
            dropped += count
        self.placed = +self.placed
        return dropped
