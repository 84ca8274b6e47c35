"""Checks how a group's simulated machines are told to boot. Raises FieldError."""

from collections.abc import Container, Iterable

from taintwise_server.config.schema import SimulatedMachines
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.names import DNS_SUBDOMAIN, LABEL_VALUE, QUALIFIED_NAME
from taintwise_simulator.templates.machine import NodeWithSlices


def plugin_resources(machine: NodeWithSlices) -> set[str]:
    """The extended resources, which a device plugin reports."""
    return {name for name in (*machine.node.status.capacity, *machine.node.allocatable) if "/" in name}


def check_boot(boot: SimulatedMachines, declared: NodeWithSlices) -> None:
    _check_among("absentDrivers", boot.absent_drivers, declared.drivers, "driver", "resourceSlices")
    resources = plugin_resources(declared)
    _check_among("absentResources", boot.absent_resources, resources, "extended resource", "node.status")
    _check_among("lateLabels", boot.late_labels, declared.node.labels, "label", "node.metadata.labels")
    for needed, duration, key, values in (
        ("labelTime", boot.label_time, "lateLabels", boot.late_labels),
        ("startupTime", boot.startup_time, "bootTaints", boot.boot_taints),
    ):
        if values and not duration.span:
            raise FieldError(needed, NO_VALUE, f"{key} has no effect without it; write one such as 30s")
    taken = {taint.key for taint in declared.node.spec.taints}
    for index, taint in enumerate(boot.boot_taints):
        QUALIFIED_NAME.check(f"bootTaints[{index}].key", taint.key)
        LABEL_VALUE.check(f"bootTaints[{index}].value", taint.value)
        if taint.key in taken:
            raise FieldError(f"bootTaints[{index}].key", taint.key, "the node has it already; remove one")
        taken.add(taint.key)
    for index, driver in enumerate(boot.csi_drivers):
        DNS_SUBDOMAIN.check(f"csiDrivers[{index}].name", driver.name)
        for key, value in driver.topology.items():
            QUALIFIED_NAME.check(f"csiDrivers[{index}].topology", key)
            LABEL_VALUE.check(f"csiDrivers[{index}].topology.{key}", value)


def _check_among(field: str, names: Iterable[str], known: Container[str], what: str, where: str) -> None:
    for name in names:
        if name not in known:
            raise FieldError(field, name, f"no such {what}; name one from {where}")
