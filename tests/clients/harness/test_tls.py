from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.clients.harness.interposer import Interposer


@pytest.fixture
def pair(tmp_path):
    """One self-signed certificate, for both ends."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    lifetime = [datetime.now(UTC) + timedelta(days=days) for days in (-1, 1)]
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *lifetime)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(hosts, critical=False).sign(key, SHA256())
    (tmp_path / "crt").write_bytes(certificate.public_bytes(Encoding.PEM))
    (tmp_path / "key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return tmp_path / "crt", tmp_path / "key"


@pytest.fixture
def interposer(server, pair):
    certificate, key = (path.read_bytes() for path in pair)
    credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, require_client_auth=True)
    with Interposer(server.channel, credentials) as interposer:
        yield interposer


def test_mutual_tls(harness, pair):
    certificate, key = map(str, pair)
    flags = ["--only", "Health.Check says", "--cacert", certificate]

    assert harness(*flags, "--cert", certificate, "--key", key).exit_code == 0
    assert harness(*flags, "--timeout", "1").exit_code == 1
