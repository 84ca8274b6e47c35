from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect

from taintwise_protos.k8s import node_pb2, pod_pb2, resource_slice_pb2
from taintwise_server.kube import protobuf as wire
from taintwise_simulator.objects.codec import from_manifest, to_plain
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod, PodSpec
from taintwise_simulator.objects.quantity import parse_quantity
from taintwise_simulator.objects.slices import ResourceSlice
from tests.server.kube.protobuf import populated
from tests.simulator.objects.strategies import instances, seeded

each_kind = pytest.mark.parametrize(
    ("model", "to_wire", "from_wire"),
    [
        pytest.param(Node, wire.node_to_wire, wire.node_from_wire, id="Node"),
        pytest.param(ResourceSlice, wire.slice_to_wire, wire.slice_from_wire, id="ResourceSlice"),
        pytest.param(Pod, wire.pod_to_wire, wire.pod_from_wire, id="Pod"),
    ],
)
SAMPLES = {Node: populated.node, ResourceSlice: populated.local_slice, Pod: populated.pod}
SCALARS = {
    inspect.StrType: "text",
    inspect.IntType: 7,
    inspect.BoolType: True,
    inspect.DateTimeType: datetime(2026, 1, 1, tzinfo=UTC),
    inspect.CustomType: parse_quantity("80Gi"),
}


def with_every_field(type_):
    match type_:
        case inspect.UnionType():
            return with_every_field(next(t for t in type_.types if not isinstance(t, inspect.NoneType)))
        case inspect.StructType():
            return type_.cls(**{field.name: with_every_field(field.type) for field in type_.fields})
        case inspect.VarTupleType():
            return (with_every_field(type_.item_type),)
        case inspect.DictType():
            return {"key": with_every_field(type_.value_type)}
    return SCALARS[type(type_)]


@each_kind
def test_the_wire_has_every_field_of_the_model(model, to_wire, from_wire):
    full = with_every_field(inspect.type_info(model))

    back = from_wire(to_wire(full).SerializeToString())

    assert to_plain(back) == to_plain(full), "add the field to its .proto file, and run `make protos`"


@each_kind
@seeded(60)
@given(data=st.data())
def test_any_object_comes_back_from_a_message_and_from_bytes(model, to_wire, from_wire, data):
    obj = data.draw(instances(model))
    message = to_wire(obj)

    assert from_wire(message) == obj
    assert from_wire(message.SerializeToString()) == obj


@each_kind
@seeded(300)
@given(damage=st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 2), st.binary(max_size=2)), max_size=3))
def test_damaged_bytes_give_an_object_or_a_value_error(model, to_wire, from_wire, damage):
    body = bytearray(to_wire(from_manifest(model, SAMPLES[model]("x"))).SerializeToString(deterministic=True))
    for position, length, replacement in damage:
        body[position % len(body) : position % len(body) + length] = replacement

    try:
        obj = from_wire(bytes(body))
    except ValueError as error:
        assert str(error).startswith(f"not a valid {model.__name__}: ")
    else:
        assert from_manifest(model, to_plain(obj)) == obj


@pytest.mark.parametrize(
    ("read", "bad", "cause"),
    [
        (wire.node_from_wire, b"\x0a\x05ab", "its 4 bytes are not a protobuf message"),
        (wire.pod_identity, b'{"kind": "Pod"}', "its 15 bytes are not a protobuf message"),
        (wire.pod_identity, b"\x0a\x03\x0a\x01\xff", "not UTF-8"),
        (wire.pod_from_wire, b"\x0a\x03\x0a\x01\xff", "metadata.name is .*: not UTF-8"),
        (
            wire.node_from_wire,
            node_pb2.Node(status={"capacity": {"cpu": {"string": "lots"}}}),
            'status.capacity.cpu is "lots": not a quantity',
        ),
        (wire.slice_from_wire, resource_slice_pb2.ResourceSlice(spec={}), "spec.driver: it is missing"),
    ],
)
def test_bad_input_names_its_cause(read, bad, cause):
    with pytest.raises(ValueError, match=cause):
        read(bad)


def test_a_number_too_large_for_the_wire_is_refused():
    with pytest.raises(ValueError, match=r"no protobuf form.*2147483648"):
        wire.pod_to_wire(Pod(spec=PodSpec(priority=2**31)))


def test_what_go_writes_for_unset_fields_reads_as_unset():
    message = pod_pb2.Pod(metadata={"creationTimestamp": {}}, spec={"schedulerName": "", "restartPolicy": ""})

    assert wire.pod_from_wire(message) == Pod()


def test_a_pods_identity_comes_from_bytes_or_a_message():
    message = pod_pb2.Pod(metadata={"namespace": "ml", "name": "train", "uid": "u-1", "labels": {"a": "b"}})

    assert (
        wire.pod_identity(message) == wire.pod_identity(message.SerializeToString()) == ("ml", "train", "u-1")
    )
    assert wire.pod_identity(message).key == "ml/train"
