"""Keeps each group's record in a ConfigMap, and replaces one only if it is the version that we last saw."""

import base64
import gzip
import logging
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import TypeAlias

import msgspec

from taintwise_server.common.errors import ClusterError
from taintwise_server.common.tasks import Tasks
from taintwise_server.events.recorder import config_map_name
from taintwise_server.groups.state import format_1
from taintwise_server.groups.state.record import GroupRecord
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.reflector import Reflector, Target
from taintwise_server.kube.resources import Resource, is_older
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Manifest

STATE_LABEL = "taintwise.dev/state"
_FORMAT = "1"
_PLAIN, _PACKED = "state.json", "state.json.gz"
_LARGEST_PLAIN = 128 << 10  # up to here it stays legible to kubectl
_LARGEST_PACKED = 1000 << 10  # a ConfigMap holds 1 MiB
_LARGEST_UNPACKED = 64 << 20


class UnusableStateError(Exception):
    pass


def to_config_map(group_id: str, record: GroupRecord) -> Manifest:
    """Raises UnusableStateError."""
    body = format_1.encode(record)
    manifest: Manifest = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": config_map_name(group_id), "labels": {STATE_LABEL: "node-group"}},
        "data": {"format": _FORMAT, "nodeGroup": group_id},
    }
    if len(body) <= _LARGEST_PLAIN:
        manifest["data"][_PLAIN] = body.decode()
        return manifest
    packed = gzip.compress(body, compresslevel=3, mtime=0)
    if len(packed) > _LARGEST_PACKED:
        raise UnusableStateError(f"it takes {len(packed)} bytes compressed, more than a ConfigMap holds")
    return manifest | {"binaryData": {_PACKED: base64.b64encode(packed).decode()}}


def from_config_map(manifest: Manifest) -> tuple[str, GroupRecord]:
    """The group's id and its record. Raises UnusableStateError."""
    data = manifest.get("data") or {}
    if (version := data.get("format")) != _FORMAT:
        raise UnusableStateError(f"its format is {version!r}, and this release reads only {_FORMAT!r}")
    group_id = data.get("nodeGroup", "")
    if config_map_name(group_id) != manifest["metadata"]["name"]:
        raise UnusableStateError(f"its name does not belong to group {group_id!r}")
    try:
        body = data[_PLAIN].encode() if _PLAIN in data else _unpack(manifest.get("binaryData") or {})
        return group_id, format_1.decode(body)
    except (msgspec.DecodeError, FieldError, ValueError, RecursionError, zlib.error) as error:
        raise UnusableStateError(str(error)) from None


def _unpack(binary_data: dict[str, str]) -> bytes:
    if _PACKED not in binary_data:
        raise ValueError(f"it has neither {_PLAIN} nor {_PACKED}")
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    return unpacker.decompress(base64.b64decode(binary_data[_PACKED]), _LARGEST_UNPACKED)


# Gets a group's id, the record that someone else has stored, and the one that was stored before.
Adopt: TypeAlias = Callable[[str, GroupRecord, GroupRecord | None], None]

_CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", namespaced=True)
_ECHOES_AWAITED = 8
_log = logging.getLogger(__name__)


