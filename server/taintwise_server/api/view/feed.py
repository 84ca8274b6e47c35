"""What the view shows of one kind, and whether the autoscaler's copy of that is current.

A watcher holds only a version, and reads the current form of whatever changed after it. So nothing is queued
for anyone, and a slow reader costs no memory.
"""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, SupportsBytes

from taintwise_server.common.clock import monotonic
from taintwise_simulator.objects.kinds import KIND_OF
from taintwise_simulator.objects.meta import KubeObject

_REMEMBERED_DELETIONS = 2000
# The autoscaler reads its caches before it calls Refresh, so a watch must have been up for a while by then.
_CATCH_UP_SECONDS = 1.0
# A watch that ran to its timeout is renewed at once.
_RENEWAL_SECONDS = 2.0
# client-go waits up to 60 s between two attempts. After this long without one, no client is expected.
_GIVE_UP_SECONDS = 65.0


class Entry(NamedTuple):
    obj: KubeObject  # for selectors
    body: SupportsBytes
    version: int
    born: int  # the version at which it appeared
    deleted: bool = False


class Feed:
    def __init__(self, model: type[KubeObject], remembered_deletions: int = _REMEMBERED_DELETIONS) -> None:
        self.kind = KIND_OF[model]
        # Above any version of the real cluster or of an earlier run, so neither is taken for one of ours.
        self.version = self._oldest_resumable = time.time_ns()
        self._entries: dict[str, Entry] = {}
        self._deletions: deque[Entry] = deque()
        self._remembered_deletions = remembered_deletions
        self._changed = asyncio.Event()

    def put(self, obj: KubeObject, body: SupportsBytes) -> None:
        old = self._entries.get(obj.key)
        exists = old is not None and not old.deleted
        if not (old and exists and old.body == body):
            self._append(Entry(obj, body, self.version + 1, old.born if old and exists else self.version + 1))

    def remove(self, key: str) -> None:
        old = self._entries.get(key)
        if old and not old.deleted:
            self._deletions.append(old._replace(version=self.version + 1, deleted=True))
            self._append(self._deletions[-1])
            if len(self._deletions) > self._remembered_deletions:
                self._forget(self._deletions.popleft())

    def shown(self, key: str) -> KubeObject | None:
        entry = self._entries.get(key)
        return entry.obj if entry and not entry.deleted else None

    @property
    def is_empty(self) -> bool:
        return all(entry.deleted for entry in self._entries.values())

    def current(self) -> list[Entry]:
        return [entry for _, entry in sorted(self._entries.items()) if not entry.deleted]

    def changes_after(self, version: int) -> list[Entry] | None:
        """The oldest first. None if that version is not ours, or a deletion since then has been forgotten."""
        if not self._oldest_resumable <= version <= self.version:
            return None
        newer = itertools.takewhile(lambda entry: entry.version > version, reversed(self._entries.values()))
        return list(newer)[::-1]

    async def wait_past(self, version: int) -> None:
        if self.version <= version:
            await self._changed.wait()

    def _append(self, entry: Entry) -> None:
        self._entries.pop(entry.obj.key, None)
        self._entries[entry.obj.key] = entry
        self.version = entry.version
        self._changed.set()
        self._changed.clear()

    def _forget(self, deletion: Entry) -> None:
        if self._entries.get(deletion.obj.key) is deletion:
            del self._entries[deletion.obj.key]
            self._oldest_resumable = deletion.version


class Watchers:
    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self.watchers = 0
        self.dropped = 0  # watchers that stopped reading
        self._clock = clock
        self._left_at = self._heard_at = clock()
        self._current_from: float | None = None

    def asked(self) -> None:
        """Called for each request. One that gets 410 is followed by another wait before the client lists."""
        self._heard_at = self._clock()

    def joined(self) -> None:
        """Called once a watcher has been sent all that it lacked."""
        if not self.watchers and not self._is_renewing:
            self._current_from = self._clock() + _CATCH_UP_SECONDS
        self.watchers += 1

    def left(self, *, timed_out: bool) -> None:
        self.watchers -= 1
        if not self.watchers:
            self._left_at = self._heard_at = self._clock()
            self._current_from = self._current_from if timed_out else None

    @property
    def is_current(self) -> bool:
        watching = self.watchers > 0 or self._is_renewing
        return watching and self._current_from is not None and self._clock() >= self._current_from

    @property
    def is_awaited(self) -> bool:
        """Not current, but expected to be soon."""
        return not self.is_current and self._clock() - self._heard_at < _GIVE_UP_SECONDS

    @property
    def _is_renewing(self) -> bool:
        return self._current_from is not None and self._clock() - self._left_at < _RENEWAL_SECONDS
