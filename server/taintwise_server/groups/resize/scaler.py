"""The one path for changing a group's size: lock, read afresh, check, record, send once, and remember."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from taintwise_server.backends.backend import (
    PLACEHOLDER_SCHEME,
    BackendGroup,
    Call,
    Instance,
    InstanceState,
    OutcomeUnknown,
    PassedOn,
)
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.common.tasks import Tasks
from taintwise_server.groups.resize.guards import NodeRef, UnmatchedNodes
from taintwise_server.groups.resize.operations import (
    Decrease,
    Deletion,
    Headroom,
    Operation,
    Order,
    Parts,
    Purpose,
    Replacement,
)
from taintwise_server.groups.resize.recorder import ResizeRecorder
from taintwise_server.groups.state.record import Outcome, Resize
from taintwise_simulator.reports.wording import some

_ATTEMPTS = 3
_log = logging.getLogger(__name__)
_MOST = 5000  # Kubernetes' limit on nodes, against a back end that gives an absurd size


class IntentStore(Protocol):
    async def save_intent(self, group_id: str) -> bool:
        """False: another replica has written first."""

    async def save_outcome(self, group_id: str) -> None: ...


@dataclass
class _Request:
    group_id: str
    operation: Operation
    original: bytes
    purpose: Purpose | None = None
    caller_waits: bool = True


class _OvertakenError(Refused):
    def __init__(self, group_id: str) -> None:
        super().__init__(Grounds.UNAVAILABLE, f"another replica is changing group {group_id}")


class Scaler:
    def __init__(
        self,
        parts: Parts,
        source: ClusterSource,
        state: IntentStore,
        recorder: ResizeRecorder,
        tasks: Tasks,
        clock: Clock,
        *,
        dry_run: bool = False,
    ) -> None:
        self.headroom: Headroom = lambda _: None
        self._parts, self._pending, self._source, self._state = parts, parts.pending, source, state
        self._tasks, self._clock, self._dry_run = tasks, clock, dry_run
        self._recorder = recorder
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._ordering: set[str] = set()

    def group(self, group_id: str) -> BackendGroup:
        return _known(group_id, self._parts.registry.groups.get(group_id))

    def fault(self, group: BackendGroup) -> str:
        """Why the group may not be changed at all, if so."""
        return group.fault or self._pending.doubt(group.id)

    def check_fresh(self) -> None:
        for fault in self._source.faults():
            if fault.stale:
                raise Refused(Grounds.UNAVAILABLE, f"our copy of the cluster is out of date: {fault.message}")

    async def increase(
        self,
        group_id: str,
        delta: int,
        request: bytes = b"",
        *,
        up_to: int = 0,
        purpose: Purpose | None = None,
    ) -> None:
        """Orders `delta` machines or none, and more toward `up_to` as far as bounds and limits allow."""
        seen = self.group(group_id)
        if delta <= 0:
            raise Refused(Grounds.INVALID_ARGUMENT, f"an increase must be positive, not {delta}")
        with self._recorder.refusals(group_id, f"order {delta}"):
            # Whoever sends this has not seen the earlier order in the target, so it is for the same pods.
            if group_id in self._ordering:
                raise Refused(
                    Grounds.UNAVAILABLE, f"an earlier order for group {group_id} is still under way"
                )
            self._ordering.add(group_id)
            order = Order(self._parts, seen, delta, up_to, self.headroom)
            await self._run(_Request(group_id, order, request, purpose))

    async def decrease_target(
        self, group_id: str, delta: int, request: bytes = b"", *, purpose: Purpose | None = None
    ) -> None:
        seen = self.group(group_id)
        if delta >= 0:
            raise Refused(Grounds.INVALID_ARGUMENT, f"a decrease must be negative, not {delta}")
        with self._recorder.refusals(group_id, f"withdraw {-delta}"):
            decrease = Decrease(self._parts, seen, -delta, self._unmatched())
            await self._run(_Request(group_id, decrease, request, purpose))

    async def delete(
        self, group_id: str, refs: Sequence[NodeRef], request: bytes = b"", *, purpose: Purpose | None = None
    ) -> None:
        """Deleting a placeholder withdraws an order. If that is refused, the real machines still go."""
        group = self.group(group_id)
        real = [ref for ref in refs if group_of_placeholder(ref.provider_id) != group_id]
        orders = {ref.provider_id for ref in refs} - {ref.provider_id for ref in real}
        refusal = None
        if orders:
            try:
                await self._withdraw(group, orders, purpose)
            except Refused as error:
                refusal = error
        if real or not orders:
            await self._parts.guard.wait_for_drains(real)
            names = [ref.name or ref.provider_id for ref in real]
            with self._recorder.refusals(group_id, f"delete {some(names)}", names):
                deletion = Deletion(self._parts, real, self._unmatched())
                await self._run(_Request(group_id, deletion, request, purpose))
        if refusal:
            raise refusal

    async def replace(self, group_id: str, ref: NodeRef, *, purpose: Purpose | None = None) -> None:
        """Deletes an idle machine, and lets the back end make another."""
        self.group(group_id)
        with self._recorder.refusals(group_id, f"replace {ref.name}", [ref.name]):
            await self._run(_Request(group_id, Replacement(self._parts, ref), b"", purpose))

    async def _withdraw(
        self, group: BackendGroup, placeholder_ids: set[str], purpose: Purpose | None
    ) -> None:
        if filled := placeholder_ids - {instance.id for instance in (*group.staying, *placeholders(group))}:
            raise Refused(Grounds.INVALID_ARGUMENT, f"{min(filled)!r} is no longer in group {group.id}")
        await self.decrease_target(group.id, -len(placeholder_ids), purpose=purpose)

    def _unmatched(self) -> UnmatchedNodes:
        return UnmatchedNodes(self._parts.registry, self._parts.backend, self._source.store)

    async def _run(self, request: _Request) -> None:
        """A caller that gives up must not leave a change half made."""
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        async def work() -> None:
            try:
                async with self._locks[request.group_id]:
                    await self._try_until_not_overtaken(request)
                done.set_result(None)
            except Exception as error:
                if request.caller_waits:
                    done.set_exception(error)
                else:
                    _log.warning("a change that its caller no longer waited for ended with: %s", error)
            finally:
                done.cancel()
                if isinstance(request.operation, Order):
                    self._ordering.discard(request.group_id)

        self._tasks.spawn(work())
        try:
            await asyncio.shield(done)
        finally:
            request.caller_waits = False

    async def _try_until_not_overtaken(self, request: _Request) -> None:
        """What the other replica has stored may be no resize at all. The checks decide."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                return await self._try(request)
            except _OvertakenError:
                if not attempts_left:
                    raise
        return None

    async def _try(self, request: _Request) -> None:
        group_id, operation = request.group_id, request.operation
        self._check_wanted(request)
        await self._parts.backend.refresh(group_id, bypass_cache=isinstance(operation, Decrease))
        known = {resize.id for resize in self._pending.of(group_id)}
        await operation.prepare(self._changeable(request))
        group = self._changeable(request)
        operation.check(group)
        if not (operation.delta or operation.instances):
            return
        size = group.target_size + operation.delta
        until = self._clock() + self._parts.backend.longest_call + self._pending.max_lag
        instances = tuple(instance.id for instance in operation.instances)
        resize = Resize(secrets.token_hex(6), group.target_size, size, until, instances=instances)

        def confirm() -> None:
            if any(other.id not in (*known, resize.id) for other in self._pending.of(group_id)):
                raise _OvertakenError(group_id)
            operation.check(self._changeable(request, without=resize.id))

        reason = request.purpose.reason if request.purpose else ""
        with self._recorder.change(group, operation, reason, dry_run=self._dry_run):
            if not self._dry_run:
                await self._record_and_send(request, resize, confirm)

    async def _record_and_send(self, request: _Request, resize: Resize, confirm: Callable[[], None]) -> None:
        group_id, outcome = request.group_id, None
        self._pending.begin(group_id, resize)
        try:
            if not await self._state.save_intent(group_id):
                raise _OvertakenError(group_id)
            if isinstance(request.operation, Decrease) and self._parts.backend.picks_victims:
                # A machine may have launched while the intent was being stored.
                await self._parts.backend.refresh(group_id, bypass_cache=True)
            confirm()
            outcome = Outcome.UNKNOWN
            await request.operation.send(group_id, Call(confirm, request.original, resize.to_size))
            outcome = Outcome.ACCEPTED
        except OutcomeUnknown:
            raise
        except Refused as refusal:
            may_have_acted = isinstance(refusal, PassedOn) and refusal.is_vague and resize.instances
            outcome = Outcome.FAILED if may_have_acted else None
            raise
        finally:
            self._pending.finish(group_id, resize, outcome)
            if not _is_cancelled():
                await self._state.save_outcome(group_id)

    def _check_wanted(self, request: _Request) -> None:
        # By now it has put a drained node back in service, or turned to another group.
        if not request.caller_waits:
            raise Refused(Grounds.UNAVAILABLE, "the caller gave up before the change was made")
        self.check_fresh()
        if request.purpose:
            request.purpose.confirm()

    def _changeable(self, request: _Request, *, without: str = "") -> BackendGroup:
        self._check_wanted(request)
        self._pending.notice_time(request.group_id)
        group = _known(request.group_id, self._pending.group(request.group_id, without=without))
        if fault := self.fault(group):
            raise Refused(Grounds.UNAVAILABLE, f"group {group.id} cannot be changed: {fault}")
        return group


def _known(group_id: str, group: BackendGroup | None) -> BackendGroup:
    if group is None:
        raise Refused(Grounds.NOT_FOUND, f"there is no node group {group_id!r}")
    return group


def _is_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def placeholders(group: BackendGroup) -> list[Instance]:
    """Instances that stand for orders which the back end lists no machine for.

    Without them the autoscaler would lower the target after its provision time, and a refusal of that ends
    its loop for every group. It deletes placeholders instead, and only logs a refusal.
    """
    slots = range(len(group.staying), group.target_size)[:_MOST]
    return [Instance(f"{PLACEHOLDER_SCHEME}{group.id}/{slot}", InstanceState.CREATING) for slot in slots]


def group_of_placeholder(provider_id: str) -> str | None:
    rest = provider_id.removeprefix(PLACEHOLDER_SCHEME)
    return None if rest == provider_id else rest.rpartition("/")[0]
