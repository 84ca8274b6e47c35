"""Runs the real grpcurl. Requests and replies pass through it as protobuf's JSON."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, json_format, message_factory
from grpc import StatusCode

import taintwise_protos
from taintwise.harness.checks import CheckFailed
from taintwise_server.api.services.hosting import PROBE_HEADER

_IMPORT_ROOT = Path(taintwise_protos.__file__).parent.parent
_STATUS_OF_EXIT = {64 + status.value[0]: status for status in StatusCode}


class StatusError(CheckFailed):
    def __init__(self, status: StatusCode, said: str) -> None:
        super().__init__(f"{status.name}: {said.partition('Message:')[2].strip() or said.strip()}")
        self.status = status


@dataclass(frozen=True)
class Grpcurl:
    program: str
    address: str
    flags: Sequence[str]  # how to connect, and how long to wait
    by_reflection: bool

    def call(self, method: Any, request: dict[str, Any]) -> Any:
        """`method` is a descriptor. Of a stream, the first reply is returned. Raises CheckFailed."""
        body = json_format.MessageToJson(message_factory.GetMessageClass(method.input_type)(**request))
        with self._schema_flags(method.containing_service.file) as schema:
            command = [*self._command(*schema, "-d", "@"), method.full_name]
            printed = _run(command, body, first_reply_only=method.server_streaming)
        try:
            reply = json.loads(printed, object_hook=_without_empty_any)
            return json_format.ParseDict(reply, message_factory.GetMessageClass(method.output_type)())
        except (json.JSONDecodeError, json_format.ParseError) as error:
            raise CheckFailed(f"the reply is not a {method.output_type.name}: {error}") from None

    def list(self, *service: str) -> Sequence[str]:
        """By reflection: the server's services, or the methods of one."""
        return _run([*self._command(), "list", *service], "").split()

    def _command(self, *flags: str) -> Sequence[str]:
        common = ("-max-msg-sz", str(2**30), "-H", f"{PROBE_HEADER}: true")
        return [self.program, *self.flags, *common, *flags, self.address]

    @contextmanager
    def _schema_flags(self, file: Any) -> Iterator[Sequence[str]]:
        if self.by_reflection:
            yield ()
        elif (_IMPORT_ROOT / file.name).exists():
            yield ("-import-path", str(_IMPORT_ROOT), "-proto", file.name)
        else:  # gRPC's health package has its descriptor but no .proto file.
            with tempfile.NamedTemporaryFile() as protoset:
                described = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
                protoset.write(descriptor_pb2.FileDescriptorSet(file=[described]).SerializeToString())
                protoset.flush()
                yield ("-protoset", protoset.name)


@dataclass(frozen=True)
class Service:
    grpcurl: Grpcurl
    descriptor: Any

    def call(self, method: str, **request: Any) -> Any:
        return self.grpcurl.call(self.descriptor.methods_by_name[method], request)

    def call_if_implemented(self, method: str, **request: Any) -> Any:
        """None for UNIMPLEMENTED, which is how a server declines an optional call."""
        try:
            return self.call(method, **request)
        except StatusError as error:
            if error.status is StatusCode.UNIMPLEMENTED:
                return None
            raise

    def expect_refusal(self, status: StatusCode, method: str, **request: Any) -> None:
        try:
            self.call(method, **request)
        except StatusError as error:
            if error.status is not status:
                raise CheckFailed(f"expected {status.name}, got {error}") from None
        else:
            raise CheckFailed(f"expected {status.name}, but the call was accepted")


def _without_empty_any(fields: dict[str, Any]) -> dict[str, Any]:
    """grpcurl prints an empty Any with a type that no parser can look up."""
    return {} if fields.get("@type") == "" else fields


def _run(command: Sequence[str], body: str, first_reply_only: bool = False) -> str:
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as stdin:
        stdin.write(body.encode())
        stdin.seek(0)
        process = subprocess.Popen(
            command, stdin=stdin, stdout=pipe, stderr=pipe, encoding="utf-8", errors="replace"
        )
    with process:
        if first_reply_only and (reply := _first_reply(process)):
            return reply
        printed, said = process.communicate()
    if process.returncode in _STATUS_OF_EXIT:
        raise StatusError(_STATUS_OF_EXIT[process.returncode], said)
    if process.returncode:
        raise CheckFailed(f"grpcurl failed: {said.strip()}")
    return printed


def _first_reply(process: "subprocess.Popen[str]") -> str:
    lines = []
    for line in process.stdout or ():
        lines.append(line)
        if line.rstrip() in ("}", "{}"):
            process.terminate()
            break
    return "".join(lines)
