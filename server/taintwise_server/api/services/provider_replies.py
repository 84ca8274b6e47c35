"""Groups, instances, templates and prices as the autoscaler reads them, in the fields of every release."""

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupTemplateNodeInfoResponse as Reply
from taintwise_protos.autoscaler.externalgrpc_pb2 import PricingNodePriceRequest, PricingPodPriceRequest
from taintwise_server.backends.backend import BackendGroup, Instance, InstanceState
from taintwise_server.backends.grpc import replies
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.kube.protobuf import node_to_wire, pod_from_wire, slice_to_wire
from taintwise_simulator.dra.extended_resources import with_usable_extended_resources
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.node import Node
from taintwise_simulator.reports.template import no_template_message
from taintwise_simulator.scale_up.costs import hourly_pod_price
from taintwise_simulator.templates.template import TEMPLATE_LABEL, Template, group_hash, less_room

_STATES = {
    InstanceState.CREATING: pb.InstanceStatus.instanceCreating,
    InstanceState.RUNNING: pb.InstanceStatus.instanceRunning,
    InstanceState.DELETING: pb.InstanceStatus.instanceDeleting,
}
_OUT_OF_RESOURCES, _OTHER_ERROR = 1, 99
_SECONDS_AN_HOUR = 3600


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


class TemplateReplies:
    def __init__(self, registry: NodeGroupRegistry, *, with_view: bool) -> None:
        self._registry, self._with_view = registry, with_view
        self._encoded: dict[str, tuple[object, Reply]] = {}

    def reply(self, group_id: str, upstream: Reply | None = None) -> Reply:
        """`upstream` is the reply of the provider that we stand in front of."""
        template = self._registry.template(group_id)
        if template is None:
            # The one status that every release takes quietly, falling back on a node of the group.
            raise Refused(Grounds.UNIMPLEMENTED, no_template_message(group_id))
        # An autoscaler that sees the template's slices counts their devices itself.
        classes = {} if self._with_view else dict(self._registry.store.of(DeviceClass))
        inputs, known = (template.machine, template.daemons, classes, upstream), self._encoded.get(group_id)
        if known is None or known[0] != inputs:
            reply = _encode(template, classes)
            reply = reply if upstream is None else replies.restore(reply, upstream)
            known = self._encoded[group_id] = (inputs, reply)
        return known[1]


def _encode(template: Template, classes: dict[str, DeviceClass]) -> Reply:
    # The autoscaler charges each DaemonSet what its spec asks for, and no more.
    node = node_to_wire(less_room(with_usable_extended_resources(template, classes), template.daemons.excess))
    slices = [slice_to_wire(slice_).SerializeToString() for slice_ in template.machine.slices]
    return Reply(nodeInfo=node, nodeBytes=node.SerializeToString(), resourceSliceBytes=slices)


def group_priced(registry: NodeGroupRegistry, request: PricingNodePriceRequest) -> str | None:
    node = request.node
    marker = node.labels.get(TEMPLATE_LABEL)
    templated = (id_ for id_ in registry.groups if group_hash(id_) == marker)
    return registry.membership.group_of(node.providerID, node.name, node.labels) or next(templated, None)


def node_price(registry: NodeGroupRegistry, request: PricingNodePriceRequest) -> float:
    group_id = group_priced(registry, request)
    if group_id is None:
        raise Refused(Grounds.NOT_FOUND, f"node {request.node.name!r} is in no node group")
    price = registry.groups[group_id].hourly_price
    if price is None:
        raise Refused(Grounds.UNIMPLEMENTED, f"group {group_id} has no hourlyPrice")
    return price * _hours(request)


def pod_price(registry: NodeGroupRegistry, request: PricingPodPriceRequest) -> float:
    try:
        pod = pod_from_wire(request.pod_bytes or request.pod)
    except ValueError as error:
        raise Refused(Grounds.INVALID_ARGUMENT, str(error)) from None
    offers = [
        (template.machine.node, group.hourly_price)
        for group in list(registry.groups.values())
        if group.hourly_price is not None and (template := registry.template(group.id))
    ]
    price = hourly_pod_price(pod, offers)
    if price is None:
        raise Refused(Grounds.UNIMPLEMENTED, "no group has both an hourlyPrice and a template")
    return price * _hours(request)


def _hours(request: PricingNodePriceRequest | PricingPodPriceRequest) -> float:
    if request.HasField("endTimestamp"):
        seconds = request.endTimestamp.seconds - request.startTimestamp.seconds
    else:
        seconds = request.endTime.seconds - request.startTime.seconds
    if seconds < 0:
        raise Refused(Grounds.INVALID_ARGUMENT, f"the period ends {-seconds} s before it starts")
    return seconds / _SECONDS_AN_HOUR
