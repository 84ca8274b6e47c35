"""What every gRPC handler needs: the status of a refusal, and whether the caller is only the harness."""

import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias, TypeVar

import grpc

from taintwise_server.common.errors import Grounds, Refused

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Service = TypeVar("Service")
Request = TypeVar("Request")
Response = TypeVar("Response")
_log = logging.getLogger(__name__)


def may_refuse(
    handler: Callable[[Service, Request, Context], Awaitable[Response]],
) -> Callable[[Service, Request, Context], Coroutine[Any, Any, Response]]:
    @functools.wraps(handler)
    async def answer(service: Service, request: Request, context: Context) -> Response:
        try:
            return await handler(service, request, context)
        except Refused as refusal:
            # UNIMPLEMENTED is the protocol's way of saying "use your defaults", and comes every loop.
            if refusal.grounds is not Grounds.UNIMPLEMENTED:
                _log.warning("refused %s: %s", handler.__name__, refusal)
            await context.abort(grpc.StatusCode[refusal.grounds.name], str(refusal))

    return answer


PROBE_HEADER = "taintwise-probe"


def is_probe(context: Context) -> bool:
    return any(key == PROBE_HEADER for key, _ in context.invocation_metadata() or ())
