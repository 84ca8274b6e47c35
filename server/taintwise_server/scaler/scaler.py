"""Every change of size passes through here, and is checked in full before any of it is carried out."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from taintwise_server.backends.backend import Backend, BackendGroup, Call, InstanceState
from taintwise_server.errors import Grounds, Refused
from taintwise_server.fleet.fleet import Fleet
from taintwise_server.scaler.brake import Brake
from taintwise_server.scaler.guards import DeletionGuard, NodeRef
from taintwise_server.scaler.ledger import Ledger
from taintwise_server.sources.source import ClusterSource

_log = logging.getLogger(__name__)


class _Change(NamedTuple):
    delta: int
    write: Callable[[Call], Awaitable[None]]
    verbs: tuple[str, str]  # for the log: what we would do, and what we did
    what: str
    recheck: Callable[[], object] = lambda: None


class Scaler:
    def __init__(
        self,
        fleet: Fleet,
        backend: Backend,
        source: ClusterSource,
        brake: Brake,
        ledger: Ledger,
        *,
        dry_run: bool = False,
    ) -> None:
        self._fleet, self._backend, self._source = fleet, backend, source
        self._brake, self._ledger, self._dry_run = brake, ledger, dry_run
        self._guard = DeletionGuard(fleet, source)
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._under_way: dict[str, int] = {}

    def group(self, group_id: str) -> BackendGroup:
        group = self._fleet.groups.get(group_id)
        if group is None:
            raise Refused(Grounds.NOT_FOUND, f"there is no node group {group_id!r}")
        return group

    def fault(self, group: BackendGroup) -> str:
        """Why the group may not be changed at all, if so."""
        return group.fault or ("" if group.id in self._under_way else self._ledger.doubt(group))

    async def increase(self, group_id: str, delta: int, request: bytes = b"") -> None:
        def order(group: BackendGroup) -> _Change:
            if delta <= 0:
                raise Refused(Grounds.INVALID_ARGUMENT, f"an increase must be positive, not {delta}")
            self._brake.check(group_id)
            return _Change(
                delta,
                lambda call: self._backend.increase(group_id, delta, call),
                ("order", "ordered"),
                f"{delta}, for a target of {group.target_size + delta}",
            )

        # Whoever sends this has not seen the earlier order in the target, so it is for the same pods.
        if self._under_way.get(group_id, 0) > 0:
            raise Refused(Grounds.UNAVAILABLE, f"an earlier order for group {group_id} is still under way")
        await self._change(group_id, order, request)

    async def decrease_target(self, group_id: str, delta: int, request: bytes = b"") -> None:
        def withdraw(group: BackendGroup) -> _Change:
            if delta >= 0:
                raise Refused(Grounds.INVALID_ARGUMENT, f"a decrease must be negative, not {delta}")
            size = group.target_size + delta
            _check_bounds(group, delta)
            self._check_keeps_nodes(group_id, size)
            return _Change(
                delta,
                lambda call: self._backend.cancel(group_id, -delta, call),
                ("withdraw", "withdrew"),
                f"{-delta}, for a target of {size}",
                lambda: self._check_keeps_nodes(group_id, size),
            )

        await self._change(group_id, withdraw, request)

    async def delete(self, group_id: str, refs: Sequence[NodeRef], request: bytes = b"") -> None:
        def remove(_: BackendGroup) -> _Change:
            named = dict.fromkeys(self._guard.deletable(group_id, ref) for ref in refs)
            instances = [i for i in named if i.state is not InstanceState.DELETING]
            return _Change(
                -len(instances),
                lambda call: self._backend.delete(group_id, instances, call),
                ("delete", "deleted"),
                ", ".join(i.node_name or i.id for i in instances),
                lambda: self._guard.recheck(group_id, refs),
            )

        await self._change(group_id, remove, request)

    def check_fresh(self) -> None:
        for fault in self._source.faults():
            if fault.stale:
                raise Refused(Grounds.UNAVAILABLE, f"our copy of the cluster is out of date: {fault.message}")

    async def _change(self, group_id: str, plan: Callable[[BackendGroup], _Change], request: bytes) -> None:
        self.group(group_id)
        caller_waits = True

        def check_wanted() -> None:
            # By now it has put a drained node back in service, or turned to another group.
            if not caller_waits:
                raise Refused(Grounds.UNAVAILABLE, "the caller gave up before the change was made")
            self.check_fresh()

        async def alone() -> None:
            async with self._locks[group_id]:
                check_wanted()
                group = self.group(group_id)
                if fault := self.fault(group):
                    raise Refused(Grounds.UNAVAILABLE, f"group {group_id} cannot be changed: {fault}")
                change = plan(group)

                def confirm() -> None:
                    check_wanted()
                    change.recheck()

                if change.delta:
                    await self._carry_out(group, change, Call(confirm, request))

        # A caller that gives up must not leave a change half made.
        work = asyncio.create_task(alone())
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            caller_waits = False
            work.add_done_callback(_log_unheard_refusal)
            raise

    async def _carry_out(self, group: BackendGroup, change: _Change, call: Call) -> None:
        _check_bounds(group, change.delta)
        if change.delta < 0 and group.hold:
            raise Refused(Grounds.FAILED_PRECONDITION, f"group {group.id} cannot shrink: {group.hold}")
        if self._dry_run:
            _log.info("group %s: dry run, would %s %s", group.id, change.verbs[0], change.what)
            return
        self._under_way[group.id] = change.delta
        try:
            unrecorded = self._backend.writes_are_conditional
            async with nullcontext() if unrecorded else self._ledger.entry(group, change.delta):
                await change.write(call)
        finally:
            del self._under_way[group.id]
        _log.info("group %s: %s %s", group.id, change.verbs[1], change.what)

    def _check_keeps_nodes(self, group_id: str, size: int) -> None:
        staying = [i for i in self.group(group_id).instances if i.state is not InstanceState.DELETING]
        registered = sum(self._fleet.node_of(instance) is not None for instance in staying)
        if size < registered:
            message = f"group {group_id} has {registered} nodes, and lowering its target removes none of them"
            raise Refused(Grounds.FAILED_PRECONDITION, message)


def _check_bounds(group: BackendGroup, delta: int) -> None:
    """Only the bound that the change moves toward counts, so a group outside its bounds can return."""
    size = group.target_size + delta
    if size > group.max_size if delta > 0 else size < group.min_size:
        bounds = f"{group.min_size} to {group.max_size}"
        message = f"group {group.id} would have {size} nodes, outside its bounds of {bounds}"
        raise Refused(Grounds.FAILED_PRECONDITION, message)


def _log_unheard_refusal(work: asyncio.Task[None]) -> None:
    if not work.cancelled() and (error := work.exception()):
        _log.warning("a change that its caller no longer waited for ended with: %s", error)
