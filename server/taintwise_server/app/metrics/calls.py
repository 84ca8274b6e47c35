"""Counts gRPC calls. This is on the hot path, so a call costs two clock readings and three additions."""

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate
from time import perf_counter
from typing import Any

import grpc
from prometheus_client.core import HistogramMetricFamily, Metric

from taintwise_server.api.services.calls import Context
from taintwise_server.api.services.hosting import Hosted, handlers_of, with_handlers
from taintwise_server.app.metrics.family import PREFIX, counter

_Handler = Callable[[Any, Any], Any]
_BOUNDS = (0.001, 0.01, 0.05, 0.25, 1.0, 5.0)
# Prometheus sees no increase in a series that is born at 1, so the codes that alerts count start at 0.
_ALERTING_CODES = ("FAILED_PRECONDITION", "UNAVAILABLE", "UNKNOWN")


class _Tally:
    __slots__ = ("buckets", "failures", "seconds")

    def __init__(self) -> None:
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.failures = Counter(dict.fromkeys(_ALERTING_CODES, 0))
        self.seconds = 0.0


class Calls:
    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str], _Tally] = {}

    def counting(self, service: Hosted) -> Hosted:
        """The same service, with its unary calls counted."""
        handlers = handlers_of(service)
        for method, handler in handlers.items():
            if handler.unary_unary:
                tally = self._tallies.setdefault((service.descriptor.name, method), _Tally())
                handlers[method] = grpc.unary_unary_rpc_method_handler(
                    _counted(handler.unary_unary, tally),
                    handler.request_deserializer,
                    handler.response_serializer,
                )
        return with_handlers(service, handlers)

    def families(self) -> Iterator[Metric]:
        ended = {
            (*call, code): count
            for call, tally in self._tallies.items()
            for code, count in {"OK": sum(tally.buckets) - tally.failures.total(), **tally.failures}.items()
        }
        yield counter("calls", "gRPC calls that have ended.", ended, "service", "method", "code")
        durations = HistogramMetricFamily(
            f"{PREFIX}call_duration_seconds", "Time in a call's handler.", labels=("service", "method")
        )
        for call, tally in self._tallies.items():
            buckets = zip((*map(str, _BOUNDS), "+Inf"), accumulate(tally.buckets), strict=True)
            durations.add_metric(call, list(buckets), tally.seconds)
        yield durations


def _counted(handler: _Handler, tally: _Tally) -> _Handler:
    async def answer(request: Any, context: Context) -> Any:
        began = perf_counter()
        try:
            return await handler(request, context)
        except BaseException as error:
            tally.failures[_code(error, context)] += 1
            raise
        finally:
            seconds = perf_counter() - began
            tally.buckets[bisect_left(_BOUNDS, seconds)] += 1
            tally.seconds += seconds

    return answer


def _code(error: BaseException, context: Context) -> str:
    if isinstance(error, asyncio.CancelledError):
        return "CANCELLED"
    code = context.code()
    return code.name if isinstance(error, grpc.aio.AbortError) and code else "UNKNOWN"
