"""The autoscaler's side of mutual TLS with the provider."""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import KeyPair

_FLIGHTS = 4  # more than either version of TLS needs


class ClientTls(NamedTuple):
    pair: KeyPair
    authority: Path  # of the provider's certificate

    def as_settings(self) -> dict[str, str]:
        """The keys of the autoscaler's --cloud-config."""
        files = {"cert": self.pair.certificate, "key": self.pair.key, "cacert": self.authority}
        return {key: str(path.absolute()) for key, path in files.items()}

    def rehearse(self, server: ssl.SSLContext, host: str) -> None:
        """Shakes hands in memory, since the autoscaler would only fail every loop. Raises InputError."""
        try:
            _shake_hands(self._context(), server, host)
        except OSError as error:
            raise InputError(
                f"the autoscaler could not connect with these certificates: {error.strerror or error}; "
                f"--cert must name {host} and come from {self.authority} (see --autoscaler-cacert), "
                "and --autoscaler-cert must match its key and come from --client-ca"
            ) from None

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # As Go does.
        context.hostname_checks_common_name = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(self.authority)
        context.load_cert_chain(*self.pair, password=lambda: b"")
        return context


def _shake_hands(client: ssl.SSLContext, server: ssl.SSLContext, host: str) -> None:
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=host), server.wrap_bio(up, down, server_side=True)
    for end in ends * _FLIGHTS:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
