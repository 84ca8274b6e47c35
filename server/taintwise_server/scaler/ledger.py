"""Changes of size that a back end may still carry out, though we never heard that it did."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta

from taintwise_server.backends.backend import BackendGroup, OutcomeUnknown
from taintwise_server.clock import Clock
from taintwise_server.errors import Refused
from taintwise_server.state.record import OpenChange

# After this long, a change that has not shown in the target size is taken to be lost.
DOUBT = timedelta(minutes=2)


class Ledger:
    def __init__(self, clock: Clock) -> None:
        self.open: dict[str, OpenChange] = {}
        self.save: Callable[[str], Awaitable[None]] | None = None  # makes a group's entry outlast a kill
        self._clock = clock

    def doubt(self, group: BackendGroup) -> str:
        """Why the group may not be changed yet, if so. Closes an entry that its target size has settled."""
        change = self.open.get(group.id)
        if change is None:
            return ""
        shown = (group.target_size - change.to_size) * (change.to_size - change.from_size) >= 0
        if shown or self._clock() >= change.until:
            del self.open[group.id]
            return ""
        return (
            f"its change from {change.from_size} to {change.to_size} nodes has no known outcome; it is not "
            f"changed again until its target size shows that, or until {change.until:%H:%M:%S} UTC"
        )

    @asynccontextmanager
    async def entry(self, group: BackendGroup, delta: int) -> AsyncIterator[None]:
        size = group.target_size
        await self._note(group.id, OpenChange(size, size + delta, self._clock() + DOUBT))
        try:
            yield
        except OutcomeUnknown:
            self.open[group.id] = OpenChange(size, size + delta, self._clock() + DOUBT)
            raise
        except Refused:
            await self._note(group.id, None)
            raise
        await self._note(group.id, None)

    async def _note(self, group_id: str, change: OpenChange | None) -> None:
        if change:
            self.open[group_id] = change
        else:
            self.open.pop(group_id, None)
        if self.save:
            await self.save(group_id)
