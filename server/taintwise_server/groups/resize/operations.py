"""The four ways to change a group: what each checks, and what it sends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, TypeAlias

from taintwise_server.backends.backend import Backend, BackendGroup, Call, Instance, InstanceState
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.groups.resize.brake import Brake
from taintwise_server.groups.resize.guards import DeletionGuard, NodeRef, UnmatchedNodes
from taintwise_server.groups.resize.pending import PendingResizes

# For a group's id: how many more nodes the cluster-wide limits allow, and which limit says so. None: any.
Headroom: TypeAlias = Callable[[str], tuple[int, str] | None]


@dataclass
class Parts:
    registry: NodeGroupRegistry
    backend: Backend
    pending: PendingResizes
    guard: DeletionGuard
    brake: Brake


@dataclass(frozen=True)
class Purpose:
    """For a change that one of our controllers makes, and not the autoscaler."""

    reason: str  # for the trail
    # Raises Refused if the change is no longer wanted. It runs whenever the guards do.
    confirm: Callable[[], None] = lambda: None


class Operation(Protocol):
    """`check` runs under the group's lock, and again just before the point of no return."""

    verbs: tuple[str, str]  # for the log: what we would do, and what we did
    delta: int
    instances: Sequence[Instance]

    async def prepare(self, group: BackendGroup) -> None:
        """Settles `delta` and `instances`, and asks whatever `check` needs to know."""

    def check(self, group: BackendGroup) -> None: ...

    async def send(self, group_id: str, call: Call) -> None: ...


class Order:
    verbs = ("order", "ordered")
    instances: Sequence[Instance] = ()

    def __init__(self, parts: Parts, seen: BackendGroup, count: int, up_to: int, headroom: Headroom) -> None:
        """`seen` is the group when the order came. The order grows toward `up_to` as far as it may."""
        self.delta = self.asked = count
        self._parts, self._up_to, self._headroom = parts, up_to, headroom
        self._size_seen = seen.target_size
        self._resizes_seen = {resize.id for resize in parts.pending.of(seen.id)}

    async def prepare(self, group: BackendGroup) -> None:
        for resize in self._parts.pending.of(group.id):
            if resize.delta > 0 and resize.id not in self._resizes_seen:
                raise Refused(Grounds.UNAVAILABLE, f"another replica has just ordered for group {group.id}")
        room, limit = self._headroom(group.id) or (group.max_size, "")
        if limit and self.asked > room:
            message = (
                f"{limit} leaves room for {max(0, room)} more nodes of group {group.id}, not {self.asked}"
            )
            raise Refused(Grounds.FAILED_PRECONDITION, message)
        self.delta = max(self.asked, min(self._up_to, room, group.max_size - group.target_size))

    def check(self, group: BackendGroup) -> None:
        # The sender has not seen those machines, so its order is for the same pods.
        if group.target_size > self._size_seen:
            raise _size_has_changed(group, self._size_seen)
        self._parts.brake.check(group.id)
        if group.target_size + self.delta > group.max_size:
            raise _out_of_bounds(group, group.target_size + self.delta)

    async def send(self, group_id: str, call: Call) -> None:
        await self._parts.backend.increase(group_id, self.delta, call)


class Decrease:
    verbs = ("withdraw", "withdrew")
    instances: Sequence[Instance] = ()

    def __init__(self, parts: Parts, seen: BackendGroup, count: int, unmatched: UnmatchedNodes) -> None:
        self.delta = -count
        self._parts, self._size_seen, self._unmatched = parts, seen.target_size, unmatched
        self._steady_from: datetime | None = None

    async def prepare(self, group: BackendGroup) -> None:
        if self._parts.pending.open(group.id):
            message = f"the back end does not show the last change of group {group.id} yet"
            raise Refused(Grounds.UNAVAILABLE, f"{message}, so a lower target could remove a machine")
        self._steady_from = self._parts.pending.steady_from(group.id)
        if self._parts.backend.picks_victims:
            await self._unmatched.ask_back_end()

    def check(self, group: BackendGroup) -> None:
        _check_may_shrink(group, group.target_size + self.delta)
        self._parts.guard.check_keeps_nodes(group, group.target_size + self.delta)
        if group.target_size != self._size_seen:
            raise _size_has_changed(group, self._size_seen)
        if self._parts.backend.picks_victims:
            self._parts.guard.check_only_orders_go(group, -self.delta, self._unmatched, self._steady_from)

    async def send(self, group_id: str, call: Call) -> None:
        await self._parts.backend.cancel(group_id, -self.delta, call)


