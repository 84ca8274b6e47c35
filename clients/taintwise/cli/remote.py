"""Sends a question to a running server, and turns the reply into the report that this process would make."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from taintwise.cli.inputs import FILE, BadInput
from taintwise_server.api.questions.catalog import Question
from taintwise_server.common.errors import InputError, printable
from taintwise_server.common.listeners import parse_address
from taintwise_server.manifests.objects import read_objects
from taintwise_simulator.objects.meta import Report

Answer = TypeVar("Answer", bound=Report)


SERVER_OPTIONS = (
    click.option(
        "--server",
        metavar="HOST:PORT",
        help="Ask a running server. -f then adds objects for this question only.",
    ),
    click.option("--server-tls", is_flag=True, help="Use TLS. Each of the next four implies it."),
    click.option("--server-ca", type=FILE, metavar="FILE", help="CA of the server's certificate."),
    click.option("--server-cert", type=FILE, metavar="FILE", help="Your certificate, for mutual TLS."),
    click.option("--server-key", type=FILE, metavar="FILE", help="Private key of --server-cert."),
    click.option("--server-name", metavar="NAME", help="The name in the server's certificate, if not HOST."),
    click.option(
        "--server-timeout",
        type=click.IntRange(1, 86400),
        metavar="SECONDS",
        help="How long to wait for the server's answer.  [default: 60]",
    ),
)


@dataclasses.dataclass(frozen=True)
class ServerFlags:
    server: str | None
    server_tls: bool
    server_ca: str | None
    server_cert: str | None
    server_key: str | None
    server_name: str | None
    server_timeout: int | None


def ask_server(
    question: Question[Answer], flags: ServerFlags, files: Sequence[str], tell: Callable[[str], None]
) -> Answer:
    # Imported here, so that commands on files do not pay for gRPC.
    from taintwise.client import connection, errors
    from taintwise.client.connection import what_if
    from taintwise_protos.taintwise.v1 import engine_pb2, engine_pb2_grpc
    from taintwise_server.api.questions.mirror import UnknownValueError, from_message, to_message

    address, rpc = str(parse_address("--server", flags.server or "").dialable), type(question).__name__
    method = engine_pb2.DESCRIPTOR.services_by_name["Engine"].methods_by_name[rpc]
    try:
        request = to_message(question, method.input_type)
    except UnicodeError:
        raise InputError("an argument is not UTF-8 text") from None
    # Read here, so that a fault is reported with its file and line.
    request.what_if.CopyFrom(what_if(body.decode() for _, body in read_objects(files, tell)))
    tell(f"Waiting for {address}")
    tls = connection.Tls(
        ca=flags.server_ca, cert=flags.server_cert, key=flags.server_key, server_name=flags.server_name
    )
    try:
        channel = connection.open_channel(
            address, tls if flags.server_tls or tls != connection.Tls() else None
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    try:
        with channel, connection.own_errors(address):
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
