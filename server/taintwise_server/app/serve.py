"""`taintwise serve`: opens the probes, the runtime and the ports, and runs until it is told to stop."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus

import msgspec
from aiohttp import web

from taintwise_server.app.health import Health, State
from taintwise_server.app.metrics.page import CONTENT_TYPE, MetricsPage
from taintwise_server.app.ports import Ports
from taintwise_server.app.runtime import open_runtime
from taintwise_server.app.serve_options import ServeOptions
from taintwise_server.app.watched import WatchedConfig
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import Address, cannot_listen
from taintwise_server.config.loader import ConfigSource

# The first release that reads resource.k8s.io/v1, which is what the view serves.
_OLDEST_VIEWER = (1, 34)
_log = logging.getLogger(__name__)
_Handler = Callable[[web.Request], Awaitable[web.Response]]


async def serve(config_source: ConfigSource, origin: ClusterOrigin, options: ServeOptions) -> None:
    """Returns after SIGTERM or SIGINT, also while it is still waiting for the cluster."""
    health = Health()
    serving = asyncio.create_task(_serve(config_source, origin, options, health))

    def stop(cause: signal.Signals) -> None:
        if not health.stopping:
            _log.info("stopping on %s", cause.name)
            health.stopping = True
            serving.cancel()

    for cause in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(cause, stop, cause)
    with suppress(asyncio.CancelledError):
        await serving


async def _serve(source: ConfigSource, origin: ClusterOrigin, options: ServeOptions, health: Health) -> None:
    config, metrics = WatchedConfig(source), MetricsPage(health)
    if options.view and config.value.autoscaler_release < _OLDEST_VIEWER:
        raise InputError(
            f"the view needs autoscaler 1.34 or later, not {config.value.autoscaler_version}; add --no-view"
        )
    health.files.append(config)
    origin = replace(origin, tuning=options.tuning, on_connect=health.observe)
    async with AsyncExitStack() as stack:
        if options.metrics:
            address = await stack.enter_async_context(http_endpoints(options.metrics, health, metrics))
            _log.info("metrics and probes are at http://%s", address)
        health.runtime = runtime = await stack.enter_async_context(
            open_runtime(config.value, origin, serving=True, dry_run=options.dry_run)
        )
        runtime.start_protector()
        runtime.backend.start_controllers()
        ports = Ports(runtime, options, health, metrics)
        stack.push_async_callback(ports.close)
        await ports.open()
        config.apply = runtime.reconfigure
        for files in health.files:
            files.listeners.append(ports.rewrite_autoscaler_dir)
            runtime.tasks.start(files.controller(health.journal))
        runtime.tasks.supervise("health", partial(health.follow, ports.set_serving))
        await asyncio.Future()  # until cancelled


@asynccontextmanager
async def http_endpoints(address: Address, health: Health, metrics: MetricsPage) -> AsyncIterator[Address]:
    """For probes and metrics. It opens before the cluster is read, and closes last."""

    async def alive(_: web.Request) -> web.Response:
        """Only a stuck event loop fails it. A restart cannot bring back an API server."""
        return web.Response(text="ok\n")

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=await metrics.render(), headers={"Content-Type": CONTENT_TYPE})

    app = web.Application()
    app.router.add_get("/livez", alive)
    app.router.add_get("/startupz", _probe(health, lambda: health.started))
    app.router.add_get("/readyz", _probe(health, lambda: health.state is State.READY))
    app.router.add_get("/metrics", scrape)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        yield await _bind(runner, address)
    finally:
        await runner.cleanup()


def _probe(health: Health, passes: Callable[[], bool]) -> _Handler:
    async def answer(_: web.Request) -> web.Response:
        body = msgspec.json.format(msgspec.json.encode(health.report())) + b"\n"
        status = HTTPStatus.OK if passes() else HTTPStatus.SERVICE_UNAVAILABLE
        return web.Response(status=status, body=body, content_type="application/json")

    return answer


async def _bind(runner: web.AppRunner, address: Address) -> Address:
    # As in gRPC, a wildcard stands for both IPv4 and IPv6: the kubelet may probe either.
    host = None if address.is_wildcard else address.host
    try:
        await web.TCPSite(runner, host, address.port).start()
    except OSError:
        raise cannot_listen("--metrics-listen", address) from None
    return address._replace(port=runner.addresses[0][1])
