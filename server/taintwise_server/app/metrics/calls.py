"""Counts and times the gRPC calls."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any, TypeAlias

import grpc
import prometheus_client
from google.protobuf.descriptor import ServiceDescriptor

from taintwise_server.api.services.hosting import Context
from taintwise_server.app.metrics.families import PREFIX

_Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any] | None"


_BOUNDS = (0.001, 0.01, 0.05, 0.25, 1.0, 5.0)


# Prometheus sees no increase in a series that is born at 1, so the codes that alerts count start at 0.
_FIRST_CODES = ("OK", "FAILED_PRECONDITION", "UNAVAILABLE", "UNKNOWN")


class CallMetrics(grpc.aio.ServerInterceptor):
    """Counts and times the unary calls of the services that were added."""

    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        labels = ("service", "method")
        self.ended = prometheus_client.Counter(
            f"{PREFIX}calls", "gRPC calls that have ended.", (*labels, "code"), registry=None
        )
        self.durations = prometheus_client.Histogram(
            f"{PREFIX}call_duration_seconds",
            "Time in a call's handler.",
            labels,
            registry=None,
            buckets=_BOUNDS,
        )
        self._labels: dict[str, tuple[str, str]] = {}  # by the method's path
        self._counted: dict[tuple[str, _Handler], _Handler] = {}

    def add(self, service: ServiceDescriptor) -> None:
        for method in service.methods:
            labels = self._labels[f"/{service.full_name}/{method.name}"] = (service.name, method.name)
            self.durations.labels(*labels)
            for code in _FIRST_CODES:
                self.ended.labels(*labels, code)

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[_Handler]],
        details: grpc.HandlerCallDetails,
    ) -> _Handler:
        handler, labels = await continuation(details), self._labels.get(details.method)
        if not (labels and handler and handler.unary_unary):
            return handler
        if (key := (details.method, handler)) not in self._counted:
            self._counted[key] = self._counting(handler, labels)
        return self._counted[key]

    def _counting(self, handler: "grpc.RpcMethodHandler[Any, Any]", labels: tuple[str, str]) -> _Handler:
        call: Any = handler.unary_unary
        durations, succeeded = self.durations.labels(*labels), self.ended.labels(*labels, "OK")

        async def counted(request: Any, context: Context) -> Any:
            began, ended = perf_counter(), succeeded
            try:
                return await call(request, context)
            except BaseException as error:
                ended = self.ended.labels(*labels, _code(error, context))
                raise
            finally:
                durations.observe(perf_counter() - began)
                ended.inc()

        return grpc.unary_unary_rpc_method_handler(
            counted, handler.request_deserializer, handler.response_serializer
        )


def _code(error: BaseException, context: Context) -> str:
    if isinstance(error, asyncio.CancelledError):
        return "CANCELLED"
    code = context.code()
    return code.name if isinstance(error, grpc.aio.AbortError) and code else "UNKNOWN"
