"""All that is stored about one group."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from taintwise_simulator.repair.memory import RepairMemory
from taintwise_simulator.templates.learning import GroupMemory


@dataclass(frozen=True)
class BrakeState:
    failures: int = 0  # new nodes in a row that never became usable
    pauses: int = 0  # in a row; each is twice as long as the last
    until: datetime | None = None
    counts_from: datetime | None = None  # machines first seen earlier do not count
    last_failure: str = ""


@dataclass(frozen=True)
class StockOut:
    since: datetime
    until: datetime
    times: int  # in a row; each lasts twice as long as the last
    message: str


class Outcome(StrEnum):
    UNKNOWN = "unknown"  # not answered, or not yet
    SEEN = "seen"  # not answered, but the size has moved that way since
    ACCEPTED = "accepted"
    FAILED = "failed"  # a deletion whose error does not rule out that machines are gone


@dataclass(frozen=True)
class Resize:
    """A write to the back end. It is recorded before it is sent."""

    id: str
    from_size: int
    to_size: int
    until: datetime  # by then, the back end's reads show whatever effect it had
    outcome: Outcome = Outcome.UNKNOWN
    instances: tuple[str, ...] = ()  # the ids of the machines that it deletes

    @property
    def delta(self) -> int:
        return self.to_size - self.from_size


@dataclass(frozen=True)
class GroupRecord:
    memory: GroupMemory
    brake: BrakeState | None = None
    resizes: tuple[Resize, ...] = ()  # oldest first
    stock_out: StockOut | None = None
    repair: RepairMemory | None = None
