"""Answers that a real API server cannot be made to give at will come from a scripted one."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from taintwise_server.common.errors import ClusterError
from taintwise_server.kube import transport
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.credentials import Credentials
from taintwise_server.kube.login import Endpoint, StoredLogin
from taintwise_server.kube.transport import NotSentError
from tests.support.programs import free_port

HANG_UP, STALL = "hang up", "stall"


def client_of(url, **options):
    return ApiClient(Credentials(Endpoint(url), StoredLogin()), **options)


@asynccontextmanager
async def scripted(*answers, **options):
    """A client, and the paths that it has asked for. Its server's URL has a path prefix."""
    asked = []

    async def answer(request):
        asked.append(request.path)
        step = answers[len(asked) - 1]
        if step == HANG_UP:
            request.transport.close()
        elif step == STALL:
            await asyncio.Future()
        return web.Response(**step) if isinstance(step, dict) else web.Response()

    async with RawTestServer(answer) as server, client_of(str(server.make_url("/k8s")), **options) as api:
        yield api, asked


OK = {"text": '{"ok": true}'}
BUSY = {"status": 429, "headers": {"Retry-After": "0"}, "text": "slow down"}


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
async def test_a_write_whose_connection_breaks_is_not_repeated(method):
    async with scripted(OK, HANG_UP, OK) as (api, asked):
        await api.request("GET", "/warm")
        with pytest.raises(ClusterError) as failure:
            await api.request(method, "/scale", {})
    assert (type(failure.value), failure.value.status) == (ClusterError, None)
    assert asked == ["/k8s/warm", "/k8s/scale"]


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (
            {"status": 500, "headers": {"Retry-After": "0"}, "text": '{"message": "timed out"}'},
            500,
            "timed out",
        ),
        ({"status": 502, "text": "<p>bad\ngateway</p>"}, 502, "bad gateway"),
        ({"status": 307, "headers": {"Location": "/k8s/other"}}, 307, "Temporary Redirect"),
        ({"status": 401}, 401, "Unauthorized"),
        ({"text": "<html>"}, None, "not a JSON object"),
        (STALL, None, "silent"),
    ],
)
async def test_a_failed_write_is_reported_and_sent_once(answer, status, message):
    async with scripted(answer, OK, timeout=1) as (api, asked):
        with pytest.raises(ClusterError, match=message) as failure:
            await api.request("PUT", "/scale", {})
    assert (failure.value.status, len(asked)) == (status, 1)


async def test_a_throttled_request_is_repeated_a_few_times():
    async with scripted(BUSY, OK, *[BUSY] * 11) as (api, asked):
        assert await api.request("POST", "/a", {}) == {"ok": True}
        with pytest.raises(ClusterError, match="429: slow down"):
            await api.request("POST", "/b", {})
    assert len(asked) == 13


@pytest.mark.parametrize(
    ("method", "status", "told", "waited", "succeeds"),
    [
        ("GET", 429, [32] * 10, [32] * 10, True),
        ("GET", 503, [5], [5], True),
        ("GET", 429, [86400], [], False),
        ("PUT", 429, [8, 4], [8, 4], True),
        ("PUT", 429, [8, 8], [8], False),
        ("PUT", 429, [32], [], False),
    ],
)
async def test_reads_wait_as_told_and_writes_only_briefly(
    monkeypatch, method, status, told, waited, succeeds
):
    pauses, heard = [], []

    async def note(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(transport, "asyncio", SimpleNamespace(sleep=note, timeout=asyncio.timeout))
    answers = [{"status": status, "headers": {"Retry-After": str(seconds)}} for seconds in told]
    async with scripted(*answers, OK) as (api, _):
        with nullcontext() if succeeds else pytest.raises(ClusterError, match="429"):
            async with api.transport.open(method, "/a", idle_timeout=30, delayed=heard.append):
                pass
    assert (pauses, len(heard)) == (waited, len(waited))


async def test_a_refused_connection_is_known_to_have_had_no_effect():
    async with client_of(f"http://127.0.0.1:{free_port()}") as api:
        with pytest.raises(NotSentError):
            await api.request("POST", "/a", {})