class Deletion:
    verbs = ("delete", "deleted")

    def __init__(self, parts: Parts, refs: Sequence[NodeRef], unmatched: UnmatchedNodes) -> None:
        self.delta = 0
        self.instances: Sequence[Instance] = ()
        self._parts, self._refs, self._unmatched = parts, refs, unmatched

    async def prepare(self, group: BackendGroup) -> None:
        self.instances = self._find(group, self._refs)
        self.delta = -len(self.instances)
        if self._without_node():
            await self._unmatched.ask_back_end(lambda n: n.is_ready or self._parts.guard.undrained_pods(n))

    def check(self, group: BackendGroup) -> None:
        if not self.delta:
            return
        ids = {instance.id for instance in self.instances}
        still_there = [ref for ref in self._refs if self._parts.registry.membership.instance_of(*ref)]
        self.instances = [instance for instance in self._find(group, still_there) if instance.id in ids]
        if len(self.instances) != -self.delta and not self._parts.backend.writes_are_conditional:
            raise Refused(Grounds.UNAVAILABLE, f"the machines of group {group.id} have just changed")
        if repeated := self._parts.pending.may_be_deleted(group.id, self.instances):
            raise Refused(
                Grounds.FAILED_PRECONDITION,
                f"an earlier deletion of {repeated.node_name or repeated.id} got no clear answer and may "
                "have taken effect; a second one would lower the size twice",
            )
        for instance in self.instances:
            self._parts.guard.check_unused(instance)
        if instance_without_node := self._without_node():
            self._parts.guard.check_unmatched(group, instance_without_node, self._unmatched)
        # An order that is not shown yet may have been taken back.
        read = self._parts.backend.group(group.id) or group
        _check_may_shrink(group, min(group.target_size, read.target_size) + self.delta)

    async def send(self, group_id: str, call: Call) -> None:
        await self._parts.backend.delete(group_id, self.instances, call)

    def _find(self, group: BackendGroup, refs: Sequence[NodeRef]) -> list[Instance]:
        named = dict.fromkeys(self._parts.guard.find(group.id, ref) for ref in refs)
        return [instance for instance in named if instance.state is not InstanceState.DELETING]

    def _without_node(self) -> Instance | None:
        """One that the cloud could not supply is no machine at all."""
        real = (i for i in self.instances if not (i.error and i.error.out_of_resources))
        return next((i for i in real if self._parts.registry.node_of(i) is None), None)


class Replacement:
    """Deletes one idle machine and keeps the size. So it passes the checks of a deletion and of an order."""

    verbs = ("replace", "replaced")
    delta = 0

    def __init__(self, parts: Parts, ref: NodeRef) -> None:
        self.instances: Sequence[Instance] = ()
        self._parts, self._ref = parts, ref

    async def prepare(self, group: BackendGroup) -> None:
        if not self._parts.backend.can_replace:
            raise Refused(Grounds.FAILED_PRECONDITION, "the back end cannot replace a machine")
        found = self._parts.guard.find(group.id, self._ref)
        self.instances = () if found.state is InstanceState.DELETING else (found,)
        if self.instances and self._parts.pending.open(group.id):
            message = f"the back end does not show the last change of group {group.id} yet"
            raise Refused(Grounds.UNAVAILABLE, message)

    def check(self, group: BackendGroup) -> None:
        if not self.instances:
            return
        instance = self._parts.guard.find(group.id, self._ref)
        if instance != self.instances[0] or self._parts.pending.may_be_deleted(group.id, self.instances):
            raise Refused(Grounds.UNAVAILABLE, f"{self._ref.name} has just changed, or may be on its way out")
        if self._parts.registry.node_of(instance) is None:
            raise Refused(Grounds.FAILED_PRECONDITION, f"machine {instance.id!r} has no Node")
        self._parts.guard.check_unused(instance)
        self._parts.brake.check(group.id)
        if group.hold:
            raise Refused(
                Grounds.FAILED_PRECONDITION, f"group {group.id} cannot lose a machine: {group.hold}"
            )

    async def send(self, group_id: str, call: Call) -> None:
        await self._parts.backend.replace(group_id, self.instances[0], call)


def _check_may_shrink(group: BackendGroup, size: int) -> None:
    """Only the bound that a change moves toward counts, so a group outside its bounds can return."""
    if size < group.min_size:
        raise _out_of_bounds(group, size)
    if group.hold:
        raise Refused(Grounds.FAILED_PRECONDITION, f"group {group.id} cannot shrink: {group.hold}")


def _out_of_bounds(group: BackendGroup, size: int) -> Refused:
    bounds = f"{group.min_size} to {group.max_size}"
    message = f"group {group.id} would have {size} nodes, outside its bounds of {bounds}"
    return Refused(Grounds.FAILED_PRECONDITION, message)


def _size_has_changed(group: BackendGroup, seen: int) -> Refused:
    message = f"group {group.id} was not resized: its size has just gone from {seen} to {group.target_size}"
    return Refused(Grounds.UNAVAILABLE, message)