class ConfigMapStore:
    def __init__(self, api: ApiClient, namespace: str, adopt: Adopt) -> None:
        self.unreadable: dict[str, str] = {}  # by the ConfigMap's key, what is wrong
        self.unsaved: dict[str, str] = {}  # by group, why its last write failed
        self._api, self._namespace, self._adopt = api, namespace, adopt
        self._reflector = Reflector(api, Target("", "ConfigMap", ("v1",), namespace, STATE_LABEL), self)
        self._versions: dict[str, str] = {}
        self._records: dict[str, GroupRecord] = {}
        self._sent: dict[str, deque[tuple[object, GroupRecord]]] = {}

    @property
    def fault(self) -> str | None:
        return self._reflector.freshness.fault

    async def open(self, tasks: Tasks, *, watch: bool) -> None:
        """Returns after one attempt. Without the stored state we serve worse, but we still serve."""
        if watch:
            tasks.supervise("stored state", self._reflector.run)
            await self._reflector.freshness.tried.wait()
            return
        try:
            await self._reflector.list_once()
        except ClusterError as error:
            self._reflector.freshness.fail(f"stored templates are not used: {error}")

    def put(self, key: str, body: msgspec.Raw, api_version: str) -> None:
        manifest = msgspec.json.decode(body)
        if self._is_news(key, manifest):
            self._take(key, manifest)

    def remove(self, key: str) -> None:
        for known in (self._versions, self._records, self._sent, self.unreadable):
            known.pop(key, None)

    def stored(self, group_id: str) -> GroupRecord | None:
        return self._records.get(self._key(group_id))

    def knows(self, group_id: str) -> bool:
        return self._reflector.freshness.synced.is_set() and self._key(group_id) not in self.unreadable

    def would_write(self, group_id: str, record: GroupRecord) -> bool:
        if self.stored(group_id) != record:
            return self.knows(group_id)
        # The next record is mostly made of the same objects, which compare at once.
        self._records[self._key(group_id)] = record
        return False

    async def write(self, group_id: str, record: GroupRecord) -> bool:
        """False: someone else has written first. Any other failure shows in `unsaved`."""
        try:
            if self.would_write(group_id, record):
                await self._replace(group_id, record)
        except (ClusterError, UnusableStateError) as error:
            if isinstance(error, ClusterError) and self._was_overtaken(group_id, error):
                return False
            self.note_failure(group_id, str(error))
        else:
            self.unsaved.pop(group_id, None)
        return True

    async def read_again(self, group_id: str) -> None:
        """For when the watch may be far behind."""
        key, by_name = self._key(group_id), {"fieldSelector": f"metadata.name={config_map_name(group_id)}"}
        known = self._versions.get(key)
        with suppress(ClusterError):
            found = await self._api.request("GET", _CONFIG_MAPS.collection(self._namespace), params=by_name)
            if items := found.get("items"):
                # After a restore of etcd, the current version is older than the one that we know.
                if known == self._versions.get(key) or self._is_news(key, items[0]):
                    self._take(key, items[0])
            elif known == self._versions.get(key):
                self.remove(key)

    def note_failure(self, group_id: str, why: str) -> None:
        message = f"the state of group {group_id} is not stored: {why}"
        if self.unsaved.get(group_id) != message:
            _log.warning("%s", message)
        self.unsaved[group_id] = message

    def _is_news(self, key: str, manifest: Manifest) -> bool:
        return not is_older(manifest["metadata"]["resourceVersion"], self._versions.get(key, ""))

    def _take(self, key: str, manifest: Manifest) -> None:
        version = manifest["metadata"]["resourceVersion"]
        if self._versions.get(key) == version and key in self._records:
            return
        self._versions[key] = version
        self.unreadable.pop(key, None)
        for sent in self._sent.get(key, ()):
            if sent[0] == _content(manifest):
                self._sent[key].remove(sent)
                self._records[key] = sent[1]
                return
        try:
            group_id, record = from_config_map(manifest)
        except UnusableStateError as error:
            self.unreadable[key] = f"ConfigMap {key} cannot be read, and is left as it is: {error}"
            _log.warning("%s", self.unreadable[key])
        else:
            before, self._records[key] = self._records.get(key), record
            self._adopt(group_id, record, before)

    async def _replace(self, group_id: str, record: GroupRecord) -> None:
        key, manifest = self._key(group_id), to_config_map(group_id, record)
        # The watch may bring it before the answer does, or instead of it.
        self._sent.setdefault(key, deque(maxlen=_ECHOES_AWAITED)).append((_content(manifest), record))
        if version := self._versions.get(key):
            manifest["metadata"]["resourceVersion"] = version
            stored = await self._api.request("PUT", _CONFIG_MAPS.path(key), manifest)
        else:
            stored = await self._api.request("POST", _CONFIG_MAPS.collection(self._namespace), manifest)
        if self._is_news(key, stored):
            self._take(key, stored)
        self._sent.pop(key, None)

    def _was_overtaken(self, group_id: str, error: ClusterError) -> bool:
        deleted = error.status == HTTPStatus.NOT_FOUND and self._key(group_id) in self._versions
        return deleted or error.status == HTTPStatus.CONFLICT

    def _key(self, group_id: str) -> str:
        return f"{self._namespace}/{config_map_name(group_id)}"


def _content(manifest: Manifest) -> tuple[object, object]:
    return manifest.get("data"), manifest.get("binaryData")
