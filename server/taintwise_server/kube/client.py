"""Requests to an API server, and discovery of what it serves."""

import re
from collections.abc import Mapping, Sequence
from typing import Self

import msgspec

from taintwise_server.common.errors import ClusterError
from taintwise_server.kube.credentials import Credentials
from taintwise_server.kube.resources import Resource, version_path
from taintwise_server.kube.transport import Transport
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.snapshot import Version


class ApiClient:
    """Every failure is a ClusterError. A write is repeated only when it is sure to have had no effect."""

    def __init__(self, credentials: Credentials, *, timeout: float = 30.0) -> None:
        self.transport = Transport(credentials)
        self._timeout = timeout

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.transport.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str | None = None,
    ) -> Manifest:
        """JSON in and out. A PATCH is a merge patch unless `content_type` says otherwise."""
        content_type = content_type or f"application/{'merge-patch+json' if method == 'PATCH' else 'json'}"
        payload = None if body is None else (content_type, msgspec.json.encode(body))
        async with self.transport.open(method, path, params, payload, idle_timeout=self._timeout) as response:
            answer = await response.read()
        try:
            return msgspec.json.decode(answer or b"{}", type=Manifest)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ClusterError(f"{method} {path}: the answer is not a JSON object: {error}") from None

    async def server_version(self) -> Version:
        return parse_version(str((await self.request("GET", "/version")).get("gitVersion")))

    async def served_versions(self, group: str) -> list[str]:
        """The server's preferred one first. Empty for a group that it does not serve."""
        if not group:
            return ["v1"]
        return [entry["version"] for entry in (await self._discover(f"/apis/{group}")).get("versions") or ()]

    async def resource(self, api_version: str, kind: str) -> Resource | None:
        """None: the cluster does not serve the kind in that version."""
        for entry in (await self._discover(version_path(api_version))).get("resources") or ():
            if entry["kind"] == kind and "/" not in entry["name"]:
                return Resource(api_version, kind, entry["name"], entry["namespaced"])
        return None

    async def find(self, group: str, kind: str, versions: Sequence[str]) -> Resource | None:
        """The kind in the first of `versions` that serves it."""
        served = await self.served_versions(group)
        for version in versions:
            if version in served and (found := await self.resource(f"{group}/{version}".lstrip("/"), kind)):
                return found
        return None

    async def _discover(self, path: str) -> Manifest:
        try:
            return await self.request("GET", path)
        except ClusterError as error:
            if error.status == 404:
                return {}
            raise


def parse_version(text: str) -> Version:
    """Ignores what providers append, as in v1.34.3-gke.100."""
    if not (parts := re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?", text)):
        raise ClusterError(f"the server's version is {text!r}, which is not a Kubernetes release")
    return int(parts[1]), int(parts[2]), int(parts[3] or 0)
