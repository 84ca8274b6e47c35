"""A certificate authority for tests."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_PLAIN_CHANNEL = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


class Authority:
    def __init__(self, directory, name="authority"):
        self._directory, self._key = directory, ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        self.path = directory / f"{name}.crt"
        self.path.write_bytes(self._sign(self._name, self._key, 30, x509.BasicConstraints(True, None)))

    def issue(self, name, host="127.0.0.1", days=20):
        """Writes NAME.crt and NAME.key, and returns their paths."""
        key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
        hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))])
        paths = self._directory / f"{name}.crt", self._directory / f"{name}.key"
        paths[0].write_bytes(self._sign(subject, key, days, hosts))
        paths[1].write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return paths

    def channel(self, address, pair=None):
        """A connection of its own, which trusts this authority."""
        certificate, key = (path.read_bytes() for path in pair) if pair else (None, None)
        credentials = grpc.ssl_channel_credentials(self.path.read_bytes(), key, certificate)
        return grpc.secure_channel(address, credentials, _PLAIN_CHANNEL)

    def _sign(self, subject, key, days, extension):
        lifetime = [datetime.now(UTC) + timedelta(days=offset) for offset in (-10, days)]
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), *lifetime
        )
        return (
            builder.add_extension(extension, critical=False)
            .sign(self._key, SHA256())
            .public_bytes(Encoding.PEM)
        )
