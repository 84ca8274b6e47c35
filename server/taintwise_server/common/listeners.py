"""Addresses to listen on, and the certificates that go with them."""

import ipaddress
import re
import ssl
from pathlib import Path
from typing import NamedTuple

from taintwise_server.common.errors import InputError

_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def is_wildcard(self) -> bool:
        return self.host in _LOOPBACK_OF_WILDCARD

    @property
    def dialable(self) -> "Address":
        """How another container of the pod reaches a listener on this address."""
        return self._replace(host=_LOOPBACK_OF_WILDCARD.get(self.host, self.host))


def parse_address(flag: str, text: str) -> Address:
    parts = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([-\w.]*)):([0-9]{1,5})", text, re.ASCII)
    if parts is None or int(parts[3]) > 65535:
        raise InputError(f"{flag} is {text!r}: not an address; write HOST:PORT, such as 127.0.0.1:8086")
    return Address(parts[1] or parts[2] or "0.0.0.0", int(parts[3]))


def cannot_listen(flag: str, address: Address) -> InputError:
    return InputError(f"{flag} is {address}: it is in use, or not an address of this machine; choose another")


class KeyPair(NamedTuple):
    certificate: Path
    key: Path

    def server_context(self) -> ssl.SSLContext:
        """Raises InputError, so it also serves to check the pair."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.certificate, self.key, password=lambda: b"")
        except OSError as error:
            message = (
                f"cannot use certificate {self.certificate} with key {self.key}: {error.strerror or error}"
            )
            raise InputError(f"{message}; give a PEM certificate and its own unencrypted key") from None
        return context


class Listener(NamedTuple):
    address: Address
    key_pair: KeyPair | None = None  # None: plaintext
    client_ca: Path | None = None  # set: only clients with a certificate from this authority
