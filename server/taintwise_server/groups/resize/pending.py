"""The resizes that a back end's reads may not show yet, and the groups as they are with those counted.

Whether the reads show a resize is each replica's own finding, since each may read from another cache.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from taintwise_server.backends.backend import Backend, BackendGroup, Instance, InstanceState
from taintwise_server.cache.store import Store
from taintwise_server.common.clock import Clock
from taintwise_server.groups.state.record import Outcome, Resize
from taintwise_simulator.objects.node import Node

# A cloud may list a terminating machine as running for much longer than its reads lag.
_TERMINATION = timedelta(minutes=15)


@dataclass
class _Group:
    resizes: dict[str, Resize] = field(default_factory=dict)
    closed: set[str] = field(default_factory=set)  # those that the size shows, or whose time has run out
    last_read: BackendGroup | None = None
    size: int | None = None  # as last served
    resized_at: datetime | None = None
    next_deadline: datetime | None = None


class PendingResizes:
    def __init__(self, backend: Backend, store: Store, clock: Clock, max_lag: timedelta) -> None:
        self.on_change: Callable[[str], None] = lambda _: None
        self.max_lag = max_lag
        self._backend, self._nodes, self._clock = backend, store.of(Node), clock
        self._groups: dict[str, _Group] = {}
        self._being_sent: set[str] = set()

    def group(self, group_id: str, *, without: str = "") -> BackendGroup | None:
        """`without` is the id of a resize to leave out: the caller's own."""
        read = self._read(group_id)
        if read is None:
            return None
        state = self._state(group_id)
        size = _expected_size(read.target_size, [r for r in self.open(group_id) if r.id != without])
        if not without:
            if state.size not in (None, size):
                state.resized_at = self._clock()
            state.size = size
        if deleted := self._deletions(group_id, Outcome.ACCEPTED):
            instances = tuple(
                replace(i, state=InstanceState.DELETING) if self._concerns(deleted.get(i.id), i) else i
                for i in read.instances
            )
            missing = tuple(instance for instance in read.missing if instance.id not in deleted)
            read = replace(read, instances=instances, missing=missing)
        return replace(read, target_size=size)

    def group_ids(self) -> Collection[str]:
        return [group_id for group_id, state in self._groups.items() if state.resizes]

    def of(self, group_id: str) -> tuple[Resize, ...]:
        return tuple(self._state(group_id).resizes.values())

    def open(self, group_id: str) -> list[Resize]:
        """Those that count toward the size, since the back end does not show them yet."""
        state = self._state(group_id)
        unshown = [r for r in state.resizes.values() if r.id not in state.closed]
        if self._backend.writes_are_conditional:
            return [r for r in unshown if r.outcome is Outcome.UNKNOWN]
        return [r for r in unshown if r.outcome is not Outcome.FAILED]

    def doubt(self, group_id: str) -> str:
        """Why the group may not be changed yet, if so."""
        for resize in self.open(group_id):
            if resize.outcome is Outcome.UNKNOWN and resize.id not in self._being_sent:
                return (
                    f"its change from {resize.from_size} to {resize.to_size} nodes has no known outcome; "
                    "it is not changed again until its target size shows that, "
                    f"or until {resize.until:%H:%M:%S} UTC"
                )
        return ""

    def may_be_deleted(self, group_id: str, instances: Sequence[Instance]) -> Instance | None:
        """One of these for which a deletion has been sent, with no clear answer."""
        sent = self._deletions(group_id, Outcome.UNKNOWN, Outcome.SEEN, Outcome.FAILED)
        return next((i for i in instances if self._concerns(sent.get(i.id), i)), None)

    def steady_from(self, group_id: str) -> datetime | None:
        """When the reads will show every machine of the last change of size. None: they do."""
        resized_at = self._state(group_id).resized_at
        steady = resized_at and resized_at + self.max_lag
        return steady if steady and self._clock() < steady else None

    def begin(self, group_id: str, resize: Resize) -> None:
        self._being_sent.add(resize.id)
        self._state(group_id).resizes[resize.id] = resize
        self.on_change(group_id)

    def finish(self, group_id: str, resize: Resize, outcome: Outcome | None) -> None:
        """None: it was not sent, or the back end has denied it."""
        self._being_sent.discard(resize.id)
        state = self._state(group_id)
        if outcome:
            state.resizes[resize.id] = replace(resize, outcome=outcome, until=self._clock() + self.max_lag)
        else:
            state.resizes.pop(resize.id, None)
        state.closed.discard(resize.id)
        self.on_change(group_id)

    def adopt(self, group_id: str, stored: Sequence[Resize], stored_before: Sequence[Resize]) -> None:
        """Takes what another replica or an earlier run has stored, and keeps what only we know."""
        state, merged = self._state(group_id), {resize.id: resize for resize in stored}
        for ours in state.resizes.values():
            unsaved = ours.id in self._being_sent or ours not in stored_before
            if unsaved and (ours.id not in merged or merged[ours.id].outcome is Outcome.UNKNOWN):
                merged[ours.id] = ours
        state.resizes = merged
        state.closed &= merged.keys()
        if state.size is None:
            state.resized_at = self._clock()  # we do not know what the group listed before our start
        self.on_change(group_id)

    def notice_time(self, group_id: str) -> None:
        deadline = self._state(group_id).next_deadline
        if deadline and deadline <= self._clock():
            self.on_change(group_id)

    def _state(self, group_id: str) -> _Group:
        if group_id not in self._groups:
            self._groups[group_id] = _Group()
        return self._groups[group_id]

    def _read(self, group_id: str) -> BackendGroup | None:
        state, read = self._state(group_id), self._backend.group(group_id)
        if read and read.target_size < 0:
            staying = sum(i.state is not InstanceState.DELETING for i in read.instances)
            fault = f"the back end gives its target size as {read.target_size}"
            read = replace(read, target_size=staying, fault=fault)
        if read is None or not read.fault:
            self._settle(group_id, read.target_size if read else None)
        if read is None and state.last_read and self.open(group_id):
            return replace(state.last_read, fault="the back end no longer lists it")
        state.last_read = read
        return read

    def _settle(self, group_id: str, size: int | None) -> None:
        state, now = self._state(group_id), self._clock()
        if size is not None:
            for resize in _shown(size, self.open(group_id)):
                state.closed.add(resize.id)
                if resize.outcome is Outcome.UNKNOWN and resize.id not in self._being_sent:
                    state.resizes[resize.id] = replace(resize, outcome=Outcome.SEEN)
        deadlines = []
        for resize in list(state.resizes.values()):
            if now < resize.until or resize.id in self._being_sent:
                deadlines.append(resize.until)
            elif now < resize.until + _TERMINATION and _may_have_deleted(resize, size, state):
                state.closed.add(resize.id)
                deadlines.append(resize.until + _TERMINATION)
            else:
                del state.resizes[resize.id]
                state.closed.discard(resize.id)
        state.next_deadline = min(deadlines, default=None)

    def _deletions(self, group_id: str, *outcomes: Outcome) -> dict[str, Resize]:
        if self._backend.writes_are_conditional:
            return {}
        resizes = (r for r in self.of(group_id) if r.outcome in outcomes and r.id not in self._being_sent)
        return {instance_id: resize for resize in resizes for instance_id in resize.instances}

    def _concerns(self, deletion: Resize | None, instance: Instance) -> bool:
        """Providers reuse ids. Once the reads have caught up, only the old Node marks the old machine."""
        if deletion is None:
            return False
        node = self._nodes.get(instance.node_name)
        is_old = node is not None and (node.metadata.creation_timestamp or deletion.until) <= deletion.until
        return is_old or self._clock() < deletion.until


