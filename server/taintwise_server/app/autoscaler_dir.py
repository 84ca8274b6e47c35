"""Writes all that the autoscaler needs into one folder: flags, certificates and a kubeconfig."""

import base64
import ipaddress
import logging
import math
import os
import ssl
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from taintwise_server.app.watched import WatchedCertificate
from taintwise_server.common.clock import system_clock
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import Address, KeyPair
from taintwise_server.config.autoscaler_flags import Wiring, autoscaler_flags
from taintwise_server.config.schema import Config
from taintwise_server.kube.credentials import SERVICE_ACCOUNT, Credentials
from taintwise_server.manifests.documents import read_single_document
from taintwise_simulator.objects.meta import Manifest

PRIVATE = 0o600
# The autoscaler's container may run as another user.
PUBLIC = 0o644
_LIFETIME = timedelta(days=3650)
_RENEWAL_MARGIN = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)
_FLIGHTS = 4  # more than either version of TLS needs
# For the wait for the group's lock, and for our answer to arrive before the autoscaler gives up.
_TIMEOUT_MARGIN_SECONDS = 10
_log = logging.getLogger(__name__)
_PATH_KEYS = ("tokenFile", "client-certificate", "client-key")


def write_file(path: Path, content: bytes, mode: int = PUBLIC) -> None:
    """A reader sees the old content or the new, never a part."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
            draft.write(content)
        os.chmod(draft.name, mode)
        os.replace(draft.name, path)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; give --autoscaler-dir a writable folder"
        ) from None


def ensure_certificate(pair: KeyPair, hosts: Collection[str]) -> None:
    """The autoscaler reads it once, so a sound pair that names these hosts is kept until it nears expiry."""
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


class ClientTls(NamedTuple):
    pair: KeyPair
    authority: Path  # of the provider's certificate

    def as_settings(self) -> dict[str, str]:
        """The keys of the autoscaler's --cloud-config."""
        files = {"cert": self.pair.certificate, "key": self.pair.key, "cacert": self.authority}
        return {key: str(path.absolute()) for key, path in files.items()}

    def check_handshake(self, server: ssl.SSLContext, host: str) -> None:
        """Tries a handshake in memory, since the autoscaler would only fail every loop. Raises InputError."""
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


class TlsListener(NamedTuple):
    """A TLS listener that is bound."""

    address: Address
    certificate: WatchedCertificate


@dataclass(frozen=True)
class AutoscalerDirectory:
    path: Path
    # Whose credentials the autoscaler uses. None: its pod's service account.
    kubeconfig: str | None = None
    client: ClientTls | None = None  # for a provider port with mutual TLS

    @property
    def key_pair(self) -> KeyPair:
        return KeyPair(self.path / "tls.crt", self.path / "tls.key")

    def prepare(self, addresses: list[Address], cluster: Credentials | None) -> None:
        hosts = {address.dialable.host for address in addresses}
        # A kubeconfig's server name applies to every host that the client talks to.
        if cluster and cluster.endpoint.tls_server_name:
            hosts.add(cluster.endpoint.tls_server_name)
        ensure_certificate(self.key_pair, hosts)

    def write(
        self,
        settings: Config,
        longest_write: timedelta,
        provider: Address,
        expander: TlsListener,
        view: TlsListener | None,
        cluster: Credentials | None,
    ) -> list[str]:
        """Returns the flags."""
        wiring = Wiring(
            self.path / "cloud-config.yaml",
            expander.address.dialable,
            expander.certificate.pair.certificate.absolute(),
            self.path / "kubeconfig" if view else None,
        )
        flags = autoscaler_flags(settings, wiring)
        if odd := next((flag for flag in flags if not flag.isprintable()), None):
            raise InputError(f"the autoscaler's flag {odd!r} holds an invisible character; remove that")
        timeout = math.ceil(longest_write.total_seconds()) + _TIMEOUT_MARGIN_SECONDS
        connection = {"address": str(provider.dialable), "grpc_timeout": f"{timeout}s"}
        connection |= self.client.as_settings() if self.client else {}
        write_file(wiring.cloud_config, yaml.safe_dump(connection).encode())
        if view and wiring.view_kubeconfig:
            self._write_kubeconfig(wiring.view_kubeconfig, view, cluster)
        # Last, so that whoever waits for this file finds the others.
        write_file(self.path / "flags", "".join(f"{flag}\n" for flag in flags).encode())
        return flags

    def _write_kubeconfig(self, path: Path, view: TlsListener, cluster: Credentials | None) -> None:
        if cluster and cluster.endpoint.proxy_url:
            _log.warning("a proxy-url would also apply to the view; give the autoscaler HTTPS_PROXY instead")
        user = autoscaler_user(self.kubeconfig)
        content = render_kubeconfig(view.address, view.certificate.value.chain, cluster, user)
        write_file(
            path, content, PUBLIC if user.keys() <= set(_PATH_KEYS) else PRIVATE
        )  # paths are no secret


def autoscaler_user(kubeconfig: str | None) -> Manifest:
    """The current user of a kubeconfig or, with None, the service account of the autoscaler's own pod."""
    if kubeconfig is None:
        return {"tokenFile": str(SERVICE_ACCOUNT / "token")}
    path = Path(kubeconfig).expanduser().absolute()
    document = read_single_document(path)
    try:
        assert isinstance(document, dict)
        context = _entry(document, "context", document["current-context"])
        return _with_absolute_paths(
            _entry(document, "user", context["user"]) if context.get("user") else {}, path.parent
        )
    except (AssertionError, AttributeError, KeyError, StopIteration, TypeError):
        raise InputError(
            f"{kubeconfig}: it has no current context with a user; check `kubectl config view`"
        ) from None


def render_kubeconfig(
    view: Address, certificate: bytes, cluster: Credentials | None, user: Manifest
) -> bytes:
    """Our view as the server, trust for both hosts, and the autoscaler's own credentials."""
    entry: Manifest = {"server": f"https://{view}"}
    if cluster and cluster.endpoint.insecure:
        entry["insecure-skip-tls-verify"] = True
    else:
        authorities = b"\n".join([certificate, _authorities_of(cluster)])
        entry["certificate-authority-data"] = base64.b64encode(authorities).decode()
    if cluster and cluster.endpoint.tls_server_name:
        entry["tls-server-name"] = cluster.endpoint.tls_server_name
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "taintwise-view", "cluster": entry}],
        "users": [{"name": "autoscaler", "user": user}],
        "contexts": [
            {"name": "taintwise-view", "context": {"cluster": "taintwise-view", "user": "autoscaler"}}
        ],
        "current-context": "taintwise-view",
    }
    return yaml.safe_dump(config, sort_keys=False).encode()


def _entry(document: Manifest, section: str, name: str) -> Manifest:
    entry: Manifest = next(
        item.get(section) or {} for item in document[f"{section}s"] if item["name"] == name
    )
    return {key: value for key, value in entry.items() if value not in ("", None)}


def _with_absolute_paths(user: Manifest, directory: Path) -> Manifest:
    """A kubeconfig's paths are relative to its own folder."""
    user = {key: str(directory / value) if key in _PATH_KEYS else value for key, value in user.items()}
    if "/" in user.get("exec", {}).get("command", ""):
        user["exec"] = {**user["exec"], "command": str(directory / user["exec"]["command"])}
    return user


def _authorities_of(cluster: Credentials | None) -> bytes:
    if cluster is None or cluster.ca_pem:
        return (cluster and cluster.ca_pem) or b""
    # Naming our certificate turns the system's authorities off, so they must be named too.
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, system)).encode()
