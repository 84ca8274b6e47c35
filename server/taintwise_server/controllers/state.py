"""Carries each group's history, brake, resizes and repairs between memory and the cluster."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import monotonic
from taintwise_server.common.tasks import Tasks
from taintwise_server.groups.leadership import Leadership
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.groups.resize.brake import Brake
from taintwise_server.groups.resize.pending import PendingResizes
from taintwise_server.groups.resize.stock_outs import StockOuts
from taintwise_server.groups.state.record import BrakeState, GroupRecord
from taintwise_simulator.repair.memory import RepairMemory

if TYPE_CHECKING:
    from taintwise_server.groups.state.config_map_store import ConfigMapStore

SECONDS_BETWEEN_WRITES = 5.0
_WRITE_WAIT_SECONDS = 1  # the autoscaler is waiting
_REPAIR_WAIT_SECONDS = 10


class StateController:
    def __init__(
        self,
        registry: NodeGroupRegistry,
        brake: Brake,
        stock_outs: StockOuts,
        pending: PendingResizes,
        leadership: Leadership,
        tasks: Tasks,
    ) -> None:
        self.repairs: dict[str, RepairMemory] = {}  # by group
        self.adoptions = 0  # how often another writer's repairs have taken the place of ours
        self.on_repairs_adopted: Callable[[], None] = lambda: None
        self._registry, self._brake, self._pending = registry, brake, pending
        self._stock_outs, self._leadership, self._tasks = stock_outs, leadership, tasks
        self._config_maps: ConfigMapStore | None = None  # None: the cluster is embedded, and stores nothing
        self._writes: dict[str, tuple[float, asyncio.Task[None]]] = {}

    @property
    def unreadable(self) -> dict[str, str]:
        """By the ConfigMap's key, what is wrong with it."""
        return self._config_maps.unreadable if self._config_maps else {}

    @property
    def faults(self) -> list[str]:
        """Whatever keeps state from being read or written."""
        if self._config_maps is None:
            return []
        unsaved = [
            why for group_id, why in self._config_maps.unsaved.items() if group_id in self._registry.groups
        ]
        return [*filter(None, [self._config_maps.fault]), *self.unreadable.values(), *unsaved]

    async def open(self, source: ClusterSource, namespace: str, *, watch: bool) -> None:
        if source.api:
            # Imported here, so that commands on files do not pay for an HTTP client.
            from taintwise_server.groups.state.config_map_store import ConfigMapStore

            self._config_maps = ConfigMapStore(source.api, namespace, self._adopt)
            await self._config_maps.open(self._tasks, watch=watch)

    def review(self, group_id: str, *, may_write: bool) -> None:
        record = self._record(group_id)
        if record is None:
            return
        self._registry.remembered[group_id] = record.memory  # for a group that goes and comes back
        if self._config_maps is None:
            return
        last = self._writes.get(group_id)
        if not (may_write and self._config_maps.would_write(group_id, record)):
            self._config_maps.unsaved.pop(group_id, None)
        elif last is None or (last[1].done() and monotonic() - last[0] >= SECONDS_BETWEEN_WRITES):
            self._write(self._config_maps, group_id, asyncio.Event())

    async def save_intent(self, group_id: str) -> bool:
        """False: another replica has written first. Other trouble must not stop a group from scaling."""
        if self._config_maps is None:
            return True
        conflict, before = asyncio.Event(), self._config_maps.stored(group_id)
        await asyncio.wait(
            [self._write(self._config_maps, group_id, conflict)], timeout=2 * _WRITE_WAIT_SECONDS
        )
        if not (conflict.is_set() or self._writes[group_id][1].done()):
            self._config_maps.note_failure(group_id, "the API server is slow to answer")
        if group_id in self._config_maps.unsaved:
            # Reading may still work, and show that the other replica has an intent of its own.
            await asyncio.wait(
                [self._tasks.spawn(self._config_maps.read_again(group_id))], timeout=_WRITE_WAIT_SECONDS
            )
            # The answer that we did not get was a conflict, so another attempt can store the intent.
            stored = self._config_maps.stored(group_id)
            if stored and stored is not before and not {*self._pending.of(group_id)} <= {*stored.resizes}:
                return False
        return not conflict.is_set()

    async def save_outcome(self, group_id: str) -> None:
        """If this fails, the stored intent errs on the safe side until the next review."""
        if self._config_maps:
            await asyncio.wait(
                [self._write(self._config_maps, group_id, asyncio.Event())], timeout=_WRITE_WAIT_SECONDS
            )

    def knows(self, group_id: str) -> bool:
        """Whether we have read what is stored of the group, if anything is."""
        return self._config_maps is None or self._config_maps.knows(group_id)

    async def save_repairs(self, group_id: str) -> bool:
        """Whether they are stored. Nobody waits for a repair, so any trouble stops it."""
        if self._config_maps is None:
            return True
        wanted = self.repairs.get(group_id)
        # A new write would cancel this one, which may hold the intent of a resize.
        while (last := self._writes.get(group_id)) and not last[1].done():
            if (await asyncio.wait([last[1]], timeout=_REPAIR_WAIT_SECONDS))[1]:
                return False
        await asyncio.wait(
            [self._write(self._config_maps, group_id, asyncio.Event())], timeout=_REPAIR_WAIT_SECONDS
        )
        stored = self._config_maps.stored(group_id)
        return self.knows(group_id) and stored is not None and stored.repair == wanted

    def _write(
        self, config_maps: "ConfigMapStore", group_id: str, conflict: asyncio.Event
    ) -> asyncio.Task[None]:
        async def write() -> None:
            record = self._record(group_id)
            if record and not await config_maps.write(group_id, record):
                conflict.set()
                await config_maps.read_again(group_id)

        if last := self._writes.get(group_id):
            last[1].cancel()  # Should it land all the same, this one meets a conflict.
        writing = self._tasks.spawn(write())
        self._writes[group_id] = (monotonic(), writing)
        return writing

    def _record(self, group_id: str) -> GroupRecord | None:
        tracked = self._registry.tracked(group_id)
        if tracked is None:
            return None
        brake = self._brake.states.get(group_id)
        return GroupRecord(
            tracked.memory,
            brake if brake and brake.failures else None,
            self._pending.of(group_id),
            self._stock_outs.of(group_id),
            repair=self.repairs.get(group_id),
        )

    def _adopt(self, group_id: str, record: GroupRecord, before: GroupRecord | None) -> None:
        """The writer has been watching for at least as long as we have, so its record wins."""
        self._leadership.note_other_writer()
        self._registry.remembered[group_id] = record.memory
        if record.brake or self._brake.states.get(group_id, BrakeState()).failures:
            self._brake.states[group_id] = record.brake or BrakeState()
        self._stock_outs.adopt(group_id, record.stock_out)
        self._pending.adopt(group_id, record.resizes, before.resizes if before else ())
        if record.repair != (before and before.repair):
            self.repairs[group_id] = record.repair or RepairMemory()
            self.adoptions += 1
            self.on_repairs_adopted()
        if tracked := self._registry.tracked(group_id):
            tracked.adopt(record.memory)
            self._registry.backend_changed(group_id)