def _expected_size(read: int, resizes: Sequence[Resize]) -> int:
    """Where there is doubt, the higher size: that buys nothing twice."""
    if not resizes or read > max(max(r.from_size, r.to_size) for r in resizes):
        return read
    last = resizes[-1]
    return max(last.from_size, last.to_size) if last.outcome is Outcome.UNKNOWN else last.to_size


def _shown(read: int, resizes: Sequence[Resize]) -> Sequence[Resize]:
    """A size shows a resize, and all before it, only if no earlier moment could have given that size."""
    earlier: list[int] = []
    count = 0
    for index, resize in enumerate(resizes, start=1):
        earlier.append(resize.from_size)
        if read >= resize.to_size > max(earlier) or read <= resize.to_size < min(earlier):
            count = index
        earlier.append(resize.to_size)
    return resizes[:count]


def _may_have_deleted(resize: Resize, read: int | None, state: _Group) -> bool:
    """For a resize whose time has run out. A size that has not fallen shows that nothing was deleted."""
    if not resize.instances:
        return False
    if resize.outcome in (Outcome.UNKNOWN, Outcome.FAILED) and read is not None:
        ordered = sum(r.delta for r in state.resizes.values() if r.delta > 0 and r.until > resize.until)
        if read >= resize.from_size + ordered:
            return False
        state.resizes[resize.id] = replace(resize, outcome=Outcome.SEEN)
    return True
