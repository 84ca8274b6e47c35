"""Sends a question to a running server, and turns the reply into the report that this process would make."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import click
import grpc

from taintwise.cli.failures import BadInput
from taintwise.cli.text import printable
from taintwise.client import connection, errors
from taintwise.client.objects import what_if
from taintwise_protos.taintwise.v1 import engine_pb2, engine_pb2_grpc
from taintwise_server.api.questions.mirror import UnknownValueError, from_message, to_message
from taintwise_server.api.questions.question import Question
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import parse_address
from taintwise_server.manifests.objects import read_objects
from taintwise_simulator.objects.meta import Report

if TYPE_CHECKING:
    from taintwise.cli.asking import ServerFlags

Answer = TypeVar("Answer", bound=Report)


def ask_server(
    question: Question[Answer], flags: "ServerFlags", files: Sequence[str], tell: Callable[[str], None]
) -> Answer:
    address, rpc = str(parse_address("--server", flags.server or "").dialable), type(question).__name__
    method = engine_pb2.DESCRIPTOR.services_by_name["Engine"].methods_by_name[rpc]
    try:
        request = to_message(question, method.input_type)
    except UnicodeError:
        raise InputError("an argument is not UTF-8 text") from None
    # Read here, so that a fault is reported with its file and line.
    request.what_if.CopyFrom(what_if(body.decode() for _, body in read_objects(files, tell)))
    tell(f"Waiting for {address}")
    try:
        with _channel(address, flags) as channel, connection.own_errors(address):
            call = getattr(engine_pb2_grpc.EngineStub(channel), rpc)
            reply = call(request, timeout=flags.server_timeout or connection.DEFAULT_TIMEOUT)
        answer: Answer = from_message(reply, question.answer_type)
    except (errors.InvalidRequestError, errors.NotFoundError) as error:
        raise BadInput(printable(str(error))) from None
    except errors.TaintwiseError as error:
        raise click.ClickException(printable(str(error))) from None
    except UnknownValueError as error:
        raise click.ClickException(f"{error}; upgrade it to the server's") from None
    return answer


def _channel(address: str, flags: "ServerFlags") -> grpc.Channel:
    tls = connection.Tls(
        ca=flags.server_ca, cert=flags.server_cert, key=flags.server_key, server_name=flags.server_name
    )
    if tls == connection.Tls() and not flags.server_tls:
        return connection.open_channel(address, None)
    try:
        return connection.open_channel(address, tls)
    except ValueError as error:
        raise InputError(str(error)) from None
