"""Removes from a machine whatever the next machine of its group would not share."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeAlias

from msgspec.structs import replace

from taintwise_simulator.objects.meta import Condition, ObjectMeta
from taintwise_simulator.objects.node import Node, NodeSpec, NodeStatus
from taintwise_simulator.objects.slices import Device, DeviceAttribute
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

# Pairs of a driver and a pattern for the names of its attributes that differ from machine to machine.
AttributePatterns: TypeAlias = tuple[tuple[str, str], ...]

ANONYMOUS_NAME = "taintwise-template"
_STAND_IN_PREFIX = "template-"
LABEL_STAND_IN = f"{_STAND_IN_PREFIX}0"
BUILT_IN_PATTERNS: AttributePatterns = tuple(
    ("neuron.aws.com", name) for name in ("networkNodeLayer[1-3]", "capacityBlockId", "devicegroup*_id")
)
_PER_MACHINE_LABELS = frozenset({"nvidia.com/gpu.clique", "alpha.eksctl.io/instance-id"})
# In lower case and without their domain. PCI addresses repeat across machines, so they stay.
# Stored digests of declarations depend on this list and the one above: add to the patterns instead.
_PER_MACHINE_ATTRIBUTES = frozenset(
    {
        *("uuid", "parentuuid", "parentdeviceid", "serial", "serialnumber"),
        *("mac", "macaddress", "ip", "ipaddress", "ipv4", "ipv6", "ipaliases"),
        *("block", "subblock", "host", "placementgroupid", "interconnectgroupid", "interconnectsubgroupid"),
        *("hpcislandid", "networkblockid", "localblockid", "rackid", "gpumemoryfabricid"),
    }
)
_HEALTHY = {
    "gpu.intel.com": ("health", DeviceAttribute(string="Healthy")),
    "gaudi.intel.com": ("healthy", DeviceAttribute(bool_value=True)),
}


def attribute_patterns(configured: Mapping[str, Sequence[str]]) -> AttributePatterns:
    """The built-in ones, and those that are configured by driver."""
    return (*BUILT_IN_PATTERNS, *((driver, name) for driver, names in configured.items() for name in names))


def identities(driver: str, device: Device, patterns: AttributePatterns) -> dict[str, str | int]:
    """The attributes whose value belongs to this one machine."""
    found: dict[str, str | int] = {}
    for name, is_listed in _per_machine_names(driver, tuple(device.attributes), patterns):
        attribute = device.attributes[name]
        if attribute.string is not None:
            found[name] = attribute.string
        elif attribute.int_value is not None and is_listed:
            found[name] = attribute.int_value
    return found


@lru_cache(maxsize=1024)
def _per_machine_names(
    driver: str, names: tuple[str, ...], patterns: AttributePatterns
) -> list[tuple[str, bool]]:
    """Each with whether a pattern lists it. The others are only well known."""
    listed = ((name, _is_listed(driver, name, patterns)) for name in names)
    return [(name, is_listed) for name, is_listed in listed if is_listed or _is_well_known(name)]


def _is_well_known(attribute_name: str) -> bool:
    return attribute_name.rpartition("/")[2].lower() in _PER_MACHINE_ATTRIBUTES


def _is_listed(driver: str, attribute_name: str, patterns: AttributePatterns) -> bool:
    # A name without a domain is in the driver's own.
    spellings = (attribute_name, attribute_name.rpartition("/")[2], f"{driver}/{attribute_name}")
    own = (pattern for owner, pattern in patterns if owner == driver)
    return any(fnmatchcase(spelling, pattern) for pattern in own for spelling in spellings)


def is_stand_in(value: str) -> bool:
    return value.startswith(_STAND_IN_PREFIX) and value.removeprefix(_STAND_IN_PREFIX).isdigit()


def anonymise(machine: NodeWithSlices, patterns: AttributePatterns = BUILT_IN_PATTERNS) -> NodeWithSlices:
    """Identities get stand-ins, because `matchAttribute` and CEL selectors need the keys."""
    numbers: dict[str | int, int] = {}

    def stand_in(value: str | int) -> str:
        return f"{_STAND_IN_PREFIX}{numbers.setdefault(value, len(numbers))}"

    def attribute(value: str | int) -> DeviceAttribute:
        if isinstance(value, str):
            return DeviceAttribute(string=stand_in(value))
        return DeviceAttribute(int_value=numbers.setdefault(value, len(numbers)))

    def anonymous(driver: str, device: Device) -> Device:
        replaced = {name: attribute(value) for name, value in identities(driver, device, patterns).items()}
        if driver in _HEALTHY and _HEALTHY[driver][0] in device.attributes:
            replaced.update([_HEALTHY[driver]])
        return replace(device, attributes={**device.attributes, **replaced}, taints=_timeless(device.taints))

    renamed = machine.named(ANONYMOUS_NAME).map_devices(anonymous)
    node = renamed.node
    labels = {
        key: stand_in(value) if key in _PER_MACHINE_LABELS else value for key, value in node.labels.items()
    }
    bare = Node(
        ObjectMeta(name=node.name, labels=labels),
        NodeSpec(taints=_timeless(node.spec.taints)),
        NodeStatus(
            node.status.capacity or node.allocatable,
            node.allocatable,
            (Condition("Ready", "True"),),
            node.status.declared_features,
        ),
    )
    return NodeWithSlices(bare, renamed.slices)


def _timeless(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return tuple(replace(taint, time_added=None) for taint in taints)
