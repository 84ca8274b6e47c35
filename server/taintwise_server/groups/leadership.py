"""Which replica may write. Only the leading autoscaler calls its provider, so its calls decide."""

from taintwise_server.common.clock import monotonic

# The autoscaler's own --max-inactivity: one loop of a large cluster can take minutes.
_LONGEST_LOOP_SECONDS = 600
# Several of its loops, which come every 10 s by default.
_USUAL_SILENCE_SECONDS = 60


class Leadership:
    def __init__(self) -> None:
        self._last_call: float | None = None

    @property
    def is_leader(self) -> bool:
        return self._was_called_within(_LONGEST_LOOP_SECONDS)

    def note_call(self) -> None:
        self._last_call = monotonic()

    def note_other_writer(self) -> None:
        """With our autoscaler silent, that means that the other one has taken over."""
        if not self._was_called_within(_USUAL_SILENCE_SECONDS):
            self.resign()

    def resign(self) -> None:
        self._last_call = None

    def _was_called_within(self, seconds: float) -> bool:
        return self._last_call is not None and monotonic() - self._last_call < seconds
