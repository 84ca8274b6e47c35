"""Puts services on a gRPC listener, with health and reflection."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias, cast

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_health.v1._async import HealthServicer
from grpc_reflection.v1alpha import reflection

from taintwise_server.common.listeners import Address, cannot_listen

Handlers: TypeAlias = "dict[str, grpc.RpcMethodHandler[Any, Any]]"  # by method
# An expander request holds every pending pod once for each option.
LARGEST_REQUEST = 1024**3
# Two servers on one port would each get some of the calls, and each keep its own sizes.
_EXCLUSIVE_PORT = ("grpc.so_reuseport", 0)
_STOP_GRACE_SECONDS = 5
_HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"].full_name


class Hosted(NamedTuple):
    descriptor: ServiceDescriptor
    add_to_server: Callable[[Any, grpc.aio.Server], None]
    servicer: object


class _Registrar:
    """Takes a server's place, to learn which handlers a service adds."""

    def __init__(self) -> None:
        self.added: list[Any] = []

    def add_generic_rpc_handlers(self, handlers: Iterable[Any]) -> None:
        self.added += handlers

    def add_registered_method_handlers(self, *_: object) -> None:
        """The same handlers once more."""


def handlers_of(service: Hosted) -> Handlers:
    registrar, name = _Registrar(), service.descriptor.full_name
    service.add_to_server(service.servicer, cast(grpc.aio.Server, registrar))
    calls = {
        method.name: SimpleNamespace(method=f"/{name}/{method.name}") for method in service.descriptor.methods
    }
    return {
        method: handler
        for method, call in calls.items()
        for generic in registrar.added
        if (handler := generic.service(call))
    }


def with_handlers(service: Hosted, handlers: Handlers) -> Hosted:
    def add(_: object, server: grpc.aio.Server) -> None:
        name = service.descriptor.full_name
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
        server.add_registered_method_handlers(name, handlers)

    return service._replace(add_to_server=add)


class GrpcListener:
    def __init__(
        self,
        flag: str,
        address: Address,
        services: list[Hosted],
        tls: grpc.ServerCredentials | None = None,
        largest_request: int = LARGEST_REQUEST,
    ) -> None:
        self._server = grpc.aio.server(
            options=(_EXCLUSIVE_PORT, ("grpc.max_receive_message_length", largest_request))
        )
        self._health = HealthServicer()
        self._names = [service.descriptor.full_name for service in services]
        for service in services:
            service.add_to_server(service.servicer, self._server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection([*self._names, _HEALTH, reflection.SERVICE_NAME], self._server)
        try:
            self.address = address._replace(port=self._bind(address, tls))
        except RuntimeError:
            raise cannot_listen(flag, address) from None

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

    def _bind(self, address: Address, tls: grpc.ServerCredentials | None) -> int:
        if tls is None:
            return self._server.add_insecure_port(str(address))
        return self._server.add_secure_port(str(address), tls)
