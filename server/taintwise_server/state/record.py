"""All that is stored about one group."""

from dataclasses import dataclass
from datetime import datetime

from taintwise_simulator.templates.memory import GroupMemory


@dataclass(frozen=True)
class BrakeState:
    failures: int = 0  # new nodes in a row that never became usable
    pauses: int = 0  # in a row; each is twice as long as the last
    until: datetime | None = None
    counts_from: datetime | None = None  # machines first seen earlier do not count
    last_failure: str = ""


@dataclass(frozen=True)
class OpenChange:
    from_size: int
    to_size: int
    until: datetime


@dataclass(frozen=True)
class GroupRecord:
    memory: GroupMemory
    brake: BrakeState | None = None
    open_change: OpenChange | None = None
