"""The work queue behind every reconciling loop, after client-go's."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from taintwise_server.common.clock import share_loop
from taintwise_server.common.errors import ClusterError, Refused

Key = TypeVar("Key", bound=Hashable)
_MOST_DOUBLINGS = 30
_log = logging.getLogger(__name__)


class Backoff(NamedTuple):
    """Jittered and exponential, in seconds."""

    first: float = 0.25
    longest: float = 30.0

    def after(self, failures: int) -> float:
        grown = self.first * 2.0 ** min(failures - 1, _MOST_DOUBLINGS)
        return min(grown * random.uniform(1, 1.25), self.longest)


@dataclass(frozen=True)
class Resync(Generic[Key]):
    """Queues `due()` at this interval, for changes that no event announces."""

    seconds: float
    due: Callable[[], Iterable[Key]]


class Controller(Generic[Key]):
    """Calls `reconcile` for each queued key, and never twice at once for one key.

    A key whose `reconcile` raises is retried with backoff, and is in `faults` until it succeeds.
    Start it with `Tasks.start`, so that health reports those faults.
    """

    def __init__(
        self,
        name: str,
        reconcile: Callable[[Key], Awaitable[None]],
        *,
        resync: Resync[Key] | None = None,
        workers: int = 1,
        backoff: Backoff | None = None,
    ) -> None:
        self.name = name
        self.faults: dict[Key, str] = {}
        self._reconcile, self._resync, self._workers = reconcile, resync, workers
        self._backoff = backoff or Backoff()
        self._queue: asyncio.Queue[Key] = asyncio.Queue()
        self._dirty: set[Key] = set()
        self._processing: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: Counter[Key] = Counter()

    def enqueue(self, key: Key) -> None:
        if key not in self._dirty:
            self._dirty.add(key)
            if key not in self._processing:
                self._queue.put_nowait(key)

    def enqueue_after(self, key: Key, seconds: float) -> None:
        """Of several times for one key, the earliest counts."""
        loop = asyncio.get_running_loop()
        when = loop.time() + seconds
        if timer := self._timers.get(key):
            if timer.when() <= when:
                return
            timer.cancel()
        self._timers[key] = loop.call_at(when, self._time_is_up, key)

    def retry(self, key: Key, error: Exception) -> None:
        """Records a failure, also of work on the key that was done outside the queue."""
        expected = isinstance(error, ClusterError | Refused)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        if self.faults.get(key) != message:
            level, trace = (logging.WARNING, None) if expected else (logging.ERROR, error)
            _log.log(level, "%s: %s failed, and is retried: %s", self.name, key, message, exc_info=trace)
        self.faults[key] = message
        self._failures[key] += 1
        self.enqueue_after(key, self._backoff.after(self._failures[key]))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(self._workers):
                workers.create_task(self._work())
            while self._resync:
                await asyncio.sleep(self._resync.seconds)
                for key in self._resync.due():
                    if key not in self.faults:  # those keep to their backoff
                        self.enqueue(key)

    async def process_queued(self) -> None:
        """For the start, before `run`. Keys that come meanwhile wait, so a busy cluster cannot delay it."""
        due = self._queue.qsize()

        async def work() -> None:
            nonlocal due
            while due > 0 and not self._queue.empty():
                due -= 1
                await self._process(self._queue.get_nowait())

        await asyncio.gather(*(work() for _ in range(min(self._workers, due))))

    async def idle(self) -> None:
        """Returns once nothing is queued or in progress. Keys that wait for a later time do not count."""
        await self._queue.join()

    def _time_is_up(self, key: Key) -> None:
        del self._timers[key]
        self.enqueue(key)

    async def _work(self) -> None:
        while True:
            await self._process(await self._queue.get())

    async def _process(self, key: Key) -> None:
        self._dirty.discard(key)
        self._processing.add(key)
        failures = self._failures[key]
        try:
            await self._reconcile(key)
        except asyncio.CancelledError:
            self._dirty.add(key)  # for the next `run`
            raise
        except Exception as error:
            self.retry(key, error)
        else:
            if failures and self._failures[key] == failures:
                del self._failures[key], self.faults[key]
        finally:
            self._processing.discard(key)
            if key in self._dirty:
                self._queue.put_nowait(key)
            self._queue.task_done()
        await share_loop()
