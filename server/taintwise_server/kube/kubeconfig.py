"""Reads a kubeconfig or the pod's service account, and runs credential plugins.

The only module that imports `kubernetes`.
That library's own runner cannot end a plugin that hangs, and its loader answers a
plugin's failure by going on anonymously.
"""

import asyncio
import base64
import math
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec
import yaml
from kubernetes.config import ConfigException
from kubernetes.config.incluster_config import InClusterConfigLoader
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader
from msgspec import Struct, field

from taintwise_server.kube.login import (
    Endpoint,
    Login,
    LoginError,
    LoginSource,
    Material,
    StoredLogin,
    bearer,
    read,
)
from taintwise_simulator.objects.codec import convert
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Manifest, Model, Time

# Renewing after this share of a token's life keeps it from expiring on its way to the server.
_LIFE_USED = 0.9
_SHORTEST_LIFE = 1.0
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class _Variable(Model, frozen=True):
    name: str
    value: str = ""


class PluginEntry(Model, frozen=True):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"
    install_hint: str = ""


class _Status(Model, frozen=True):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Time | None = None


class _Answer(Model, frozen=True):
    api_version: str
    status: _Status


@dataclass(frozen=True, repr=False)
class ExecPlugin:
    entry: PluginEntry
    cluster: Manifest
    timeout: float = 60.0

    async def fetch(self) -> Login:
        status = self._parse(await self._run())
        certificate, key = status.client_certificate_data or "", status.client_key_data or ""
        if not (status.token or (certificate and key)):
            raise self._error("gave neither a token nor a certificate with its key")
        expiry = status.expiration_timestamp
        life = (expiry - datetime.now(UTC)).total_seconds() if expiry else math.inf
        seconds = max(life * _LIFE_USED, _SHORTEST_LIFE)
        return Login(bearer(status.token or ""), certificate.encode(), key.encode(), seconds)

    async def _run(self) -> bytes:
        interactive = self.entry.interactive_mode != "Never" and bool(sys.stdin) and sys.stdin.isatty()
        process = await self._spawn(interactive)
        try:
            async with asyncio.timeout(None if interactive else self.timeout):
                output, complaint = await process.communicate()
        except TimeoutError:
            raise self._error(f"did not finish within {self.timeout:g} s") from None
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            said = (complaint or b"").decode(errors="replace").strip()[-500:]
            raise self._error(f"exited with status {process.returncode}: {said}".removesuffix(": "))
        return output

    async def _spawn(self, interactive: bool) -> asyncio.subprocess.Process:
        try:
            return await asyncio.create_subprocess_exec(
                self.entry.command,
                *self.entry.args,
                env=self._environment(interactive),
                stdin=None if interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=None if interactive else asyncio.subprocess.PIPE,
            )
        except OSError as error:
            raise self._error(f"cannot be run: {error.strerror}. {self.entry.install_hint}".strip()) from None

    def _environment(self, interactive: bool) -> dict[str, str]:
        cluster = {"cluster": self.cluster} if self.entry.provide_cluster_info else {}
        spec = {"interactive": interactive, **cluster}
        request = {"apiVersion": self.entry.api_version, "kind": "ExecCredential", "spec": spec}
        variables = {variable.name: variable.value for variable in self.entry.env}
        return {**os.environ, **variables, "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()}

    def _parse(self, output: bytes) -> _Status:
        try:
            answer = msgspec.json.decode(output, type=_Answer)
        except msgspec.DecodeError as error:
            raise self._error(f"did not print an ExecCredential: {error}") from None
        if answer.api_version != self.entry.api_version:
            raise self._error(f"answered in {answer.api_version}, not in {self.entry.api_version}")
        return answer.status

    def _error(self, problem: str) -> LoginError:
        return LoginError(f"the exec plugin {self.entry.command} {problem}")


class Account(NamedTuple):
    endpoint: Endpoint
    logins: LoginSource
    impersonation: tuple[tuple[str, str], ...] = ()


class _Cluster(Struct, rename="kebab"):
    server: str
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Manifest] = []


class _User(Struct, rename="kebab"):
    token_file: str = field(default="", name="tokenFile")
    exec: PluginEntry | None = None
    auth_provider: Manifest | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


def read_service_account(directory: Path) -> Account:
    token, authority, loaded = directory / "token", directory / "ca.crt", SimpleNamespace(api_key={})
    try:
        InClusterConfigLoader(str(token), str(authority), environ=os.environ).load_and_set(loaded)
    except (ConfigException, OSError) as error:
        raise LoginError(f"{error} Outside a pod, pass --kubeconfig FILE or -f FILE") from None
    return Account(Endpoint(loaded.host, authority), StoredLogin(token_file=token))


def read_kubeconfig(paths: Sequence[Path], context: str = "") -> Account:
    """By default the current context. Raises LoginError."""
    try:
        return _account(_merged(paths, context))
    except (ConfigException, FieldError) as error:
        raise LoginError(str(error).removeprefix("Invalid kube-config file. ")) from None
    except (TypeError, AttributeError, ValueError, KeyError) as error:
        # The library checks neither the file's shape nor its base64.
        raise LoginError(f"it is malformed ({error}); compare it with `kubectl config view`") from None


