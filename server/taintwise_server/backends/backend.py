"""The interface that every back end implements."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from taintwise_server.config.schema import GroupOptions
from taintwise_simulator.templates.machine import Machine


class InstanceState(Enum):
    CREATING = auto()
    RUNNING = auto()
    DELETING = auto()


@dataclass(frozen=True)
class InstanceError:
    code: str
    message: str
    out_of_resources: bool = False


@dataclass(frozen=True)
class Instance:
    id: str  # the providerID of its Node, once it has one
    state: InstanceState
    node_name: str = ""  # if the back end knows it
    error: InstanceError | None = None


@dataclass(frozen=True)
class BackendGroup:
    id: str
    min_size: int
    max_size: int
    target_size: int
    instances: tuple[Instance, ...] = ()
    declared: Machine | None = None
    hourly_price: float | None = None
    options: GroupOptions = GroupOptions()


class Backend(Protocol):
    """Reads give the last known state at once. Writes raise Refused.

    The caller has checked bounds and ownership, and sends one write at a time for each group. When a write
    returns, `group` shows its effect.
    """

    async def start(self, on_change: Callable[[str], None]) -> None:
        """Returns once the groups are known. Calls `on_change` with the id of each that changes later."""

    async def close(self) -> None: ...

    def group_ids(self) -> Collection[str]: ...

    def group(self, group_id: str) -> BackendGroup | None: ...

    async def increase(self, group_id: str, count: int) -> None: ...

    async def cancel(self, group_id: str, count: int) -> None:
        """Lowers the target by withdrawing orders. It never removes a machine that has a Node."""

    async def delete(self, group_id: str, instances: Sequence[Instance]) -> None:
        """Removes exactly these machines, and lowers the target by as many."""
