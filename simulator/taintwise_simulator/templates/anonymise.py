"""Removes from a machine whatever the next machine of its group would not share."""

from functools import lru_cache

from msgspec.structs import replace

from taintwise_simulator.objects.meta import Condition, ObjectMeta
from taintwise_simulator.objects.node import Node, NodeSpec, NodeStatus
from taintwise_simulator.objects.slices import Device, DeviceAttribute
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.machine import Machine

_ANONYMOUS_NAME = "taintwise-template"
_STAND_IN_PREFIX = "template-"
_PER_MACHINE_LABELS = frozenset({"nvidia.com/gpu.clique", "alpha.eksctl.io/instance-id"})
# In lower case and without their domain. PCI addresses repeat across machines, so they stay.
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


def identities(device: Device) -> dict[str, str]:
    """The attributes whose value belongs to this one machine."""
    return {
        name: attribute.string
        for name, attribute in device.attributes.items()
        if _is_per_machine(name) and attribute.string is not None
    }


@lru_cache(maxsize=1024)
def _is_per_machine(attribute_name: str) -> bool:
    return attribute_name.rpartition("/")[2].lower() in _PER_MACHINE_ATTRIBUTES


def is_stand_in(value: str) -> bool:
    return value.startswith(_STAND_IN_PREFIX) and value.removeprefix(_STAND_IN_PREFIX).isdigit()


def anonymise(machine: Machine) -> Machine:
    """Identities get stand-ins, because `matchAttribute` and CEL selectors need the keys."""
    stand_ins: dict[str, str] = {}

    def stand_in(value: str) -> str:
        return stand_ins.setdefault(value, f"{_STAND_IN_PREFIX}{len(stand_ins)}")

    def anonymous(driver: str, device: Device) -> Device:
        replaced = {name: DeviceAttribute(string=stand_in(v)) for name, v in identities(device).items()}
        if driver in _HEALTHY and _HEALTHY[driver][0] in device.attributes:
            replaced.update([_HEALTHY[driver]])
        return replace(device, attributes={**device.attributes, **replaced}, taints=_timeless(device.taints))

    renamed = machine.named(_ANONYMOUS_NAME).map_devices(anonymous)
    node = renamed.node
    labels = {
        key: stand_in(value) if key in _PER_MACHINE_LABELS else value for key, value in node.labels.items()
    }
    bare = Node(
        ObjectMeta(name=node.name, labels=labels),
        NodeSpec(taints=_timeless(node.spec.taints)),
        NodeStatus(node.status.capacity or node.allocatable, node.allocatable, (Condition("Ready", "True"),)),
    )
    return Machine(bare, renamed.slices)


def _timeless(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return tuple(replace(taint, time_added=None) for taint in taints)
