"""What both clients share: how to connect, how to send manifests, and what a failed call becomes."""

import json
import os
import re
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PurePath
from typing import Any, TypeAlias

import grpc

from taintwise.client import errors
from taintwise.client.errors import InvalidRequestError
from taintwise_protos.taintwise.v1 import engine_pb2 as pb

DEFAULT_ADDRESS = "127.0.0.1:8086"
DEFAULT_TIMEOUT = 60.0
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\]):\d+")
_ERRORS: dict[str, type[errors.TaintwiseError]] = {
    "INVALID_ARGUMENT": errors.InvalidRequestError,
    "NOT_FOUND": errors.NotFoundError,
    "FAILED_PRECONDITION": errors.NotFoundError,
    "UNAVAILABLE": errors.UnavailableError,
    "RESOURCE_EXHAUSTED": errors.UnavailableError,
    "DEADLINE_EXCEEDED": errors.DeadlineError,
}
# A manifest, or YAML or JSON text with any number of them.
Source: TypeAlias = Mapping[str, Any] | str
Objects: TypeAlias = Source | Iterable[Source]


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM files. Without `ca` public authorities are trusted. `cert` and `key` are for mutual TLS."""

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str | None = None  # the name in the server's certificate, if the address has another


def open_channel(address: str, tls: Tls | None) -> grpc.Channel:
    if tls is None:
        return grpc.insecure_channel(address, _options(address, tls))
    return grpc.secure_channel(address, _credentials(tls), _options(address, tls))


def open_async_channel(address: str, tls: Tls | None) -> grpc.aio.Channel:
    if tls is None:
        return grpc.aio.insecure_channel(address, _options(address, tls))
    return grpc.aio.secure_channel(address, _credentials(tls), _options(address, tls))


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    """Raises ValueError. gRPC itself would take a bad file, and later only fail to connect."""
    if (tls.cert is None) != (tls.key is None):
        raise ValueError("a client certificate and its key go together; give both or neither")
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls.ca is not None:
        with _reading(f"the authority {os.fspath(tls.ca)}"):
            trial.load_verify_locations(tls.ca)
    if tls.cert is not None and tls.key is not None:
        with _reading(f"the certificate {os.fspath(tls.cert)} with the key {os.fspath(tls.key)}"):
            trial.load_cert_chain(tls.cert, tls.key, password=lambda: b"")
    return grpc.ssl_channel_credentials(
        *(None if path is None else Path(path).read_bytes() for path in (tls.ca, tls.key, tls.cert))
    )


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"cannot use {what}: {error.strerror or error}; give unencrypted PEM") from None


def _options(address: str, tls: Tls | None) -> list[tuple[str, int | str]]:
    # The devices of a large cluster exceed gRPC's usual 4 MiB.
    chosen: list[tuple[str, int | str]] = [("grpc.max_receive_message_length", -1)]
    if _LOOPBACK.fullmatch(address):
        chosen.append(("grpc.enable_http_proxy", 0))
    if tls and tls.server_name:
        chosen.append(("grpc.ssl_target_name_override", tls.server_name))
    return chosen


@contextmanager
def own_errors(address: str) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        code, details = error.code().name, error.details() or ""
        wording = {
            "UNAVAILABLE": f"cannot reach {address}; check the address, and whether it needs TLS: {details}",
            "DEADLINE_EXCEEDED": f"{address} did not answer in time",
            "UNIMPLEMENTED": f"{address} does not serve this call of taintwise.v1.Engine: {details}",
        }
        raise _ERRORS.get(code, errors.TaintwiseError)(wording.get(code, details), code) from error


def what_if(objects: Objects) -> pb.WhatIf:
    return pb.WhatIf(manifests=as_texts(objects))


def as_texts(objects: Objects) -> list[str]:
    """Text keeps every integer exact, which a Struct does not."""
    sources = [objects] if isinstance(objects, Mapping | str | PurePath) else objects
    try:
        return [
            source if isinstance(source, str) else json.dumps(source, default=_plain) for source in sources
        ]
    except (TypeError, ValueError) as error:
        raise InvalidRequestError(f"not a manifest: {error}", "INVALID_ARGUMENT") from None


def names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _plain(value: object) -> object:
    """YAML loaders turn timestamps into dates."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}; give dicts, or the text of a file")
