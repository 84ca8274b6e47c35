"""Keeps the trail in one ConfigMap, which both replicas merge their decisions into."""

import base64
import gzip
import zlib
from collections.abc import Callable, Sequence

import msgspec

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.controller import Controller
from taintwise_server.common.errors import ClusterError
from taintwise_server.events.trail import Trail
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.reports.history import Decision

NAME = "taintwise-history"
_BY_NAME = {"fieldSelector": f"metadata.name={NAME}"}
_FORMAT, _KEY = "1", "decisions.json.gz"
_LARGEST_PACKED, _LARGEST_UNPACKED = 512 << 10, 64 << 20


def to_config_map(decisions: Sequence[Decision]) -> Manifest:
    """The oldest are left out until the rest fit."""
    while len(packed := gzip.compress(msgspec.json.encode(decisions), 3, mtime=0)) > _LARGEST_PACKED:
        decisions = decisions[len(decisions) // 10 + 1 :]
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": NAME},
        "data": {"format": _FORMAT},
        "binaryData": {_KEY: base64.b64encode(packed).decode()},
    }


def from_config_map(manifest: Manifest) -> list[Decision]:
    """Raises ClusterError."""
    try:
        if (version := (manifest.get("data") or {}).get("format")) != _FORMAT:
            raise ValueError(f"its format is {version!r}, and this release reads only {_FORMAT!r}")
        packed = base64.b64decode((manifest.get("binaryData") or {}).get(_KEY, ""))
        body = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(packed, _LARGEST_UNPACKED)
        return msgspec.json.decode(body, type=list[Decision])
    except (msgspec.DecodeError, ValueError, zlib.error) as error:
        raise ClusterError(f"ConfigMap {NAME} cannot be read, and is left as it is: {error}") from None


class HistoryStore:
    def __init__(
        self, trail: Trail, source: ClusterSource, namespace: str, may_write: Callable[[], bool]
    ) -> None:
        self._trail, self._api, self._may_write = trail, source.api, may_write
        self._path = f"/api/v1/namespaces/{namespace}/configmaps"
        self._is_dirty = False
        self.controller = Controller("history", self._reconcile)
        trail.save_within = self._changed

    async def load(self) -> Manifest | None:
        """Merges what is stored into the trail. Raises ClusterError."""
        if self._api is None:
            return None
        # A list, since the released chart grants no `get`.
        found = await self._api.request("GET", self._path, params=_BY_NAME)
        stored: Manifest | None = next(iter(found.get("items") or ()), None)
        if stored:
            self._trail.merge(from_config_map(stored))
        return stored

    async def load_from_any_namespace(self) -> str:
        """For a command that was not told where the server runs. Returns a warning. Raises ClusterError."""
        if self._api is None:
            return ""
        found = (await self._api.request("GET", "/api/v1/configmaps", params=_BY_NAME)).get("items") or []
        places = ", ".join(sorted(each["metadata"]["namespace"] for each in found))
        if len(found) != 1:
            return (
                f"{places} each hold a history; choose one with stateNamespace in --config" if found else ""
            )
        self._trail.merge(from_config_map(found[0]))
        return f"this is the history of namespace {places}, since no --config gives a stateNamespace"

    async def save(self) -> None:
        """Raises ClusterError, also if the other replica has written meanwhile."""
        if self._api is None or not self._is_dirty:
            return
        self._is_dirty = False
        try:
            stored = await self.load()
            manifest = to_config_map(self._trail.decisions)
            if stored:
                manifest["metadata"] = stored["metadata"]
            await self._api.request(
                *(("PUT", f"{self._path}/{NAME}") if stored else ("POST", self._path)), manifest
            )
        except BaseException:
            self._is_dirty = True
            raise

    def _changed(self, seconds: float) -> None:
        if self._may_write():
            self._is_dirty = True
            self.controller.enqueue_after(NAME, seconds)

    async def _reconcile(self, _: str) -> None:
        await self.save()
