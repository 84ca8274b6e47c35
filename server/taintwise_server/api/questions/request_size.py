"""Counts what an encoded request holds before protobuf decodes it, which takes up to 30 times its size."""

from typing import Any

from taintwise_server.manifests.memory_budget import MemoryBudget

# A shorter request cannot hold too much.
_HARMLESS_BYTES = 2**18
_COLLECTIONS = ("google.protobuf.Struct", "google.protobuf.ListValue")
_ENTRIES = "google.protobuf.Struct.fields"
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


def spend_on_request(data: bytes, descriptor: Any, budget: MemoryBudget) -> None:
    """Raises TooLargeError, or ValueError for bytes that are no message."""
    position, enclosing = 0, [(len(data), descriptor)]
    while len(data) > _HARMLESS_BYTES and position < len(data):
        while position >= enclosing[-1][0]:
            enclosing.pop()
        tag, position = _varint(data, position)
        length, position = _payload(data, position, tag & 7)
        field = enclosing[-1][1].fields_by_number.get(tag >> 3) if tag & 7 == _BYTES else None
        message: Any = field and field.message_type
        if field:
            values = field.is_repeated + (field.full_name == _ENTRIES)
            budget.spend(values, bool(message) and message.full_name in _COLLECTIONS)
        if message:
            enclosing.append((position + length, message))
        else:
            position += length


def _payload(data: bytes, position: int, wire_type: int) -> tuple[int, int]:
    """Its length, and where it starts."""
    if wire_type == _BYTES:
        return _varint(data, position)
    if wire_type == _VARINT:
        return 0, _varint(data, position)[1]
    # The start and end of a group have none.
    return {_FIXED64: 8, _FIXED32: 4}.get(wire_type, 0), position


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("the request is not a valid protobuf message")
