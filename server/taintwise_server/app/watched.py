"""Values that follow their files. Polling is the one way that works on every volume, ConfigMaps included."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import grpc
from cryptography import x509

from taintwise_server.common.clock import system_clock
from taintwise_server.common.controller import Backoff, Controller, Resync
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import KeyPair
from taintwise_server.config.loader import ConfigSource
from taintwise_server.config.schema import Config
from taintwise_server.events.journal import Journal
from taintwise_server.manifests.documents import read_single_document

Value = TypeVar("Value")
_POLL_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 5
_log = logging.getLogger(__name__)
_PEM_START = b"-----BEGIN"


class Watched(Generic[Value]):
    area: str

    def __init__(self, subject: str, paths: Sequence[Path]) -> None:
        """Loads the first value. Raises InputError."""
        self.subject = subject
        self.fault = ""  # why the files as they stand are not in use
        self.reloads = self.failures = 0
        self.listeners: list[Callable[[], None]] = []  # hear of each new value
        # A pipe can be read only once.
        self._paths = [path for path in paths if path.is_file()]
        self._judged = self._seen = self._read()
        self._untold: list[Callable[[], None]] = []
        self.value = self._load()

    def _load(self) -> Value:
        """Raises InputError. It may run in a thread."""
        raise NotImplementedError

    def _adopt(self, value: Value) -> None:
        """Puts a later value to use, or raises InputError having changed nothing."""
        raise NotImplementedError

    def controller(self, journal: Journal) -> Controller[str]:
        return Controller(
            self.area,
            lambda _: self._poll(journal),
            resync=Resync(_POLL_SECONDS, lambda: [self.subject] if self._paths else []),
            backoff=Backoff(_POLL_SECONDS, _LONGEST_RETRY_SECONDS),
        )

    async def _poll(self, journal: Journal) -> None:
        previous, self._seen = self._seen, await asyncio.to_thread(self._read)
        # Files that still change are being written, and half of one may well be valid.
        if self._seen == previous != self._judged:
            await self._reload(self._seen, journal)
        while self._untold:
            self._untold[0]()
            del self._untold[0]

    def _read(self) -> list[bytes | None]:
        return list(map(_content, self._paths))

    async def _reload(self, contents: list[bytes | None], journal: Journal) -> None:
        try:
            value = await asyncio.to_thread(self._load)
            if self._read() != contents:
                return
            self._adopt(value)
        except InputError as error:
            self._judged, self.fault = contents, str(error)
            self.failures += 1
            _log.error("keeping the old %s (%s): %s", self.area, self.subject, error)
            return
        self._judged, self.fault, self.value = contents, "", value
        self.reloads += 1
        _log.info("reloaded the %s (%s)", self.area, self.subject)
        journal.note(self.area, self.subject, "reloaded")
        self._untold = list(self.listeners)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


class WatchedConfig(Watched[Config]):
    area = "configuration"

    def __init__(self, source: ConfigSource) -> None:
        self._source = source
        # Set this before following the file. It raises InputError for a change that needs a restart.
        self.apply: Callable[[Config], None] | None = None
        super().__init__(source.path or "flags", [Path(source.path)] if source.path else [])

    def _load(self) -> Config:
        # An empty file is valid, and would remove every group. But it is what a failed `>` leaves.
        if self.apply and read_single_document(self.subject) is None:
            raise InputError(f"{self.subject}: it is empty; write {{}} if you mean to remove every setting")
        return self._source.load()

    def _adopt(self, value: Config) -> None:
        assert self.apply
        self.apply(value)


class TlsMaterial(NamedTuple):
    context: ssl.SSLContext
    key: bytes
    chain: bytes
    client_authorities: bytes | None
    expires: datetime


class WatchedCertificate(Watched[TlsMaterial]):
    """Each new connection gets the newest sound one; open connections carry on."""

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
