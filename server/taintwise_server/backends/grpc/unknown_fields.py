"""Carries the fields that we do not know from the upstream's template over to ours."""

from typing import Any

from google.protobuf.message import Message

from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupTemplateNodeInfoResponse as Reply
from taintwise_protos.k8s.node_pb2 import Node
from taintwise_protos.k8s.resource_slice_pb2 import ResourceSlice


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
