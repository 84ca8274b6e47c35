"""Changes replica counts.

Each count is written as an absolute number, on condition that the group is as we last read it. So of a
write that is still under way and its repetition, at most one takes effect.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

from taintwise_server.backends.backend import Call, OutcomeUnknown
from taintwise_server.backends.cluster_api import delete_marks
from taintwise_server.backends.cluster_api.cache import ManagementCache
from taintwise_server.backends.cluster_api.delete_marks import OUR_MARK, DeleteMarks
from taintwise_server.backends.cluster_api.objects import Machine, Scalable
from taintwise_server.common.errors import ClusterError, Grounds, Refused
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.resources import Resource
from taintwise_server.kube.transport import NotSentError
from taintwise_simulator.objects.codec import from_manifest
from taintwise_simulator.objects.field_errors import FieldError

_ATTEMPTS = 5  # controllers write the status of a group all the time
_WAIT_SECONDS, _POLL_SECONDS = 3, 0.01


class _Plan(NamedTuple):
    # With those of earlier deletions: Cluster API may take any marked Machine for an earlier decrement.
    going: set[str]
    by: int


@dataclass
class Resizer:
    """Serves one call. `_note` hears each count that we read or write, with its resourceVersion."""

    _api: ApiClient
    _cache: ManagementCache
    _api_group: str
    _group_id: str
    _call: Call
    _note: Callable[[int, str], None]
    _marked: list[Machine] = field(default_factory=list)

    async def grow(self, size: int, count: int) -> None:
        """`size` is the target that the caller has seen."""
        # A higher count would keep a Machine that has been drained and given up.
        if not await _wait_for(lambda: not (state := self._delete_marks(size)).leaving & state.ours):
            raise self._refusal(Grounds.UNAVAILABLE, "Cluster API has not begun an earlier deletion yet")

        async def prepare(group: Scalable) -> int:
            self._check_size(group, size)
            return size + count

        await self._resize(prepare)

    async def shrink(self, size: int, victims: list[Machine], uncreated: int = 0) -> None:
        """Removes `victims`, and cancels as many Machines as `uncreated` that do not exist yet."""
        plan: _Plan | None = None

        async def prepare(group: Scalable) -> int:
            nonlocal plan
            plan = plan or await self._mark_all(group, size, victims, uncreated)
            if plan.by:
                self._check_size(group, size)
                self._check_unchanged(victims)
                self._check_no(self._rollout(group) or self._delete_marks(size).changed_since_marking(*plan))
            return group.replicas - plan.by

        try:
            await self._resize(prepare)
        except OutcomeUnknown:
            raise  # The marks stay, or a count that lands late would remove some other Machine.
        except Refused:
            await self._take_back_marks(size)
            raise

    async def replace(self, size: int, victim: Machine) -> None:
        """Deletes the Machine. Its MachineSet then makes another."""
        path = _served(self._cache.machines.resource).path(victim.key)
        try:
            group = await self._read()
            machine = from_manifest(Machine, await self._api.request("GET", path))
        except (ClusterError, FieldError) as error:
            raise self._refusal(Grounds.UNAVAILABLE, str(error)) from None
        if _identity(machine) != _identity(victim):
            raise self._refusal(Grounds.UNAVAILABLE, f"Machine {victim.key} has just changed")
        if machine.is_deleting:
            return
        self._check_size(group, size)
        self._check_no(self._rollout(group))
        # Cluster API would take this Machine for the one that is too many, and make no other.
        if self._delete_marks(size).surplus > 0:
            raise self._refusal(Grounds.UNAVAILABLE, "it is being scaled down")
        self._call.confirm()
        conditions = {"uid": machine.metadata.uid, "resourceVersion": machine.metadata.resource_version}
        try:
            await self._api.request("DELETE", path, {"preconditions": conditions})
        except ClusterError as error:
            if _had_no_effect(error):
                raise self._refusal(Grounds.UNAVAILABLE, str(error)) from None
            raise OutcomeUnknown(f"Machine {victim.key} may or may not have been deleted: {error}") from None
        await _wait_for(lambda: victim.key not in self._delete_marks(size).staying)

    async def _resize(self, prepare: Callable[[Scalable], Awaitable[int]]) -> None:
        try:
            for _ in range(_ATTEMPTS):
                group = await self._read()
                wanted = await prepare(group)
                if wanted == group.replicas or await self._write_count(group, wanted):
                    return
        except (ClusterError, FieldError) as error:
            raise self._refusal(Grounds.UNAVAILABLE, str(error)) from None
        raise self._refusal(Grounds.UNAVAILABLE, "its updates keep conflicting")

    async def _read(self) -> Scalable:
        group = from_manifest(Scalable, await self._api.request("GET", self._path()))
        self._note(group.replicas, group.metadata.resource_version)
        return group

    async def _write_count(self, group: Scalable, wanted: int) -> bool:
        """False: the group has changed since it was read, and nothing was written."""
        self._call.confirm()
        version = group.metadata.resource_version
        patch = {"metadata": {"resourceVersion": version}, "spec": {"replicas": wanted}}
        try:
            scale = await self._api.request("PATCH", f"{self._path()}/scale", patch)
        except ClusterError as error:
            if error.status == HTTPStatus.CONFLICT:
                return False
            if _had_no_effect(error):
                raise
            with suppress(ClusterError, FieldError):
                if (await self._read()).replicas == wanted:
                    return True
            raise OutcomeUnknown(
                f"group {self._group_id} may or may not have been resized: {error}"
            ) from None
        self._note(wanted, scale["metadata"]["resourceVersion"])
        return True

    def _check_size(self, group: Scalable, size: int) -> None:
        if group.replicas != size:
            raise self._refusal(
                Grounds.UNAVAILABLE, f"its size has just gone from {size} to {group.replicas}"
            )

    def _check_unchanged(self, victims: list[Machine]) -> None:
        """One that had no Node may have got one."""
        for seen in victims:
            now = self._cache.machines.objects.get(seen.key)
            if now and _identity(now) != _identity(seen):
                raise self._refusal(Grounds.UNAVAILABLE, f"Machine {seen.key} has just changed")

    def _check_no(self, obstacle: str) -> None:
        if obstacle:
            raise self._refusal(Grounds.FAILED_PRECONDITION, obstacle)

    def _rollout(self, group: Scalable) -> str:
        return delete_marks.rollout(self._cache, self._group_id, group)

    async def _mark_all(self, group: Scalable, size: int, victims: list[Machine], uncreated: int) -> _Plan:
        state = self._delete_marks(group.replicas)
        victims = [m for m in victims if m.key in state.staying and m.key not in state.leaving]
        names = {machine.key for machine in victims}
        plan = _Plan(names | state.leaving, len(victims) + uncreated)
        if not plan.by:
            return plan
        self._check_size(group, size)
        self._check_no(self._rollout(group) or state.obstacle(names, plan.by))
        for machine in victims:
            await self._mark(machine)
        # Only now: should an earlier, unanswered write land meanwhile, it must find a marked Machine.
        for name in state.left_over - names:
            self._marked.clear()  # For the same reason, the new marks must stay from here on.
            await self._write_mark(state.staying[name], None)
        await self._await_marks(plan.going, size)
        return plan

    async def _mark(self, seen: Machine) -> None:
        """`seen` is the Machine as it was when its deletion was judged safe."""
        for _ in range(_ATTEMPTS):
            path = _served(self._cache.machines.resource).path(seen.key)
            machine = from_manifest(Machine, await self._api.request("GET", path))
            if machine.is_deleting or _identity(machine) != _identity(seen):
                raise self._refusal(Grounds.UNAVAILABLE, f"Machine {seen.key} has just changed")
            if delete_marks.mark_key(self._api_group) in machine.metadata.annotations:
                return None
            try:
                self._marked.append(machine)
                return await self._write_mark(machine, OUR_MARK, machine.metadata.resource_version)
            except ClusterError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
        raise self._refusal(Grounds.UNAVAILABLE, f"updates keep conflicting on Machine {seen.key}")

    async def _write_mark(self, machine: Machine, mark: str | None, version: str = "") -> None:
        condition = {"resourceVersion": version} if version else {}
        patch = {"metadata": {**condition, "annotations": {delete_marks.mark_key(self._api_group): mark}}}
        try:
            await self._api.request("PATCH", _served(self._cache.machines.resource).path(machine.key), patch)
        except ClusterError as error:
            if _had_no_effect(error):
                raise
            # Should it land during the next deletion, that would remove the wrong Machine.
            raise OutcomeUnknown(
                f"the delete-machine annotation of Machine {machine.key} may or may not have changed: {error}"
            ) from None

    async def _await_marks(self, names: set[str], size: int) -> None:
        """Cluster API chooses from its own watch of Machines. Ours is the best sign that it has the marks."""

        def shown() -> bool:
            state = self._delete_marks(size)
            return state.marked == names & state.staying.keys()

        if not await _wait_for(shown):
            raise self._refusal(
                Grounds.UNAVAILABLE,
                "the watch of its Machines does not show the delete-machine annotations yet",
            )

    async def _take_back_marks(self, size: int) -> None:
        """A mark that stays is harmless to us: the next deletion knows it for a leftover."""
        with suppress(ClusterError, FieldError):
            if self._marked and (await self._read()).replicas >= size:
                for machine in self._marked:
                    await self._write_mark(machine, None)

    def _delete_marks(self, replicas: int) -> DeleteMarks:
        return DeleteMarks(self._cache.machines_of(self._group_id), replicas, self._api_group)

    def _path(self) -> str:
        resource = _served(self._cache.collection_of(self._group_id).resource)
        return resource.path(self._group_id.partition("/")[2])

    def _refusal(self, grounds: Grounds, why: str) -> Refused:
        return Refused(grounds, f"group {self._group_id} was not resized: {why}")


def _had_no_effect(error: ClusterError) -> bool:
    return isinstance(error, NotSentError) or (error.status or 500) < 500


def _served(resource: Resource | None) -> Resource:
    if resource is None:
        raise NotSentError("the cluster no longer serves Cluster API")
    return resource


def _identity(machine: Machine) -> tuple[object, ...]:
    metadata = machine.metadata
    return metadata.uid, metadata.owner_references, machine.spec.provider_id, machine.status.node_ref.name


async def _wait_for(check: Callable[[], bool]) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_SECONDS):
            while not check():
                await asyncio.sleep(_POLL_SECONDS)
    return check()
