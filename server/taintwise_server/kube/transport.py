"""HTTP to an API server: credentials, time limits, the retries that are safe, and errors."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, TypeAlias

import aiohttp
import msgspec

from taintwise_server.common.errors import ClusterError
from taintwise_server.kube.credentials import Access, Credentials
from taintwise_server.kube.login import LoginError

Payload: TypeAlias = tuple[str, bytes]  # the content type and the body

_CONNECT_SECONDS = 10.0
_RETRIES = 10  # as in client-go
_LOGIN_RETRIES = 3
# The API server asks for up to 32 s at a time. A write has a caller who waits, and whose checks grow old.
_READS_WAIT_SECONDS, _WRITES_WAIT_SECONDS = 600, 15
_READ_BUFFER = 1 << 20
_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "identity",  # inflating lists would cost more of the event loop than decoding them
    "User-Agent": "taintwise",
}
_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_log = logging.getLogger(__name__)


class NotSentError(ClusterError):
    """The request never left, so a write had no effect."""


class SilenceError(ClusterError):
    """The connection is open, and nothing comes."""


class _UnansweredWriteError(Exception):
    pass


class _Request(NamedTuple):
    method: str
    path: str
    params: Mapping[str, str] | None
    payload: Payload | None
    idle_timeout: float


class Transport:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._proxy = credentials.endpoint.proxy()
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    async def close(self) -> None:
        self._closed = True
        if self._session:
            await self._session.close()

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        payload: Payload | None = None,
        *,
        idle_timeout: float,
        delayed: Callable[[str], None] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response to read from. `idle_timeout` limits each wait for bytes, not the whole.

        `delayed` hears each time that the server tells us to wait.
        """
        what = f"{method} {self._credentials.server}{path}"
        request = _Request(method, path, params, payload, idle_timeout)
        try:
            async with await self._answer(request, delayed) as response:
                if response.status >= 300:
                    said = _message(await response.read()) or response.reason
                    raise ClusterError(f"{what}: {response.status}: {said}", response.status)
                yield response
        except (LoginError, *_NOT_CONNECTED) as error:
            raise NotSentError(f"{what}: {error}") from error
        except TimeoutError as error:
            raise SilenceError(f"{what}: the connection was silent for {idle_timeout:g} s") from error
        except (aiohttp.ClientError, OSError, _UnansweredWriteError) as error:
            raise ClusterError(f"{what}: the connection failed: {error}") from error

    async def _answer(
        self, request: _Request, delayed: Callable[[str], None] | None
    ) -> aiohttp.ClientResponse:
        """Tries again after a 401 or a 429, which the server sends before it acts."""
        access = await self._credentials.access()
        may_wait = _READS_WAIT_SECONDS if request.method == "GET" else _WRITES_WAIT_SECONDS
        logins = 0
        for _ in range(_RETRIES):
            response = await self._send(request, access)
            pause = _retry_after(response)
            if response.status == 401 and logins < _LOGIN_RETRIES:
                await response.read()
                if (new := await self._credentials.access(access)) is access:
                    return response
                access, logins = new, logins + 1
            elif pause is not None and pause <= may_wait:
                await response.read()
                said = f"{response.status}: the server tells us to wait {pause} s"
                why = f"{request.method} {request.path}: {said}"
                _log.info("%s", why)
                if delayed:
                    delayed(why)
                may_wait -= pause
                await asyncio.sleep(pause)
                access = await self._credentials.access()
            else:
                return response
        return await self._send(request, access)

    async def _send(self, request: _Request, access: Access) -> aiohttp.ClientResponse:
        method, path, params, payload, idle_timeout = request
        server, connect_seconds = self._credentials.server, min(_CONNECT_SECONDS, idle_timeout)
        # aiohttp's read limit does not cover a body that the peer never takes.
        async with asyncio.timeout(connect_seconds + idle_timeout):
            return await self._connected().request(
                method,
                server + path,
                params=params,
                data=payload and payload[1],
                headers=[*access.headers, *([("Content-Type", payload[0])] if payload else [])],
                ssl=access.tls,
                server_hostname=self._credentials.endpoint.tls_server_name
                if server.startswith("https")
                else None,
                proxy=self._proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=connect_seconds, sock_read=idle_timeout),
            )

    def _connected(self) -> aiohttp.ClientSession:
        if self._closed:
            raise NotSentError("the client is closed")
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),  # watches hold theirs, and must not starve writes
                headers=_HEADERS,
                cookie_jar=aiohttp.DummyCookieJar(),
                read_bufsize=_READ_BUFFER,
                middlewares=[_send_writes_once],
            )
        return self._session


def _retry_after(response: aiohttp.ClientResponse) -> int | None:
    """After a 5xx a write may have happened, so only a read is repeated."""
    pause = response.headers.get("Retry-After", "")
    is_safe = response.status == 429 or (response.status >= 500 and response.method == "GET")
    return int(pause) if is_safe and pause.isdecimal() and len(pause) < 10 else None


async def _send_writes_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT or DELETE whose connection breaks, unless it does not recognise the error."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if request.method == "GET" or isinstance(error, _NOT_CONNECTED):
            raise
        raise _UnansweredWriteError(str(error)) from error


class _Status(msgspec.Struct):
    message: str


def _message(body: bytes) -> str:
    with suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(body, type=_Status).message
    return " ".join(body[:300].decode(errors="replace").split())
