"""Extended resources, such as `nvidia.com/gpu`, that a DeviceClass backs."""

from collections.abc import Mapping

from msgspec.structs import replace

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.selector import all_match, selectors_of
from taintwise_simulator.dra.allocation_state import DeviceUses
from taintwise_simulator.dra.allocator import allocate
from taintwise_simulator.dra.node_pools import NodeDevicePools
from taintwise_simulator.dra.pending_claims import PendingClaims
from taintwise_simulator.dra.pool_index import template_pools
from taintwise_simulator.objects.claims import DeviceClaim, DeviceClass, DeviceRequest, ExactRequest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.requests import amounts_of
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.template import Template

EXTENDED_CLAIM = "extended resources"  # No pod can have a claim of this name.
_IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
_MOST_SHARES = 256  # of one device, as in a claim's `reservedFor`; a share may cost no capacity at all


def backing_classes(classes: Mapping[str, DeviceClass]) -> dict[str, str]:
    """The class behind each resource name. Of several, the newest wins, then the first by name."""

    def rank(class_: DeviceClass) -> tuple[float, str]:
        created = class_.metadata.creation_timestamp
        return -created.timestamp() if created else 0, class_.name

    backing = {_IMPLICIT_PREFIX + name: name for name in classes}
    for class_ in sorted(classes.values(), key=rank):
        if class_.spec.extended_resource_name:
            backing.setdefault(class_.spec.extended_resource_name, class_.name)
    return backing


def extended_claim(counts: Mapping[str, int], backing: Mapping[str, str]) -> tuple[str, DeviceClaim]:
    """The claim that the scheduler makes for these resources. It tolerates nothing."""
    requests = tuple(
        DeviceRequest(name, ExactRequest(device_class_name=backing[name], count=count))
        for name, count in counts.items()
    )
    return EXTENDED_CLAIM, DeviceClaim(requests)


def with_usable_extended_resources(template: Template, classes: Mapping[str, DeviceClass]) -> Node:
    """The template's Node for an autoscaler that sees none of its slices.

    Each class-backed resource of which the template has devices gets, as capacity and as allocatable, the
    number that pods can take. A positive amount makes the autoscaler treat the resource as a device
    plugin's. A class's implicit resource name is set only where the template declares it.
    """
    node = template.machine.node
    usable = {
        name: Quantity(count)
        for name in backing_classes(classes)
        if name in node.allocatable or not name.startswith(_IMPLICIT_PREFIX)
        if (count := _usable_devices(name, template, classes)) is not None
    }
    if not usable:
        return node
    capacity = {**node.status.capacity, **usable}
    return replace(
        node, status=replace(node.status, capacity=capacity, allocatable={**node.allocatable, **usable})
    )


def without_stand_in_resources(node: Node, template: Template, classes: Mapping[str, DeviceClass]) -> Node:
    """Takes out of the autoscaler's Node each amount that only stands for the template's devices."""
    backed = [name for name in backing_classes(classes) if name in node.allocatable]
    declared = amounts_of(template.machine.node.allocatable)
    stand_ins = [name for name in backed if not declared.get(name) and _has_devices(name, template, classes)]
    kept = {name: amount for name, amount in node.allocatable.items() if name not in stand_ins}
    return replace(node, status=replace(node.status, capacity=kept, allocatable=kept))


def _has_devices(resource: str, template: Template, classes: Mapping[str, DeviceClass]) -> bool:
    selectors = selectors_of(classes[backing_classes(classes)[resource]].spec.selectors)
    devices, budget = template.machine.devices(), CostBudget()
    return any(all_match(selectors, driver, device, budget) is True for driver, device in devices)


def _usable_devices(resource: str, template: Template, classes: Mapping[str, DeviceClass]) -> int | None:
    """None if the template has no device of the class, or if we cannot tell."""
    if not _has_devices(resource, template, classes):
        return None
    pending = PendingClaims([extended_claim({resource: 1}, backing_classes(classes))], classes)
    node_pools = NodeDevicePools(template_pools(template, RuleSet((), {}, None)))
    uses: tuple[DeviceUses, ...] = ((),) * len(node_pools.pools)
    for count in range(most := len(node_pools.devices) + _MOST_SHARES):
        outcome = allocate(pending, node_pools, uses)
        if outcome.reasons:
            return None if outcome.reasons[0].is_undecided else count
        uses = outcome.uses
    return most
