"""Groups and instances as the autoscaler reads them."""

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import BackendGroup, Instance, InstanceState
from taintwise_simulator.objects.node import Node

_STATES = {
    InstanceState.CREATING: pb.InstanceStatus.instanceCreating,
    InstanceState.RUNNING: pb.InstanceStatus.instanceRunning,
    InstanceState.DELETING: pb.InstanceStatus.instanceDeleting,
}
_OUT_OF_RESOURCES, _OTHER_ERROR = 1, 99


def group_to_wire(group: BackendGroup) -> pb.NodeGroup:
    wire = pb.NodeGroup.FromString(group.original)
    # The autoscaler drains before it asks us. Only a group at its minimum is spared a drain in vain.
    least = max(group.min_size, min(group.target_size, group.max_size)) if group.hold else group.min_size
    wire.id, wire.minSize, wire.maxSize = group.id, least, group.max_size
    if not group.original:
        wire.debug = f"{group.id} (min {least}, max {group.max_size})"
    return wire


def instance_to_wire(instance: Instance, node: Node | None) -> pb.Instance:
    wire = pb.Instance.FromString(instance.original)
    # Spelt as on the Node, even if empty: the autoscaler deletes a machine whose id it finds on no Node.
    wire.id = node.spec.provider_id if node else instance.id
    if instance.state in _STATES:
        wire.status.instanceState = _STATES[instance.state]
    if (error := instance.error) and not instance.original:
        info = wire.status.errorInfo
        info.errorCode, info.errorMessage = error.code, error.message
        info.instanceErrorClass = _OUT_OF_RESOURCES if error.out_of_resources else _OTHER_ERROR
    return wire
