"""Nodes, ResourceSlices and Pods as the autoscaler sends and expects them: bare protobuf messages.

Whatever cannot be converted raises ValueError with the cause.
"""

from typing import NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message

from taintwise_protos.k8s import meta_pb2, node_pb2, pod_pb2, resource_slice_pb2
from taintwise_server.kube.protobuf_mapping import mapping_of
from taintwise_simulator.objects.meta import KubeObject, object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice

Object = TypeVar("Object", bound=KubeObject)
Wire = TypeVar("Wire", bound=Message)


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