def _merged(paths: Sequence[Path], context: str) -> Manifest:
    """As in kubectl, the first file to set a name or the current context wins."""
    merged: Manifest = {"current-context": context, "clusters": [], "users": [], "contexts": []}
    documents = {path: _parse(path, "it" if len(paths) == 1 else str(path)) for path in paths}
    if not any(documents.values()):
        raise LoginError("it is empty")
    for path, document in documents.items():
        merged["current-context"] = merged["current-context"] or document.get("current-context")
        for section in ("cluster", "user", "context"):
            taken = {entry["name"] for entry in merged[f"{section}s"]}
            for entry in (each for each in document.get(f"{section}s") or () if each["name"] not in taken):
                _resolve_paths(entry.get(section) or {}, path.absolute().parent)
                merged[f"{section}s"].append(entry)
    names = [entry["name"] for entry in merged["contexts"]]
    if context and context not in names:
        raise LoginError(
            f"it has no context {context!r}; `kubectl config get-contexts` lists its {len(names)}"
        )
    if not merged["current-context"]:
        raise LoginError("it has no current-context; choose one with `kubectl config use-context`")
    return merged


def _resolve_paths(entry: Manifest, directory: Path) -> None:
    """A relative path starts at the file that holds it."""
    for key in ("certificate-authority", "client-certificate", "client-key", "tokenFile"):
        if entry.get(key):
            entry[key] = str(directory / entry[key])
    if isinstance(plugin := entry.get("exec"), dict) and "/" in str(plugin.get("command")):
        plugin["command"] = str(directory / plugin["command"])


def _parse(path: Path, called: str) -> Manifest:
    try:
        document = yaml.safe_load(read(path)) or {}
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise LoginError(f"{called} is not valid YAML{line}") from None
    if not isinstance(document, dict):
        raise LoginError(f"{called} is not a kubeconfig")
    return document


def _account(document: Manifest) -> Account:
    context = KubeConfigLoader(document).current_context["context"]
    written_user = _entry(document, "user", context["user"]) if context.get("user") else {}
    cluster = convert(_entry(document, "cluster", context["cluster"]), _Cluster)
    user = convert(written_user, _User)
    _check(cluster, user)
    for key in ("exec", "tokenFile"):  # read anew for as long as we run, which the loader does not do
        written_user.pop(key, None)
    authority, stored = _load(document, user)
    if authority and cluster.insecure_skip_tls_verify:
        raise LoginError("it has both a certificate authority and insecure-skip-tls-verify; remove one")
    endpoint = Endpoint(
        cluster.server.rstrip("/"),
        authority,
        cluster.insecure_skip_tls_verify,
        cluster.tls_server_name or None,
        cluster.proxy_url or None,
    )
    if urlsplit(cluster.server).scheme == "http":  # kubectl sends no credentials in the clear either
        return Account(endpoint, StoredLogin(), _impersonation(user))
    if user.exec and stored == StoredLogin():
        plugin = ExecPlugin(user.exec, _described_to_plugin(cluster, authority))
        return Account(endpoint, plugin, _impersonation(user))
    return Account(endpoint, stored, _impersonation(user))


def _entry(document: Manifest, section: str, name: str) -> Any:
    """The document's own entry, rid of empty values: kubectl ignores them, and the loader does not."""
    entry = ConfigNode("kube-config", document)[f"{section}s"].get_with_name(name).safe_get(section) or {}
    for key in [key for key, value in entry.items() if value in ("", None)]:
        del entry[key]
    return entry


def _check(cluster: _Cluster, user: _User) -> None:
    server = urlsplit(cluster.server)
    if server.scheme not in ("https", "http") or not server.hostname or server.port == 0:
        raise FieldError("server", cluster.server, "write a URL such as https://HOST:PORT")
    if cluster.proxy_url and urlsplit(cluster.proxy_url).scheme not in ("https", "http"):
        raise LoginError("proxy-url must start with http:// or https://; SOCKS is not supported")
    if user.auth_provider:
        raise LoginError("auth-provider is not supported; use the provider's exec plugin")


def _load(document: Manifest, user: _User) -> tuple[Material, StoredLogin]:
    loaded = SimpleNamespace(api_key={}, ssl_ca_cert=None, cert_file=None, key_file=None)
    # The loader writes embedded keys to files, which should not outlive this call.
    with tempfile.TemporaryDirectory() as scratch:
        KubeConfigLoader(document, temp_file_path=scratch).load_and_set(loaded)
        authority, certificate, key = (
            _material(name, scratch) for name in (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file)
        )
    header = loaded.api_key.get("BearerToken", "")
    header = bearer(header.removeprefix("Bearer ")) if header.startswith("Bearer ") else header
    token_file = Path(user.token_file) if user.token_file else None
    return authority, StoredLogin(header, token_file, certificate, key)


def _material(name: str | None, scratch: str) -> Material:
    if not name:
        return None
    return read(Path(name)) if Path(name).is_relative_to(scratch) else Path(name)


def _described_to_plugin(cluster: _Cluster, authority: Material) -> Manifest:
    extensions = {entry.get("name"): entry.get("extension") for entry in cluster.extensions}
    described = {
        "server": cluster.server,
        "certificate-authority-data": base64.b64encode(read(authority)).decode(),
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "tls-server-name": cluster.tls_server_name,
        "proxy-url": cluster.proxy_url,
        "config": extensions.get(_PLUGIN_EXTENSION),
    }
    return {key: value for key, value in described.items() if value}


def _impersonation(user: _User) -> tuple[tuple[str, str], ...]:
    values = {"User": [user.as_user], "Uid": [user.as_uid], "Group": user.as_groups}
    values |= {f"Extra-{quote(key, safe='')}": extra for key, extra in user.as_user_extra.items()}
    return tuple((f"Impersonate-{name}", value) for name in values for value in values[name] if value)
