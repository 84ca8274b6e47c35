"""Nodes, ResourceSlices and Pods as the autoscaler sends and expects them: bare protobuf messages.

Whatever cannot be converted raises ValueError with the cause.

A model's fields are paired with a message's by name. `json_format` cannot do that: it silently empties
quantities and times, which are text in a manifest and messages on the wire.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message
from msgspec import inspect

from taintwise_protos.k8s import meta_pb2, node_pb2, pod_pb2, resource_slice_pb2
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.meta import EARLIEST, LATEST, KubeObject, object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.quantity import Quantity, parse_quantity
from taintwise_simulator.objects.slices import ResourceSlice

Object = TypeVar("Object", bound=KubeObject)
Wire = TypeVar("Wire", bound=Message)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# By message, the field whose contents a manifest writes in the message itself.
_INLINED = {"Volume": "volumeSource"}


class PodIdentity(NamedTuple):
    namespace: str
    name: str
    uid: str

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)


def node_to_wire(node: Node) -> node_pb2.Node:
    return _to_wire(node, node_pb2.Node)


def slice_to_wire(slice_: ResourceSlice) -> resource_slice_pb2.ResourceSlice:
    return _to_wire(slice_, resource_slice_pb2.ResourceSlice)


def pod_to_wire(pod: Pod) -> pod_pb2.Pod:
    return _to_wire(pod, pod_pb2.Pod)


def node_from_wire(wire: bytes | node_pb2.Node) -> Node:
    return _from_wire(wire, node_pb2.Node, Node)


def slice_from_wire(wire: bytes | resource_slice_pb2.ResourceSlice) -> ResourceSlice:
    return _from_wire(wire, resource_slice_pb2.ResourceSlice, ResourceSlice)


def pod_from_wire(wire: bytes | pod_pb2.Pod) -> Pod:
    return _from_wire(wire, pod_pb2.Pod, Pod)


def pod_identity(wire: bytes | pod_pb2.Pod) -> PodIdentity:
    """Enough to find the pod in a snapshot, at a small part of the cost of `pod_from_wire`."""
    metadata = (_parse(wire, meta_pb2.ObjectHead, "Pod") if isinstance(wire, bytes) else wire).metadata
    identity = PodIdentity(metadata.namespace, metadata.name, metadata.uid)
    if bytes in map(type, identity):
        raise ValueError("not a valid Pod: its namespace, name or uid is not UTF-8 text")
    return identity


def _to_wire(obj: KubeObject, message_type: type[Wire]) -> Wire:
    try:
        return message_type(**mapping_of(type(obj), message_type.DESCRIPTOR).write(obj))
    except ValueError as error:
        raise ValueError(f"{type(obj).__name__} {obj.key} has no protobuf form: {error}") from None


def _from_wire(wire: bytes | Wire, message_type: type[Wire], model: type[Object]) -> Object:
    message = _parse(wire, message_type, model.__name__) if isinstance(wire, bytes) else wire
    try:
        obj: Object = mapping_of(model, message_type.DESCRIPTOR).read(message)
    except ValueError as error:
        raise ValueError(f"not a valid {model.__name__}: {error}") from None
    return obj


def _parse(body: bytes, message_type: type[Wire], kind: str) -> Wire:
    try:
        return message_type.FromString(body)
    except DecodeError:
        raise ValueError(f"not a valid {kind}: its {len(body)} bytes are not a protobuf message") from None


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
