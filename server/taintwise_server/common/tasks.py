"""Background work that ends with its owner, and is started again if it crashes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from itertools import islice
from typing import Any, NamedTuple

from taintwise_server.common.controller import Backoff, Controller

# A loop that has run this long since its last crash has recovered.
_RECOVERY_SECONDS = 10
_KEYS_NAMED = 5
_log = logging.getLogger(__name__)


class TaskFault(NamedTuple):
    name: str
    message: str
    crashed: bool  # False: the loop runs, and only some of its keys fail


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._controllers: list[Controller[Any]] = []
        self._crashes: dict[object, TaskFault] = {}

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """For work that is done once. A loop needs `supervise` or `start`."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def supervise(self, name: str, loop: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        return self.spawn(self._keep_running(name, loop))

    def start(self, controller: Controller[Any]) -> None:
        self._controllers.append(controller)
        self.supervise(controller.name, controller.run)

    def faults(self) -> Iterator[TaskFault]:
        yield from self._crashes.values()
        for controller in self._controllers:
            for key, message in islice(controller.faults.items(), _KEYS_NAMED):
                yield TaskFault(controller.name, f"{key}: {message}" if key else message, crashed=False)
            if (more := len(controller.faults) - _KEYS_NAMED) > 0:
                yield TaskFault(controller.name, f"{more} more fail; the log names them", crashed=False)

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _keep_running(self, name: str, loop: Callable[[], Awaitable[None]]) -> None:
        token, crashes = object(), 0
        while True:
            recovery = asyncio.get_running_loop().call_later(
                _RECOVERY_SECONDS, self._crashes.pop, token, None
            )
            try:
                return await loop()
            except Exception as error:
                _log.exception("%s crashed, and is restarted", name)
                crashes = crashes + 1 if token in self._crashes else 1
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                self._crashes[token] = TaskFault(name, f"crashed with {cause!r}", crashed=True)
            finally:
                recovery.cancel()
            await asyncio.sleep(Backoff().after(crashes))

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            _log.error("background work failed", exc_info=error)
