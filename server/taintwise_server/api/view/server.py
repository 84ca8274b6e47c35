"""Answers list and watch of three kinds, and redirects every other request to the real API server."""

import logging
import ssl
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web

from taintwise_server.api.view.feed import Feed, Watchers
from taintwise_server.api.view.publisher import Publisher
from taintwise_server.api.view.streams import (
    Query,
    StalledError,
    Stream,
    expired_body,
    parse_query,
    status_body,
)
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.common.listeners import Address
from taintwise_server.common.tasks import Tasks
from taintwise_server.groups.registry import NodeGroupRegistry

_STALL_SECONDS = 20.0
_JSON = "application/json"
_log = logging.getLogger(__name__)


class View:
    def __init__(
        self, registry: NodeGroupRegistry, api_server: str | None, stall_seconds: float = _STALL_SECONDS
    ) -> None:
        """`api_server` is the real one's URL, or None for the embedded cluster."""
        self._api_server, self._stall_seconds = api_server, stall_seconds
        self._publisher = publisher = Publisher(registry)
        self._feeds = {
            "/api/v1/nodes": publisher.nodes,
            "/apis/resource.k8s.io/v1/resourceslices": publisher.slices,
            "/apis/apps/v1/daemonsets": publisher.daemon_sets,
        }
        self.watchers_by_kind: dict[str, Watchers] = {}
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True, access_log=None), shutdown_timeout=0.1
        )
        self.tasks = Tasks()
        self.on_drop: Callable[[str], None] = lambda _: None  # gets the kind that a client stopped reading
        self._unwatched: list[str] = []

    async def start(self, address: Address, tls: ssl.SSLContext) -> Address:
        """Returns the address with the port that it got. Raises OSError."""
        await self._publisher.start()
        self.tasks.start(self._publisher.controller)
        self.watchers_by_kind = {feed.kind.name: Watchers() for feed in self._feeds.values()}
        await self._runner.setup()
        await web.TCPSite(self._runner, address.host, address.port, ssl_context=tls).start()
        return address._replace(port=self._runner.addresses[0][1])

    async def close(self) -> None:
        await self.tasks.close()
        await self._runner.cleanup()

    def check_current(self) -> None:
        """Raises Refused while the autoscaler would act on Nodes or slices that are out of date."""
        feeds = [
            self._publisher.nodes,
            *([] if self._publisher.slices.is_empty else [self._publisher.slices]),
        ]
        behind = [feed.kind.name for feed in feeds if not self.watchers_by_kind[feed.kind.name].is_current]
        if any(self.watchers_by_kind[kind].is_awaited for kind in behind):
            message = f"waiting for a live watch of {' and '.join(behind)} on the view"
            raise Refused(Grounds.UNAVAILABLE, message)
        unwatched = [kind for kind in behind if not self.watchers_by_kind[kind].watchers]
        if unwatched and unwatched != self._unwatched:
            _log.warning(
                "the autoscaler does not watch %s through the view, so it will misjudge tainted devices; "
                "check its --kubeconfig and that DRA is on",
                " and ".join(unwatched),
            )
        self._unwatched = unwatched

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        feed = self._feeds.get(request.path.rstrip("/")) if request.method == "GET" else None
        if feed is None:
            return self._redirect(request)
        try:
            query = parse_query(feed.kind.model, request.query)
        except ValueError as error:
            return _failure(HTTPStatus.BAD_REQUEST, "BadRequest", str(error))
        if query.exact_version and not query.watch and query.version != str(feed.version):
            return web.Response(status=HTTPStatus.GONE, body=expired_body(query.version), content_type=_JSON)
        return await self._stream(request, feed, query)

    def _redirect(self, request: web.BaseRequest) -> web.Response:
        """307 keeps the method and the body. The client follows it with its own credentials."""
        if self._api_server is None:
            return _failure(
                HTTPStatus.NOT_FOUND, "NotFound", "this cluster comes from files and has no API server"
            )
        # Whatever the client sent, the target is a path on the real API server.
        location = f"{self._api_server}/{request.rel_url.raw_path_qs.lstrip('/')}"
        return web.Response(status=HTTPStatus.TEMPORARY_REDIRECT, headers={"Location": location})

    async def _stream(self, request: web.BaseRequest, feed: Feed, query: Query) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": _JSON})
        stream = Stream(response, feed, query, self._stall_seconds)
        watchers = self.watchers_by_kind[feed.kind.name]
        if not query.is_filtered:
            watchers.asked()
        try:
            await response.prepare(request)
            await (stream.send_watch(watchers) if query.watch else stream.send_list())
        except StalledError:
            _log.warning("dropped a client of the view that stopped reading %s", feed.kind.plural)
            watchers.dropped += 1
            self.on_drop(feed.kind.name)
            if request.transport:
                request.transport.abort()
        except ConnectionError:
            _log.debug("a client of the view hung up")
        return response


def _failure(code: HTTPStatus, reason: str, message: str) -> web.Response:
    return web.Response(status=code, body=status_body(code, reason, message), content_type=_JSON)
