"""Puts services on a gRPC listener with health and reflection, and turns refusals into statuses."""

import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_health.v1._async import HealthServicer
from grpc_reflection.v1alpha import reflection

from taintwise_server.backends.backend import PassedOn
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.common.listeners import Address, cannot_listen

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Service = TypeVar("Service")
Request = TypeVar("Request")
Response = TypeVar("Response")
_log = logging.getLogger(__name__)
PROBE_HEADER = "taintwise-probe"
# An expander request holds every pending pod once for each option.
LARGEST_REQUEST = 1024**3
# Two servers on one port would each get some of the calls, and each keep its own sizes.
_EXCLUSIVE_PORT = ("grpc.so_reuseport", 0)
_STOP_GRACE_SECONDS = 5
_HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"].full_name


def may_refuse(
    handler: Callable[[Service, Request, Context], Awaitable[Response]],
) -> Callable[[Service, Request, Context], Coroutine[Any, Any, Response]]:
    @functools.wraps(handler)
    async def answer(service: Service, request: Request, context: Context) -> Response:
        try:
            return await handler(service, request, context)
        except Refused as refusal:
            # Another provider's error keeps its status, even one that we never use ourselves.
            status = refusal.status if isinstance(refusal, PassedOn) else refusal.grounds.name
            # UNIMPLEMENTED is the protocol's way of saying "use your defaults", and comes every loop.
            if refusal.grounds is not Grounds.UNIMPLEMENTED:
                _log.warning("refused %s: %s", handler.__name__, refusal)
            await context.abort(grpc.StatusCode[status], str(refusal))

    return answer


def is_probe(context: Context) -> bool:
    return any(key == PROBE_HEADER for key, _ in context.invocation_metadata() or ())


class Hosted(Protocol):
    descriptor: ServiceDescriptor

    def add_to(self, server: grpc.aio.Server) -> None: ...


class GrpcListener:
    def __init__(
        self,
        flag: str,
        address: Address,
        services: list[Hosted],
        tls: grpc.ServerCredentials | None = None,
        largest_request: int = LARGEST_REQUEST,
        interceptors: Sequence[grpc.aio.ServerInterceptor] = (),
    ) -> None:
        self._server = grpc.aio.server(
            interceptors=interceptors,
            options=(_EXCLUSIVE_PORT, ("grpc.max_receive_message_length", largest_request)),
        )
        self._health = HealthServicer()
        self._names = [service.descriptor.full_name for service in services]
        for service in services:
            service.add_to(self._server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection([*self._names, _HEALTH, reflection.SERVICE_NAME], self._server)
        try:
            port = (
                self._server.add_secure_port(str(address), tls)
                if tls
                else self._server.add_insecure_port(str(address))
            )
        except RuntimeError:
            raise cannot_listen(flag, address) from None
        self.address = address._replace(port=port)

    async def start(self, *, serving: bool = True) -> None:
        await self.set_serving(serving)
        await self._server.start()

    async def set_serving(self, serving: bool) -> None:
        """Only what health says: calls are answered either way."""
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            await self._health.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)

    async def close(self) -> None:
        """Takes no new calls, and gives those under way some time to end."""
        await self._health.enter_graceful_shutdown()
        await self._server.stop(_STOP_GRACE_SECONDS)
