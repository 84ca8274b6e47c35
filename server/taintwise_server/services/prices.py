"""The two pricing calls, answered from each group's `hourlyPrice`."""

from taintwise_protos.autoscaler.externalgrpc_pb2 import PricingNodePriceRequest, PricingPodPriceRequest
from taintwise_server.errors import Grounds, Refused
from taintwise_server.fleet.fleet import NodeGroupRegistry
from taintwise_server.wire.kubernetes import pod_from_wire
from taintwise_simulator.templates.pricing import hourly_pod_price
from taintwise_simulator.templates.template import TEMPLATE_LABEL, group_hash

_SECONDS_AN_HOUR = 3600


def group_priced(registry: NodeGroupRegistry, request: PricingNodePriceRequest) -> str | None:
    node = request.node
    marker = node.labels.get(TEMPLATE_LABEL)
    templated = (id_ for id_ in registry.groups if group_hash(id_) == marker)
    return registry.membership.group_of(node.providerID, node.name, node.labels) or next(templated, None)


def node_price(registry: NodeGroupRegistry, request: PricingNodePriceRequest) -> float:
    group_id = group_priced(registry, request)
    if group_id is None:
        raise Refused(Grounds.NOT_FOUND, f"node {request.node.name!r} is in none of our groups")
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
