"""One real server, from its provider service down to its API client, with only the sockets replaced."""

import asyncio
import contextvars
from contextlib import suppress
from types import SimpleNamespace

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.app.ports import provider_service
from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.live import LiveCluster
from taintwise_server.kube.reflector import Tuning

CURRENT = contextvars.ContextVar("replica")
_NOWHERE = SimpleNamespace(server="memory", endpoint=SimpleNamespace(proxy=lambda: None))
_TUNING = Tuning(discovery_interval=1e6)


class RpcError(Exception):
    pass


class _Context:
    def invocation_metadata(self):
        return ()

    async def abort(self, code, message):
        raise RpcError(f"{code.name}: {message}")


class Replica:
    def __init__(self, index, config, clock):
        self.index, self.tasks = index, set()
        self.is_dead, self.runtime = False, None
        self._config, self._clock = config, clock

    async def start(self):
        await self._spawn(self._start())
        return self

    async def kill(self):
        """As with kill -9, nothing more leaves it: the sockets ask `is_dead`."""
        self.is_dead = True
        while self.tasks:
            for task in self.tasks:
                task.cancel()
            await asyncio.wait(self.tasks, timeout=0.001)

    async def call(self, method, patience=60, **fields):
        """Raises RpcError."""
        handler = getattr(self._service, method)
        call = self._spawn(handler(getattr(pb, f"{method}Request")(**fields), _Context()))
        await asyncio.wait([call], timeout=patience)
        if not call.done() or call.cancelled():
            call.cancel()
            raise RpcError("no answer")
        return call.result()

    async def try_call(self, method, **fields):
        with suppress(RpcError):
            return await self.call(method, **fields)

    def _spawn(self, work):
        context = contextvars.copy_context()
        context.run(CURRENT.set, self)
        return context.run(asyncio.create_task, work)

    async def _start(self):
        source = LiveCluster(_NOWHERE, tuning=_TUNING)
        await source.start()
        backend = make_backend(self._config, source, read_only=False, clock=self._clock)
        self.runtime = Runtime(self._config, source, backend, clock=self._clock)
        await self.runtime.start()
        self._service = provider_service(self.runtime)


def track_task(loop, work, **options):
    """A task factory. Each task belongs to the replica whose task has made it."""
    task = asyncio.Task(work, loop=loop, **options)
    if replica := CURRENT.get(None):
        replica.tasks.add(task)
        task.add_done_callback(replica.tasks.discard)
    return task
