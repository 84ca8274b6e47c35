"""Mirrors the stored records, and replaces one only if it is the version that we last saw."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from http import HTTPStatus

import msgspec

from taintwise_server.errors import ClusterError
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.reflector import Reflector, Target
from taintwise_server.kube.resources import Resource
from taintwise_server.state.config_maps import (
    STATE_LABEL,
    UnusableStateError,
    config_map_name,
    from_config_map,
    to_config_map,
)
from taintwise_server.state.record import GroupRecord
from taintwise_server.tasks import Tasks
from taintwise_simulator.objects.meta import Manifest

_CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", namespaced=True)
_ECHOES_AWAITED = 8
_log = logging.getLogger(__name__)


class Shelf:
    def __init__(self, api: ApiClient, namespace: str, adopt: Callable[[str, GroupRecord], None]) -> None:
        """`adopt` gets each record that someone else wrote: an earlier run, or the other replica."""
        self.unreadable: dict[str, str] = {}  # by the ConfigMap's key, what is wrong
        self.unsaved: dict[str, str] = {}  # by group, why its last write failed
        self._api, self._namespace, self._adopt = api, namespace, adopt
        self._reflector = Reflector(api, Target("", "ConfigMap", ("v1",), namespace, STATE_LABEL), self)
        self._versions: dict[str, str] = {}
        self._records: dict[str, GroupRecord] = {}
        self._sent: dict[str, deque[tuple[object, object]]] = {}
        self._writing: dict[str, asyncio.Lock] = {}

    @property
    def fault(self) -> str | None:
        return self._reflector.freshness.fault

    async def open(self, tasks: Tasks, *, watch: bool) -> None:
        """Returns after one attempt. Without the stored state we serve worse, but we still serve."""
        if watch:
            tasks.spawn(self._reflector.run())
            await self._reflector.freshness.tried.wait()
            return
        try:
            await self._reflector.list_once()
        except ClusterError as error:
            self._reflector.freshness.fail(f"stored templates are not used: {error}")

    def put(self, key: str, body: msgspec.Raw, api_version: str) -> None:
        manifest = msgspec.json.decode(body)
        self._versions[key] = manifest["metadata"]["resourceVersion"]
        self.unreadable.pop(key, None)
        sent = self._sent.get(key, deque())
        if _content(manifest) in sent:
            sent.remove(_content(manifest))
            return
        try:
            group_id, self._records[key] = from_config_map(manifest)
        except UnusableStateError as error:
            self.unreadable[key] = f"ConfigMap {key} cannot be read, and is left as it is: {error}"
            _log.warning("%s", self.unreadable[key])
        else:
            self._adopt(group_id, self._records[key])

    def remove(self, key: str) -> None:
        for known in (self._versions, self._records, self.unreadable):
            known.pop(key, None)

    def would_write(self, group_id: str, record: GroupRecord) -> bool:
        key = self._key(group_id)
        known = self._reflector.freshness.synced.is_set() and key not in self.unreadable
        return known and self._records.get(key) != record

    async def write(self, group_id: str, current: Callable[[], GroupRecord | None]) -> None:
        """A failure shows in `unsaved`."""
        async with self._writing.setdefault(group_id, asyncio.Lock()):
            record = current()
            if record is None or not self.would_write(group_id, record):
                return
            try:
                await self._replace(self._key(group_id), to_config_map(group_id, record))
            except (ClusterError, UnusableStateError) as error:
                self._note_failure(group_id, error)
            else:
                self._records[self._key(group_id)] = record
                self.unsaved.pop(group_id, None)

    async def _replace(self, key: str, manifest: Manifest) -> None:
        self._sent.setdefault(key, deque(maxlen=_ECHOES_AWAITED)).append(_content(manifest))
        version = self._versions.get(key)
        if version:
            manifest["metadata"]["resourceVersion"] = version
            stored = await self._api.request("PUT", _CONFIG_MAPS.path(key), manifest)
        else:
            stored = await self._api.request("POST", _CONFIG_MAPS.collection(self._namespace), manifest)
        if self._versions.get(key) == version:
            self._versions[key] = stored["metadata"]["resourceVersion"]

    def _note_failure(self, group_id: str, error: Exception) -> None:
        message = f"the state of group {group_id} is not stored: {error}"
        if self.unsaved.get(group_id) != message:
            # The other replica wrote first. The watch brings its record, and we go on from that.
            overtaken = isinstance(error, ClusterError) and error.status == HTTPStatus.CONFLICT
            _log.log(logging.INFO if overtaken else logging.WARNING, "%s", message)
        self.unsaved[group_id] = message

    def _key(self, group_id: str) -> str:
        return f"{self._namespace}/{config_map_name(group_id)}"


def _content(manifest: Manifest) -> tuple[object, object]:
    return manifest.get("data"), manifest.get("binaryData")
