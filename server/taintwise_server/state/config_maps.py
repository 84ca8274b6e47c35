"""A group's record as a ConfigMap."""

import base64
import gzip
import zlib

import msgspec

from taintwise_server.state import format_1
from taintwise_server.state.record import GroupRecord
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.templates.template import group_hash

STATE_LABEL = "taintwise.dev/state"
_FORMAT = "1"
_PLAIN, _PACKED = "state.json", "state.json.gz"
_LARGEST_PLAIN = 128 << 10  # up to here it stays legible to kubectl
_LARGEST_PACKED = 1000 << 10  # a ConfigMap holds 1 MiB
_LARGEST_UNPACKED = 64 << 20


class UnusableStateError(Exception):
    pass


def config_map_name(group_id: str) -> str:
    return f"taintwise-{group_hash(group_id)}"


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
