"""Where an API server is, what proves who we are, and the TLS context for the two."""

import ipaddress
import ssl
import tempfile
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeAlias
from urllib.parse import urlsplit

# A path is read again from time to time, because its file may be rotated.
Material: TypeAlias = Path | bytes | None


class LoginError(Exception):
    """Credentials could not be obtained. The message holds no secret."""


@dataclass(frozen=True)
class Login:
    authorization: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    seconds: float = field(default=60.0, compare=False)  # until it is fetched again


class LoginSource(Protocol):
    async def fetch(self) -> Login:
        """Raises LoginError."""


@dataclass(frozen=True, repr=False)
class StoredLogin:
    authorization: str = ""
    token_file: Path | None = None
    certificate: Material = None
    key: Material = None

    async def fetch(self) -> Login:
        token = read(self.token_file).decode(errors="replace")
        if self.token_file and not token.strip():
            raise LoginError(f"the token file {self.token_file} is empty")
        return Login(bearer(token) or self.authorization, read(self.certificate), read(self.key))


def bearer(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise LoginError("the token holds a line break or another character that a header cannot carry")
    return token and f"Bearer {token}"


def read(material: Material) -> bytes:
    try:
        return material.read_bytes() if isinstance(material, Path) else material or b""
    except OSError as error:
        raise LoginError(f"cannot read {material!s}: {error.strerror}") from None


@dataclass(frozen=True)
class Endpoint:
    server: str
    authority: Material = None  # None: the system's authorities
    insecure: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = None

    def proxy(self) -> str | None:
        """The configured proxy, or else the environment's, which never applies to loopback."""
        if self.proxy_url:
            return self.proxy_url
        url, proxies = urlsplit(self.server), urllib.request.getproxies_environment()
        proxy = proxies.get(url.scheme)
        exempt = f"localhost,127.0.0.0/8,::1,{proxies.get('no', '')}".split(",")
        if not proxy or any(_covers(entry.strip(), url.hostname or "", url.netloc) for entry in exempt):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def tls_context(self, authority: bytes, login: Login) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Like kubectl, trust any certificate of the bundle, even one that is not a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority:
            _trust(context, authority)
        else:
            context.load_default_certs()
        if login.certificate or login.key:
            _present(context, login)
        return context


def _covers(entry: str, host: str, host_and_port: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        name = entry.lower().lstrip("*.")
        return entry == "*" or (
            bool(name) and any(f".{own}".endswith(f".{name}") for own in (host, host_and_port))
        )


def _trust(context: ssl.SSLContext, authority: bytes) -> None:
    try:
        context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
    except (ssl.SSLError, ValueError):
        raise LoginError("the certificate authority is not a PEM certificate") from None


def _present(context: ssl.SSLContext, login: Login) -> None:
    # The ssl module reads keys only from files.
    with tempfile.NamedTemporaryFile() as file:
        file.write(login.certificate + b"\n" + login.key)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise LoginError(
                "the client certificate and key are not a matching, unencrypted PEM pair"
            ) from None
