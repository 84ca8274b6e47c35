"""What an API server adds to every object."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from taintwise_simulator.objects.meta import Manifest

_EPOCH = datetime(2025, 1, 1, tzinfo=UTC)
_LIST_KEYS = ("name", "type", "mountPath", "uid", "ip")


def digest(subject: str) -> str:
    return hashlib.sha256(subject.encode()).hexdigest()


def uuid_of(subject: str) -> str:
    text = digest(subject)
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:32]}"


def time_at(seconds: int) -> str:
    return f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()[:19]}Z"


def manifest(api_version: str, kind: str, metadata: Manifest, born: int = 0, **parts: Any) -> Manifest:
    stamps = {"uid": uuid_of(f"{kind}/{metadata['name']}"), "creationTimestamp": time_at(born)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata | stamps, **parts}


def owner(api_version: str, kind: str, name: str) -> Manifest:
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uuid_of(f"{kind}/{name}")}
    return reference | {"controller": True, "blockOwnerDeletion": True}


def field_set(value: Manifest) -> msgspec.Raw:
    """The paths of a value, as managedFields lists them. Encoded, so that siblings can reuse it."""
    return msgspec.Raw(msgspec.json.encode(_paths(value)))


def manage(obj: Manifest, **field_sets: msgspec.Raw) -> Manifest:
    """Adds an entry of managedFields for each manager."""
    entry = {"operation": "Update", "apiVersion": obj["apiVersion"], "fieldsType": "FieldsV1"}
    obj["metadata"]["managedFields"] = [
        {"manager": manager, **entry, "time": obj["metadata"]["creationTimestamp"], "fieldsV1": fields}
        for manager, fields in field_sets.items()
    ]
    return obj


def _paths(value: Any) -> Manifest:
    if isinstance(value, dict):
        return {f"f:{key}": _paths(part) for key, part in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        for key in _LIST_KEYS:
            if key in value[0]:
                return {f'k:{{"{key}":"{item[key]}"}}': {".": {}, **_paths(item)} for item in value}
    return {}
