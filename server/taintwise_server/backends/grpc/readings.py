"""The upstream's replies, as our own types."""

from google.protobuf.message import DecodeError
from msgspec.structs import replace

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import Instance, InstanceError, InstanceState
from taintwise_server.backends.grpc.unknown_fields import node_in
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
