"""Compares the resources and devices of nodes. A device plugin's extended resources count as devices."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.slices import Device, DeviceAttribute, ResourceSlice
from taintwise_simulator.templates.anonymise import is_stand_in
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

# Machines of one type differ a little in these, with their firmware and kernel.
_TOLERANCES = {"memory": Fraction(2, 100), "ephemeral-storage": Fraction(5, 100)}
# A declaration gives a round figure, and a real node reports a little less.
_ROUNDING = Fraction(9, 10)


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def extended_resources(room: Mapping[str, Quantity]) -> dict[str, Quantity]:
    """The kubelet leaves a 0 behind when a plugin goes."""
    return {name: amount for name, amount in room.items() if is_extended(name) and amount.value}


def installed_resources(node: Node) -> dict[str, Quantity]:
    """The extended ones, by `capacity`, since `allocatable` leaves out unhealthy devices."""
    return extended_resources(node.allocatable | node.status.capacity)


def is_about_equal(resource: str, one: Quantity | None, other: Quantity | None) -> bool:
    if one == other:
        return True
    low, high = sorted(amount.value if amount else Fraction() for amount in (one, other))
    return high - low <= high * _TOLERANCES.get(resource, 0)


def falls_short(amount: Quantity, of: Quantity) -> bool:
    return amount.value < of.value * _ROUNDING


def count_devices(node: Node, slices: Iterable[ResourceSlice]) -> Counter[str]:
    """By extended resource and by driver. Only the former have a `/` in their name."""
    counts = Counter({name: int(amount.value) for name, amount in installed_resources(node).items()})
    for slice_ in slices:
        counts[slice_.spec.driver] += len(slice_.spec.devices)
    return +counts


def keeps_devices(new: NodeWithSlices, old: NodeWithSlices, driver: str) -> bool:
    """Whether `new` has all of the driver's devices that `old` has. Both are anonymised.

    As many devices of the same types are the same devices, described anew. More devices may be partitions of
    the old ones, so those must be found among them.
    """
    ours, theirs = ([device for name, device in m.devices() if name == driver] for m in (new, old))
    if len(ours) != len(theirs):
        return len(ours) > len(theirs) and _contains(ours, theirs)
    types, old_types = ([device.attributes.get("type") for device in devices] for devices in (ours, theirs))
    return None in (*types, *old_types) or Counter(types) == Counter(old_types)


def _contains(devices: Sequence[Device], wanted: Sequence[Device]) -> bool:
    left = list(devices)
    for model in wanted:
        match = next((device for device in left if _can_stand_for(device, model)), None)
        if match is None:
            return False
        left.remove(match)
    return True


def _can_stand_for(device: Device, model: Device) -> bool:
    return all(
        device.attributes.get(name) == value for name, value in model.attributes.items() if _tells_kind(value)
    ) and all(
        name in device.capacity and not falls_short(device.capacity[name].value, capacity.value)
        for name, capacity in model.capacity.items()
    )


def _tells_kind(attribute: DeviceAttribute) -> bool:
    return attribute.string is not None and not is_stand_in(attribute.string)
