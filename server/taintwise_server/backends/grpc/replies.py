"""The upstream's replies as our own types, and the fields of its templates that we do not know."""

from typing import Any

from google.protobuf.message import DecodeError, Message
from msgspec.structs import replace

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupTemplateNodeInfoResponse as Reply
from taintwise_protos.k8s.node_pb2 import Node
from taintwise_protos.k8s.resource_slice_pb2 import ResourceSlice
from taintwise_server.backends.backend import Instance, InstanceError, InstanceState
from taintwise_server.kube.protobuf import node_from_wire, slice_from_wire
from taintwise_simulator.objects.codec import to_manifest
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.node import HOSTNAME_LABEL
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.templates.declaration import declared_slices
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.template import TEMPLATE_LABEL

_STATES = {
    pb.InstanceStatus.instanceCreating: InstanceState.CREATING,
    pb.InstanceStatus.instanceRunning: InstanceState.RUNNING,
    pb.InstanceStatus.instanceDeleting: InstanceState.DELETING,
}
_OUT_OF_RESOURCES = 1
_DEFAULT_PODS = Quantity(110)


def instance_of(wire: pb.Instance) -> Instance:
    info, error = wire.status.errorInfo, None
    # As the autoscaler reads it. Some providers send an empty errorInfo with every instance.
    if info.errorCode and wire.status.instanceState != pb.InstanceStatus.unspecified:
        error = InstanceError(info.errorCode, info.errorMessage, info.instanceErrorClass == _OUT_OF_RESOURCES)
    state = _STATES.get(wire.status.instanceState, InstanceState.UNKNOWN)
    return Instance(wire.id, state, error=error, original=wire.SerializeToString(deterministic=True))


def machine_of(reply: pb.NodeGroupTemplateNodeInfoResponse) -> NodeWithSlices:
    """Raises ValueError."""
    try:
        node = node_from_wire(node_in(reply))
        slices = declared_slices([to_manifest(slice_from_wire(body)) for body in reply.resourceSliceBytes])
    except (DecodeError, FieldError) as error:
        raise ValueError(str(error)) from None
    # Providers draw a new name for each reply, which must not pass for a new declaration.
    labels = {key: value for key, value in node.labels.items() if key not in (HOSTNAME_LABEL, TEMPLATE_LABEL)}
    status = replace(node.status, allocatable={"pods": _DEFAULT_PODS} | node.allocatable)
    return NodeWithSlices(
        replace(node, metadata=replace(node.metadata, labels=labels), status=status), slices
    )


def restore(ours: Reply, theirs: Reply) -> Reply:
    node, their_node = Node.FromString(ours.nodeBytes), node_in(theirs)
    _carry(their_node, node)
    node.metadata.annotations.update(their_node.metadata.annotations)
    slices = [ResourceSlice.FromString(body) for body in ours.resourceSliceBytes]
    by_content = {_content(s): s for s in map(ResourceSlice.FromString, theirs.resourceSliceBytes)}
    for slice_ in slices:
        if (source := by_content.get(_content(slice_))) is not None:
            _carry(source, slice_)
    reply = Reply.FromString(_unknown(theirs))
    reply.nodeInfo.CopyFrom(node)
    reply.nodeBytes = node.SerializeToString()
    reply.resourceSliceBytes.extend(slice_.SerializeToString() for slice_ in slices)
    return reply


def node_in(reply: Reply) -> Node:
    return Node.FromString(reply.nodeBytes) if reply.nodeBytes else reply.nodeInfo


def _content(slice_: ResourceSlice) -> tuple[str, ...]:
    return slice_.spec.driver, *(device.name for device in slice_.spec.devices)


def _unknown(message: Message) -> bytes:
    rest = type(message)()
    rest.CopyFrom(message)
    for field, _ in message.ListFields():
        rest.ClearField(field.name)
    return rest.SerializeToString()


def _carry(source: Message, target: Message) -> None:
    target.MergeFromString(_unknown(source))
    for field, theirs in source.ListFields():
        ours = getattr(target, field.name)
        if isinstance(theirs, Message):
            _carry(theirs, ours)
        elif field.message_type:
            counterparts = _by_name(ours)
            for name, item in _by_name(theirs).items():
                if isinstance(item, Message) and name in counterparts:
                    _carry(item, counterparts[name])


def _by_name(items: Any) -> dict[object, Any]:
    """The entries of a map, or of a list of devices, taints or conditions."""
    if hasattr(items, "items"):
        return dict(items.items())
    return {
        tuple(getattr(item, key, "") for key in ("name", "key", "effect", "type")): item for item in items
    }
