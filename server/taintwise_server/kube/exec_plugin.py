"""Runs a kubeconfig's credential plugin.

The `kubernetes` library's own runner cannot end a plugin that hangs, and its loader answers a
plugin's failure by going on anonymously.
"""

import asyncio
import math
import os
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from taintwise_server.kube.login import Login, LoginError, bearer
from taintwise_simulator.objects.meta import Manifest, Model, Time

# Renewing after this share of a token's life keeps it from expiring on its way to the server.
_LIFE_USED = 0.9
_SHORTEST_LIFE = 1.0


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
    directory: Path  # the kubeconfig's, where a relative command starts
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
        command = self.entry.command
        try:
            return await asyncio.create_subprocess_exec(
                self.directory / command if "/" in command else command,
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
