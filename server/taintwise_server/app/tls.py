"""A listener's certificate. Each new connection gets the newest sound one; open connections carry on."""

import ssl
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import grpc
from cryptography import x509

from taintwise_server.app.watched import Watched
from taintwise_server.common.clock import system_clock
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import KeyPair

_PEM_START = b"-----BEGIN"


class TlsMaterial(NamedTuple):
    context: ssl.SSLContext
    key: bytes
    chain: bytes
    client_authorities: bytes | None
    expires: datetime


class WatchedCertificate(Watched[TlsMaterial]):
    area = "certificate"

    def __init__(self, listener: str, pair: KeyPair, client_ca: Path | None = None) -> None:
        self.pair, self._client_ca = pair, client_ca
        super().__init__(listener, [*pair, *([client_ca] if client_ca else [])])

    def https_context(self) -> ssl.SSLContext:
        def use_newest(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
            connection.context = self.value.context

        context = self.pair.server_context()
        context.sni_callback = use_newest  # called for every handshake, also for one that names no server
        return context

    def grpc_credentials(self) -> grpc.ServerCredentials:
        served = self.value

        def newer() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            before, served = served, self.value
            return None if served is before else _for_grpc(served)

        return grpc.dynamic_ssl_server_credentials(_for_grpc(served), newer, self._client_ca is not None)  # type: ignore[arg-type]

    def _load(self) -> TlsMaterial:
        context = self.pair.server_context()
        chain, certificates = read_certificates(self.pair.certificate)
        authorities = read_certificates(self._client_ca)[0] if self._client_ca else None
        if authorities:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(self._client_ca)
        expires = certificates[0].not_valid_after_utc
        return TlsMaterial(context, _read(self.pair.key), chain, authorities, expires)

    def _adopt(self, value: TlsMaterial) -> None:
        if value.expires < system_clock() and value.chain != self.value.chain:
            raise InputError(f"{self.pair.certificate} expired on {value.expires:%Y-%m-%d}; renew it")


def read_certificates(path: Path) -> tuple[bytes, list[x509.Certificate]]:
    """Raises InputError, also for a bundle whose last certificate is cut short."""
    pem = _read(path)
    try:
        certificates = x509.load_pem_x509_certificates(pem)
    except ValueError:
        certificates = []
    if not certificates or pem.count(_PEM_START) != pem.count(b"-----END"):
        raise InputError(f"{path} holds no certificate, or only a part of one; give whole PEM certificates")
    return pem, certificates


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _for_grpc(material: TlsMaterial) -> grpc.ServerCertificateConfiguration:
    return grpc.ssl_server_certificate_configuration(
        [(material.key, material.chain)], material.client_authorities
    )
