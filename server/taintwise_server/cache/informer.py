"""Decodes one kind's objects into the store, and lets similar objects share their equal parts."""

import logging
import sys
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, force_setattr

from taintwise_server.cache.store import KEPT_WHOLE, Store
from taintwise_simulator.objects.codec import from_json
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice

Object = TypeVar("Object", bound=KubeObject)


@dataclass(slots=True)
class _Family:
    model: KubeObject  # its first member as last seen, kept even when that has gone
    members: int = 0


class FieldSharing:
    """Saves memory: an object shares its equal fields with one of the same family, such as a replica."""

    def __init__(self) -> None:
        self._families: dict[str, _Family] = {}
        self._previous: KubeObject | None = None

    def share(self, fresh: Object, older_copy: Object | None) -> None:
        """Changes which objects `fresh` is made of, never its value. Nobody else may hold it yet."""
        if isinstance(fresh, Pod):
            force_setattr(fresh.spec, "node_name", sys.intern(fresh.spec.node_name))
        name = _family_of(fresh)
        family = self._families.get(name)
        if alike := older_copy or (family and family.model) or self._previous:
            _share_fields(fresh, alike)
        if family is None:
            family = self._families[name] = _Family(fresh)
        elif older_copy is family.model:
            family.model = fresh
        elif older_copy and name:  # for what the older copy lacked, such as a running pod's status
            _share_fields(fresh, family.model)
        family.members += 1
        self._previous = fresh
        if older_copy:
            self.forget(older_copy)

    def forget(self, obj: KubeObject) -> None:
        name = _family_of(obj)
        if family := self._families.get(name):
            family.members -= 1
            if not family.members:
                del self._families[name]


def _family_of(obj: KubeObject) -> str:
    """Slices resemble those of other nodes, and the rest what has the same controller."""
    if isinstance(obj, ResourceSlice):
        spec = obj.spec
        first = spec.devices[0].name if spec.devices else ""
        return f"{spec.driver} {len(spec.devices)} {first}"
    owners = obj.metadata.owner_references
    return owners[0].uid if owners else ""


def _share_fields(fresh: Struct, alike: Struct) -> None:
    for name, ours, theirs in zip(fresh.__struct_fields__, astuple(fresh), astuple(alike), strict=False):
        if ours is theirs:
            continue
        if ours == theirs:
            force_setattr(fresh, name, theirs)
        elif type(ours) is not str and type(ours) is type(theirs):
            _share_parts(ours, theirs)


def _share_parts(ours: Any, theirs: Any) -> None:
    """Of two unequal values of one type."""
    if type(ours) is tuple:
        for our_item, their_item in zip(ours, theirs, strict=False):
            if type(our_item) is type(their_item) and isinstance(our_item, Struct):
                _share_fields(our_item, their_item)
    elif type(ours) is dict:
        for key, value in theirs.items():
            if ours.get(key) == value:
                ours[key] = value
    elif isinstance(ours, Struct):
        _share_fields(ours, theirs)


log = logging.getLogger(__name__)


class Informer:
    """A DecodingSink."""

    def __init__(self, store: Store, model: type[KubeObject]) -> None:
        self._store, self._model = store, model
        self._objects, self._sharing = store.of(model), FieldSharing()
        self.undecodable: dict[str, str] = {}  # by key, what is wrong; the store has the last good copy

    def put(self, key: str, body: msgspec.Raw, api_version: str) -> None:
        try:
            decoded = from_json(self._model, body, api_version)
        except Exception as error:
            self._report(key, str(error))
            return
        self.put_decoded(key, decoded, body)

    def decode(self, body: msgspec.Raw, api_version: str) -> KubeObject | None:
        try:
            return from_json(self._model, body, api_version)
        except Exception:
            return None  # `put` reports it, under its key

    def put_decoded(self, key: str, obj: KubeObject, body: msgspec.Raw) -> None:
        self.undecodable.pop(key, None)
        self._sharing.share(obj, self._objects.get(key))
        self._store.put(obj, bytes(body) if self._model in KEPT_WHOLE else b"", key)

    def remove(self, key: str) -> None:
        self.undecodable.pop(key, None)
        if gone := self._objects.get(key):
            self._sharing.forget(gone)
        self._store.remove(self._model, key)

    def _report(self, key: str, problem: str) -> None:
        message = f"cannot decode {self._model.__name__} {key}: {problem}"
        if self.undecodable.get(key) != message:
            log.warning("%s", message)
        self.undecodable[key] = message
