"""Our listeners' certificate. The autoscaler reads it once, so it must outlive our restarts."""

import ipaddress
from collections.abc import Collection
from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from taintwise_server.app.autoscaler_dir.files import PRIVATE, write_file
from taintwise_server.common.clock import system_clock
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import KeyPair

_LIFETIME = timedelta(days=3650)
_RENEWAL_MARGIN = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)


def ensure_certificate(pair: KeyPair, hosts: Collection[str]) -> None:
    """Keeps the pair that is there if it is sound, names these hosts and is not about to expire."""
    names = [_name(host) for host in sorted({"localhost", "127.0.0.1", "::1", *hosts})]
    if _still_serves(pair, names):
        return
    key = ec.generate_private_key(ec.SECP256R1())
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_file(pair.key, key_pem, PRIVATE)
    write_file(pair.certificate, _self_signed(key, names).public_bytes(serialization.Encoding.PEM))


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _still_serves(pair: KeyPair, names: list[x509.GeneralName]) -> bool:
    try:
        pair.server_context()
        certificate = x509.load_pem_x509_certificate(pair.certificate.read_bytes())
        covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (InputError, ValueError, x509.ExtensionNotFound):
        return False
    return set(names) <= set(covered) and certificate.not_valid_after_utc > system_clock() + _RENEWAL_MARGIN


def _self_signed(key: ec.EllipticCurvePrivateKey, names: list[x509.GeneralName]) -> x509.Certificate:
    subject, now = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "taintwise")]), system_clock()
    return (
        x509.CertificateBuilder(
            subject,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - _CLOCK_SKEW,
            now + _LIFETIME,
        )
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        # No authority: the autoscaler trusts it beside the cluster's, and it must not vouch for another host.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
