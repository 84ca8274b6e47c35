"""Recent incidents, for the probes."""

from collections.abc import Iterator

from taintwise_server.common.clock import system_clock
from taintwise_simulator.objects.meta import Report


class Incident(Report, frozen=True):
    time: str
    area: str
    subject: str
    message: str


class Journal:
    """The latest incident of each subject, which a look at the present would miss."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], Incident] = {}

    def note(self, area: str, subject: str, message: str) -> None:
        now = system_clock().isoformat(timespec="seconds")
        self._latest[area, subject] = Incident(now, area, subject, message)

    def __iter__(self) -> Iterator[Incident]:
        return iter(self._latest.values())
