"""Calls to the upstream."""

import logging
import ssl
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from taintwise_protos.autoscaler.externalgrpc_pb2_grpc import CloudProviderStub
from taintwise_server.backends.backend import PassedOn
from taintwise_server.common.errors import InputError
from taintwise_server.config.backends import GrpcConfig

# With these, the upstream itself may have said nothing.
UNANSWERED = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")
_OPTIONS = (
    ("grpc.max_receive_message_length", 256 << 20),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_retries", 0),  # not even where a service config in DNS asks for them
    ("grpc.enable_http_proxy", 0),
)
_log = logging.getLogger(__name__)


class Upstream:
    def __init__(self, config: GrpcConfig) -> None:
        """Raises InputError."""
        self.address, self._config = config.address, config
        self._pems = self._read_pems()
        self._connect()

    async def call(self, method: str, request: Message) -> Any:
        """Raises PassedOn."""
        try:
            reply = await getattr(self._stub, method)(request, timeout=self._config.timeout.seconds)
        except grpc.aio.AioRpcError as error:
            message = f"{method} of the provider at {self.address}: {error.details() or error.code().name}"
            raise PassedOn(error.code().name, message) from None
        if reply is None:
            raise PassedOn("INTERNAL", f"{method} of the provider at {self.address}: its reply is unreadable")
        return reply

    async def renew_certificates(self) -> None:
        try:
            pems = self._read_pems()
        except InputError as error:
            _log.debug("keeping the old certificates: %s", error)
            return
        if pems != self._pems:
            self._pems, old = pems, self._channel
            self._connect()
            await old.close(self._config.timeout.seconds)

    async def close(self) -> None:
        await self._channel.close()

    def _connect(self) -> None:
        if any(self._pems):
            credentials = grpc.ssl_channel_credentials(*self._pems)
            self._channel = grpc.aio.secure_channel(self.address, credentials, _OPTIONS)
        else:
            self._channel = grpc.aio.insecure_channel(self.address, _OPTIONS)
        self._stub = CloudProviderStub(self._channel)

    def _read_pems(self) -> tuple[bytes | None, bytes | None, bytes | None]:
        """gRPC would take bad files quietly, and fail each connection without naming them."""
        config, trial = self._config, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        what = f"backend.cacert {config.cacert}"
        try:
            if config.cacert:
                trial.load_verify_locations(config.cacert)
            what = f"backend.cert {config.cert} and backend.key {config.key}"
            if config.cert:
                trial.load_cert_chain(config.cert, config.key, password="")
            return _read(config.cacert), _read(config.key), _read(config.cert)
        except ssl.SSLError:
            raise InputError(f"cannot use {what}: not matching, unencrypted PEM") from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {what}: {error}") from None


def _read(path: str) -> bytes | None:
    return Path(path).read_bytes() if path else None
