"""Converts questions and answers to the Engine API's messages and back, pairing their fields by name."""

import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from google.protobuf import message_factory, struct_pb2
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from msgspec import inspect
from msgspec.structs import asdict, replace

from taintwise_simulator.objects.meta import Report

Mirrored = TypeVar("Mirrored", bound=Report)
# A Struct's numbers are doubles.
_LARGEST_EXACT = 2**53
_ITEMS_AT_ONCE = 200


class UnknownValueError(ValueError):
    """The other side is of a later release."""


# What has been written for each tuple of one answer, by its id. Alike pods share their reasons.
_Written: TypeAlias = dict[int, list[Any]]


class _Codec(NamedTuple):
    write: Callable[[Any, _Written], Any]
    read: Callable[[Any], Any]


def to_message(report: Report, descriptor: Any) -> Any:
    return _report_codec(type(report), descriptor).write(report, {})


def to_bytes(report: Report, descriptor: Any) -> bytes:
    """Encodes long lists in parts, because protobuf holds the interpreter's lock for a whole message."""
    return b"".join(_parts(report, descriptor))


def _parts(report: Report, descriptor: Any) -> Iterator[bytes]:
    """Encoded messages that follow one another read as one, with their lists joined."""
    message_type = message_factory.GetMessageClass(descriptor)
    long = {n: v for n, v in asdict(report).items() if isinstance(v, tuple) and len(v) > _ITEMS_AT_ONCE}
    yield to_message(replace(report, **dict.fromkeys(long, ())), descriptor).SerializeToString()
    for name, items in long.items():
        values = _field_codecs(type(report), descriptor)[name].write(items, {})
        for start in range(0, len(values), _ITEMS_AT_ONCE):
            yield message_type(**{name: values[start : start + _ITEMS_AT_ONCE]}).SerializeToString()


def from_message(message: Message, type_: type[Mirrored]) -> Mirrored:
    report: Mirrored = _report_codec(type_, message.DESCRIPTOR).read(message)
    return report


def _field_types(type_: type) -> dict[str, inspect.Type]:
    info = inspect.type_info(type_)
    assert isinstance(info, inspect.StructType)
    return {field.name: field.type for field in info.fields}


@cache
def _field_codecs(type_: type, descriptor: Any) -> dict[str, _Codec]:
    return {name: _codec(kind, descriptor.fields_by_name[name]) for name, kind in _field_types(type_).items()}


@cache
def _report_codec(type_: type, descriptor: Any) -> _Codec:
    message_type, codecs = message_factory.GetMessageClass(descriptor), _field_codecs(type_, descriptor)
    may_be_absent = {
        name
        for name, kind in _field_types(type_).items()
        if descriptor.fields_by_name[name].has_presence and isinstance(kind, inspect.UnionType)
    }

    def write(report: Report, written: _Written) -> Message:
        values = [(name, value) for name in codecs if (value := getattr(report, name)) is not None]
        return message_type(**{name: codecs[name].write(value, written) for name, value in values})

    def read(message: Message) -> object:
        absent = {name for name in may_be_absent if not message.HasField(name)}
        return type_(**{n: None if n in absent else c.read(getattr(message, n)) for n, c in codecs.items()})

    return _Codec(write, read)


def _codec(type_: inspect.Type, wire: Any) -> _Codec:
    match type_:
        case inspect.UnionType(types=[present, inspect.NoneType()] | [inspect.NoneType(), present]):
            return _codec(present, wire)
        case inspect.VarTupleType():
            return _tuple_codec(_codec(type_.item_type, wire))
        case inspect.StructType():
            return _report_codec(type_.cls, wire.message_type)
        case inspect.EnumType():
            return _enum_codec(type_.cls, wire.enum_type)
        case inspect.DictType():
            return _plain_codec(_write_manifest, _read_manifest)
        case inspect.DateTimeType():
            return _plain_codec(_write_time, lambda time: time.ToDatetime(UTC))
    return _Codec(lambda scalar, _: scalar, lambda scalar: scalar)


def _plain_codec(write: Callable[[Any], Any], read: Callable[[Any], Any]) -> _Codec:
    return _Codec(lambda value, _: write(value), read)


def _tuple_codec(item: _Codec) -> _Codec:
    def write(items: tuple[Any, ...], written: _Written) -> list[Any]:
        if id(items) not in written:
            written[id(items)] = [item.write(each, written) for each in items]
        return written[id(items)]

    return _Codec(write, lambda items: tuple(map(item.read, items)))


def _enum_codec(enum: type[Enum], descriptor: Any) -> _Codec:
    prefix = descriptor.values[0].name.removesuffix("UNSPECIFIED")
    members = {
        value.number: enum.__members__.get(value.name.removeprefix(prefix)) for value in descriptor.values
    }
    numbers = {member: number for number, member in members.items()}

    def read(number: int) -> Enum | None:
        if number not in members:
            raise UnknownValueError(f"{descriptor.name} {number} is unknown to this release of taintwise")
        return members[number]

    return _plain_codec(numbers.__getitem__, read)


def _write_time(time: datetime) -> Timestamp:
    stamp = Timestamp()
    stamp.FromDatetime(time)
    return stamp


def _write_manifest(manifest: dict[str, Any]) -> struct_pb2.Struct:
    struct = struct_pb2.Struct()
    struct.update(_spell_large_numbers(manifest))
    return struct


def _spell_large_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spell_large_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_spell_large_numbers, value))
    return str(value) if isinstance(value, int) and abs(value) > _LARGEST_EXACT else value


def _read_manifest(struct: struct_pb2.Struct) -> dict[str, Any]:
    manifest = {key: _read_value(struct.fields[key]) for key in sorted(struct.fields)}
    match manifest:
        case {"int": number} if len(manifest) == 1:
            return {"int": _large_number(number)}
        case {"ints": [*numbers]} if len(manifest) == 1:
            return {"ints": list(map(_large_number, numbers))}
    return manifest


def _large_number(value: object) -> object:
    """Only a device's attribute can hold one."""
    is_number = isinstance(value, str) and len(value) <= 20 and value.removeprefix("-").isdecimal()
    return int(str(value)) if is_number and abs(int(str(value))) > _LARGEST_EXACT else value


def _read_value(value: struct_pb2.Value) -> object:
    match kind := value.WhichOneof("kind"):
        case "struct_value":
            return _read_manifest(value.struct_value)
        case "list_value":
            return list(map(_read_value, value.list_value.values))
        case "number_value" if not math.isfinite(value.number_value):
            return str(value.number_value)  # so that the field which gets it refuses it by name
        case "number_value" if value.number_value.is_integer():
            return int(value.number_value)
        case "null_value" | None:
            return None
    return getattr(value, str(kind))
