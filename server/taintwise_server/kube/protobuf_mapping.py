"""Pairs a model's fields with a message's by name, and converts between the two.

`json_format` cannot do this job: it silently empties quantities and times, which are text in a manifest
and messages on the wire.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from msgspec import inspect

from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.meta import EARLIEST, LATEST
from taintwise_simulator.objects.quantity import Quantity, parse_quantity

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# By message, the field whose contents a manifest writes in the message itself.
_INLINED = {"Volume": "volumeSource"}


class Mapping(NamedTuple):
    read: Callable[[Any], Any]  # from a message or a field of one
    write: Callable[[Any], Any]  # to what a message's constructor takes


class _Field(NamedTuple):
    model: inspect.Field
    mapping: Mapping


@cache
def mapping_of(model: type, descriptor: Any) -> Mapping:
    return _value_mapping(inspect.type_info(model), descriptor)


def _value_mapping(type_: inspect.Type, descriptor: Any) -> Mapping:
    """`descriptor` describes the value's message, and is None for a scalar."""
    match type_:
        case inspect.UnionType(types=[present, inspect.NoneType()] | [inspect.NoneType(), present]):
            return _value_mapping(present, descriptor)
        case inspect.StructType():
            struct = _Struct(type_, descriptor)
            return Mapping(struct.read, struct.write)
        case inspect.VarTupleType():
            return _list_mapping(_value_mapping(type_.item_type, descriptor))
        case inspect.DictType():
            values = descriptor.fields_by_name["value"].message_type
            return _map_mapping(_value_mapping(type_.value_type, values))
        case inspect.DateTimeType():
            return Mapping(_read_time, lambda time: {"seconds": (time - _EPOCH) // timedelta(seconds=1)})
        case inspect.CustomType() if type_.cls is Quantity:
            return Mapping(_read_quantity, lambda quantity: {"string": quantity.text})
    return Mapping(_read_scalar, lambda scalar: scalar)


class _Struct:
    def __init__(self, type_: inspect.StructType, descriptor: Any) -> None:
        self._model = type_.cls
        self._required = [field for field in type_.fields if field.required]
        self._inlined = _INLINED.get(descriptor.name)
        wire_fields = dict(descriptor.fields_by_name)
        self._own_names = set(wire_fields)
        if self._inlined:
            wire_fields |= wire_fields[self._inlined].message_type.fields_by_name
        self._fields = {
            field.encode_name: _Field(field, _value_mapping(field.type, wire.message_type))
            for field in type_.fields
            if (wire := wire_fields.get(field.encode_name))
        }

    def read(self, message: Any) -> Any:
        present = message.ListFields()
        if self._inlined:
            present += getattr(message, self._inlined).ListFields()
        values = {}
        for wire, value in present:
            field = self._fields.get(wire.name)
            # Go writes an empty string for most text that is unset.
            if field and (field.model.default is None or field.model.required or value != ""):
                try:
                    values[field.model.name] = field.mapping.read(value)
                except FieldError as error:
                    raise error.under(wire.name) from None
        for required in self._required:
            if required.name not in values:
                raise FieldError(required.encode_name, NO_VALUE, "it is missing")
        return self._model(**values)

    def write(self, struct: Any) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for name, field in self._fields.items():
            value = getattr(struct, field.model.name)
            # Kubernetes tells absent from false or zero, so an empty default stays unwritten.
            if value or value != field.model.default:
                holder = written if name in self._own_names else written.setdefault(str(self._inlined), {})
                holder[name] = field.mapping.write(value)
        return written


def _list_mapping(item: Mapping) -> Mapping:
    def read(items: Any) -> tuple[Any, ...]:
        values = []
        try:
            for value in items:
                values.append(item.read(value))
        except FieldError as error:
            raise error.under(f"[{len(values)}]") from None
        return tuple(values)

    return Mapping(read, lambda items: [item.write(value) for value in items])


def _map_mapping(entry: Mapping) -> Mapping:
    def read(entries: Any) -> dict[str, Any]:
        values = {}
        # Protobuf's own order differs from one process to the next.
        for key in sorted(map(_read_scalar, entries)):
            try:
                values[key] = entry.read(entries[key])
            except FieldError as error:
                raise error.under(key) from None
        return values

    return Mapping(read, lambda entries: {key: entry.write(value) for key, value in entries.items()})


def _read_scalar(value: Any) -> Any:
    # proto2 hands over a string that is not UTF-8 as bytes.
    if type(value) is bytes:
        raise FieldError("", value, "not UTF-8 text")
    return value


def _read_time(time: Any) -> datetime | None:
    try:
        return _EPOCH + timedelta(seconds=time.seconds) if time.HasField("seconds") else None
    except OverflowError:
        return LATEST if time.seconds > 0 else EARLIEST


def _read_quantity(quantity: Any) -> Quantity:
    text = _read_scalar(quantity.string) if quantity.HasField("string") else "0"
    try:
        return parse_quantity(text)
    except ValueError as error:
        raise FieldError("", text, str(error)) from None
