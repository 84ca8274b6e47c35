"""taintwise.v1.Engine. The event loop only passes bytes: a worker decodes, answers and encodes."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.message import DecodeError

from taintwise_protos.taintwise.v1 import engine_pb2
from taintwise_server.api.questions.catalog import QUESTIONS, Gather, Question, refusing, with_warnings
from taintwise_server.api.questions.mirror import from_message, to_bytes
from taintwise_server.api.questions.what_if import Manifests, lay_over
from taintwise_server.api.services.hosting import Context
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.groups.registry import EngineWorker
from taintwise_server.manifests.left_out import LeftOut
from taintwise_server.manifests.limits import MemoryBudget, TooLargeError
from taintwise_server.manifests.objects import LoadedObject
from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.unknown_keys import in_objects, key_warnings

SERVICE = engine_pb2.DESCRIPTOR.services_by_name["Engine"]
MOST_REQUESTS = 32
LARGEST_REQUEST = 16 * 2**20
_LONGEST_MESSAGE = 1000
# A shorter request cannot hold too much.
_HARMLESS_BYTES = 2**18
_COLLECTIONS = ("google.protobuf.Struct", "google.protobuf.ListValue")
_ENTRIES = "google.protobuf.Struct.fields"
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


class EngineService:
    descriptor = SERVICE

    def __init__(self, worker: EngineWorker, source: ClusterSource, gather: Gather) -> None:
        self._worker, self._source, self._gather = worker, source, gather
        self._lock = asyncio.Lock()
        self._requests = 0  # waiting, or being answered

    def add_to(self, server: grpc.aio.Server) -> None:
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            question.__name__: grpc.unary_unary_rpc_method_handler(partial(self._call, question))
            for question in QUESTIONS
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)])

    async def _call(self, type_: type[Question[Any]], request: bytes, context: Context) -> bytes:
        if len(request) > LARGEST_REQUEST:
            message = f"the request is larger than {LARGEST_REQUEST >> 20} MiB; send fewer objects"
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, message)
        if self._requests >= MOST_REQUESTS:
            message = f"{self._requests} requests are waiting already; try again later"
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, message)
        self._requests += 1
        try:
            # A cancelled call leaves this queue, and one that gets its turn sees a fresh snapshot.
            async with self._lock:
                return await self._answer(type_, request)
        except Refused as refusal:
            # Clients drop a status whose message overflows their limit on metadata.
            await context.abort(grpc.StatusCode[refusal.grounds.name], str(refusal)[:_LONGEST_MESSAGE])
        finally:
            self._requests -= 1

    async def _answer(self, type_: type[Question[Any]], request: bytes) -> bytes:
        method, gone = SERVICE.methods_by_name[type_.__name__], threading.Event()
        left_out = LeftOut()
        question, objects = await self._worker.ask(
            lambda _: _decode(type_, request, method.input_type, left_out)
        )
        answer = await question.prepare(self._source, self._gather, [each.obj for each in objects])

        def work(cluster: Cluster) -> bytes:
            cancellable = _CancellableCluster(
                cluster.snapshot,
                cluster.groups,
                cluster.settings,
                cluster.now,
                gone.is_set,
                gpu_label=cluster.gpu_label,
            ).reusing(cluster.rules, cluster.templates)
            report = answer(lay_over(cancellable, objects))
            warnings = (*left_out.warnings(), *key_warnings(in_objects(objects)))
            return _encode(with_warnings(report, warnings), method.output_type)

        try:
            return await self._worker.ask(work)
        finally:
            gone.set()


class _CallerGoneError(BaseException):
    """Not an Exception, so that no handler in the engine takes it for a fault of the input."""


@dataclass(frozen=True, eq=False)
class _CancellableCluster(Cluster):
    """A thread cannot be stopped from outside, but all work keeps reading its cluster, and stops there."""

    is_abandoned: Callable[[], bool] = field(repr=False)

    def __getattribute__(self, name: str) -> Any:
        if object.__getattribute__(self, "is_abandoned")():
            raise _CallerGoneError
        return object.__getattribute__(self, name)


def _decode(
    type_: type[Question[Any]], request: bytes, descriptor: Any, left_out: LeftOut
) -> tuple[Question[Any], list[LoadedObject]]:
    budget = MemoryBudget()
    with refusing(DecodeError, TooLargeError, ValueError):
        spend_on_request(request, descriptor, budget)
        message: Any = message_factory.GetMessageClass(descriptor).FromString(request)
    with refusing():
        return from_message(message, type_), from_message(message.what_if, Manifests).load(
            "what_if", budget, left_out
        )


def _encode(report: Report, descriptor: Any) -> bytes:
    try:
        return to_bytes(report, descriptor)
    except ValueError as error:
        raise Refused(
            Grounds.INVALID_ARGUMENT, f"an object holds a value that the API cannot carry: {error}"
        ) from None


def spend_on_request(data: bytes, descriptor: Any, budget: MemoryBudget) -> None:
    """Counts what a request holds before protobuf decodes it, which takes up to 30 times its size.

    Raises TooLargeError, or ValueError for bytes that are no message.
    """
    position, enclosing = 0, [(len(data), descriptor)]
    while len(data) > _HARMLESS_BYTES and position < len(data):
        while position >= enclosing[-1][0]:
            enclosing.pop()
        tag, position = _varint(data, position)
        length, position = _payload(data, position, tag & 7)
        field = enclosing[-1][1].fields_by_number.get(tag >> 3) if tag & 7 == _BYTES else None
        message: Any = field and field.message_type
        if field:
            values = field.is_repeated + (field.full_name == _ENTRIES)
            budget.spend(values, bool(message) and message.full_name in _COLLECTIONS)
        if message:
            enclosing.append((position + length, message))
        else:
            position += length


def _payload(data: bytes, position: int, wire_type: int) -> tuple[int, int]:
    """Its length, and where it starts."""
    if wire_type == _BYTES:
        return _varint(data, position)
    if wire_type == _VARINT:
        return 0, _varint(data, position)[1]
    # The start and end of a group have none.
    return {_FIXED64: 8, _FIXED32: 4}.get(wire_type, 0), position


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("the request is not a valid protobuf message")
