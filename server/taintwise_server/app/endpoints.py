"""The HTTP listener for probes and metrics. It opens before the cluster is read, and closes last."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus

import msgspec
from aiohttp import web

from taintwise_server.app.health import Health, State
from taintwise_server.app.metrics.page import CONTENT_TYPE, MetricsPage
from taintwise_server.common.listeners import Address, cannot_listen

_Handler = Callable[[web.Request], Awaitable[web.Response]]


@asynccontextmanager
async def http_endpoints(address: Address, health: Health, metrics: MetricsPage) -> AsyncIterator[Address]:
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
