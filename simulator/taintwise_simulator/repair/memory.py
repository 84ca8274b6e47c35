"""What repair remembers of a group. Nodes are keyed by UID, since a cloud may reuse a name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from taintwise_simulator.objects.node import Node

_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(minutes=30), timedelta(hours=24)


class Phase(StrEnum):
    AWAITING_SPARE = "awaitingSpare"
    CORDONING = "cordoning"
    DRAINING = "draining"


class FaultClock(NamedTuple):
    since: datetime
    pools: frozenset[str] = frozenset()  # those that showed the fault


@dataclass(frozen=True)
class Repair:
    """Each step is stored here before it is taken."""

    node: str
    phase: Phase
    since: datetime  # of the phase
    orders: int = 0  # how often its spare was asked for
    size: int = 0  # the target that an order is to reach
    spares: tuple[str, ...] = ()  # the nodes that joined while it waited
    removed_at: datetime | None = None  # when its deletion was last asked for
    orders_afterwards: bool = False  # the back end cannot replace, so an order follows the deletion


@dataclass(frozen=True)
class RepairMemory:
    # For every node that we have seen, the devices whose loss would be a fault.
    devices: Mapping[str, frozenset[str]] = field(default_factory=dict)
    clocks: Mapping[str, FaultClock] = field(default_factory=dict)
    repairs: Mapping[str, Repair] = field(default_factory=dict)
    bought_at: datetime | None = None
    newcomers: frozenset[str] = frozenset()  # the nodes that joined soon after that
    failures: int = 0
    paused_until: datetime | None = None
    last_failure: str = ""

    def is_paused(self, now: datetime) -> bool:
        return self.paused_until is not None and now < self.paused_until

    def after_failure(self, why: str, now: datetime) -> "RepairMemory":
        """Only time forgets failures: a repair can succeed, and its spare then fall sick."""
        if self.is_paused(now):
            return self
        earlier = self.failures if self.paused_until and now < self.paused_until + _LONGEST_PAUSE else 0
        until = now + min(_FIRST_PAUSE * 2 ** min(earlier, 10), _LONGEST_PAUSE)
        return replace(self, failures=earlier + 1, paused_until=until, last_failure=why)


def identity(node: Node) -> str:
    """A node in a file may have no UID."""
    return node.metadata.uid or node.name
