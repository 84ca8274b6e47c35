"""Checks that claims can ask for the devices of each group's new node."""

from collections.abc import Iterator
from functools import partial

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.failure import CelFailure
from taintwise_simulator.cel.selector import all_match, selectors_of
from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.slices import Device
from taintwise_simulator.reports.doctor.report import Check, Facts, Finding, Severity
from taintwise_simulator.reports.wording import some

_finding = partial(Finding, Check.NODE_GROUPS)
_FIX = (
    "compare `taintwise template {} -o yaml` with the classes' selectors, "
    "and declare the driver and attributes that they read under resourceSlices"
)


def check_classes(cluster: Cluster, facts: Facts) -> Iterator[Finding]:
    machines = {
        id_: each.machine for id_, each in sorted(cluster.templates.items()) if any(each.machine.devices())
    }
    classes = {
        name: selectors_of(each.spec.selectors) for name, each in cluster.snapshot.of(DeviceClass).items()
    }
    if machines and not classes:
        is_known = cluster.snapshot.server_version is not None and DeviceClass.__name__ not in facts.unread
        yield _no_class(list(machines), is_known)
        return
    budget = CostBudget()

    def is_selected(driver: str, device: Device) -> bool:
        results = (all_match(selectors, driver, device, budget) for selectors in classes.values())
        return any(not each.certain if isinstance(each, CelFailure) else each for each in results)

    for id_, machine in machines.items():
        drivers = {driver for driver, _ in machine.devices()}
        selected = {
            name for name in drivers if any(is_selected(*d) for d in machine.devices() if d[0] == name)
        }
        if unselected := sorted(drivers - selected):
            message = (
                f"no DeviceClass selects a device of {', '.join(unselected)} in the template of {id_}, "
                "so no claim for one can scale it up"
            )
            yield _finding(Severity.WARNING if selected else Severity.ERROR, id_, message, _FIX.format(id_))


def _no_class(group_ids: list[str], is_known: bool) -> Finding:
    if is_known:
        message = f"the cluster has no DeviceClass, so no claim can scale up {some(group_ids)}"
        return _finding(
            Severity.WARNING, "DeviceClass", message, "install the driver, which brings its classes"
        )
    message = f"no DeviceClass was read, so it is open whether claims can scale up {some(group_ids)}"
    return _finding(Severity.UNCHECKED, "DeviceClass", message, "add the classes with -f, or ask the cluster")
