"""Whether the autoscaler's copy of a kind is current, going by its watches."""

from collections.abc import Callable

from taintwise_server.common.clock import monotonic

# The autoscaler reads its caches before it calls Refresh, so a watch must have been up for a while by then.
_CATCH_UP_SECONDS = 1.0
# A watch that ran to its timeout is renewed at once.
_RENEWAL_SECONDS = 2.0
# client-go waits up to 60 s between two attempts. After this long without one, nobody is coming.
_PATIENCE_SECONDS = 65.0


class Watchers:
    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self.watchers = 0
        self.dropped = 0  # watchers that stopped reading
        self._clock = clock
        self._left_at = self._heard_at = clock()
        self._current_from: float | None = None

    def asked(self) -> None:
        """Called for each request. One that gets 410 is followed by another wait before the client lists."""
        self._heard_at = self._clock()

    def joined(self) -> None:
        """Called once a watcher has been sent all that it lacked."""
        if not self.watchers and not self._is_renewing:
            self._current_from = self._clock() + _CATCH_UP_SECONDS
        self.watchers += 1

    def left(self, *, timed_out: bool) -> None:
        self.watchers -= 1
        if not self.watchers:
            self._left_at = self._heard_at = self._clock()
            self._current_from = self._current_from if timed_out else None

    @property
    def is_current(self) -> bool:
        watching = self.watchers > 0 or self._is_renewing
        return watching and self._current_from is not None and self._clock() >= self._current_from

    @property
    def is_awaited(self) -> bool:
        """Not current, but expected to be soon."""
        return not self.is_current and self._clock() - self._heard_at < _PATIENCE_SECONDS

    @property
    def _is_renewing(self) -> bool:
        return self._current_from is not None and self._clock() - self._left_at < _RENEWAL_SECONDS
