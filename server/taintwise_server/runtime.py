"""The running parts that every service and command shares."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

from taintwise_server.backends.backend import Backend
from taintwise_server.backends.factory import make_backend
from taintwise_server.clock import Clock, system_clock
from taintwise_server.config.schema import Config
from taintwise_server.fleet.fleet import Fleet
from taintwise_server.scaler import Scaler
from taintwise_server.sources.origin import ClusterOrigin
from taintwise_server.sources.source import ClusterSource
from taintwise_server.tasks import Tasks
from taintwise_simulator.cluster import Cluster

Answer = TypeVar("Answer")
# Several of the autoscaler's loops, which come every 10 s by default.
_CALLER_PATIENCE_SECONDS = 60


class Runtime:
    def __init__(
        self,
        config: Config,
        source: ClusterSource,
        backend: Backend,
        *,
        clock: Clock = system_clock,
        dry_run: bool = False,
    ) -> None:
        """The source's store must be complete."""
        self.config, self.source, self.backend, self.clock, self.dry_run = (
            config,
            source,
            backend,
            clock,
            dry_run,
        )
        self.fleet = Fleet(source.store, backend, config.taints, clock)
        self.scaler = Scaler(self.fleet, backend, source)
        self.tasks = Tasks()
        # One worker: more would only take the interpreter from the event loop more often.
        self._worker = ThreadPoolExecutor(1, "engine")
        self._last_refresh: float | None = None

    async def start(self) -> None:
        await self.backend.start(self.fleet.backend_changed)
        for group_id in self.backend.group_ids():
            self.fleet.backend_changed(group_id)
        self.fleet.node_groups()  # The first call should not have to wait for this.
        self.tasks.spawn(self.fleet.run())

    async def close(self) -> None:
        await self.tasks.close()
        await self.backend.close()
        self._worker.shutdown(wait=False, cancel_futures=True)

    def cluster(self) -> Cluster:
        return Cluster(self.source.store.snapshot(), self.fleet.node_groups(), self.config, self.clock())

    async def ask(self, question: Callable[[Cluster], Answer]) -> Answer:
        """Answers in the worker thread, so that the provider's calls do not wait."""
        return await asyncio.get_running_loop().run_in_executor(self._worker, question, self.cluster())

    def note_refresh(self) -> None:
        self._last_refresh = time.monotonic()

    @property
    def autoscaler_is_calling(self) -> bool:
        """Only the leader calls, so this picks the one replica that may write."""
        return (
            self._last_refresh is not None
            and time.monotonic() - self._last_refresh < _CALLER_PATIENCE_SECONDS
        )


@asynccontextmanager
async def open_runtime(
    config: Config, origin: ClusterOrigin, *, serving: bool, dry_run: bool = False
) -> AsyncIterator[Runtime]:
    """Unless `serving`, a real cluster is read once and never written to."""
    async with AsyncExitStack() as stack:
        source = await origin.connect(watch=serving)
        stack.push_async_callback(source.close)
        await source.start()
        backend = make_backend(config, source, read_only=origin.is_live and (dry_run or not serving))
        runtime = Runtime(config, source, backend, dry_run=dry_run)
        stack.push_async_callback(runtime.close)
        await runtime.start()
        yield runtime
