"""A `grpc.aio` provider that does no work. Arguments: its port and, if it is to say anything, its answers."""

import asyncio
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import grpc

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb

# By method, and by the group or node that is asked about: the encoded reply, or None for "unimplemented".
Answers: TypeAlias = dict[tuple[str, str], bytes | None]
SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"]


def subject_of(request: Any) -> str:
    return str(request.node.name if hasattr(request, "node") else getattr(request, "id", ""))


def _handler(method: str, answers: Answers | None) -> Callable[[Any, Any], Any]:
    async def say_nothing(request: Any, context: Any) -> bytes:
        return b""

    async def repeat(request: Any, context: Any) -> bytes | None:
        reply = answers.get((method, subject_of(request)), b"") if answers else b""
        if reply is None:
            await context.abort(grpc.StatusCode.UNIMPLEMENTED, "")
        return reply

    return repeat if answers else say_nothing


async def main(port: str, answers_file: str = "") -> None:
    answers = pickle.loads(Path(answers_file).read_bytes()) if answers_file else None
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        method.name: grpc.unary_unary_rpc_method_handler(
            _handler(method.name, answers), getattr(pb, method.input_type.name).FromString
        )
        for method in SERVICE.methods
    }
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
