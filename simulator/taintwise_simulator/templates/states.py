"""Sorts a group's nodes into starting, typical and atypical."""

from collections.abc import Iterator
from enum import StrEnum

from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import Device, ResourceSlice
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.taints.classifier import autoscaler_strips
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.inventory import Inventory, Shape, TaintSet, taint_set
from taintwise_simulator.templates.startup import Startup
from taintwise_simulator.templates.template import Template


class NodeState(StrEnum):
    STARTING = "STARTING"
    TYPICAL = "TYPICAL"
    ATYPICAL = "ATYPICAL"


class Assessment(Report, frozen=True):
    state: NodeState
    reasons: tuple[str, ...] = ()


def assess(
    node: Node, inventory: Inventory, startup: Startup, template: Template | None, rules: RuleSet
) -> Assessment:
    if startup.waits_for:
        return Assessment(NodeState.STARTING, tuple(f"waits for {what}" for what in startup.waits_for))
    reasons = [*unfit_as_model(node)]
    if template is None:
        reasons.append("its group has no template")
    else:
        reasons += _taint_differences("it", _node_taints(node), _node_taints(template.machine.node))
        reasons += _device_differences(inventory, template, rules)
    return Assessment(NodeState.ATYPICAL if reasons else NodeState.TYPICAL, tuple(reasons))


def unfit_as_model(node: Node) -> Iterator[str]:
    """Why neither the autoscaler nor we may take this node to show what a new one looks like."""
    if not node.is_ready:
        yield "it is not ready"
    if node.spec.unschedulable:
        yield "it is cordoned"
    if node.is_being_deleted:
        yield "it is being deleted"


def _node_taints(node: Node) -> TaintSet:
    return taint_set(tuple(taint for taint in node.spec.taints if not autoscaler_strips(taint.key)))


def _device_differences(inventory: Inventory, template: Template, rules: RuleSet) -> list[str]:
    def taints_of(slice_: ResourceSlice, device: Device) -> tuple[Taint, ...]:
        return device.taints + rules.taints_for(slice_.spec.driver, slice_.spec.pool.name, device)

    if inventory.incomplete_drivers:
        return [f"a pool of {driver} is incomplete" for driver in sorted(inventory.incomplete_drivers)]
    shape = inventory.shape(taints_of)
    if shape == template.shape:
        return []
    expected = Inventory(template.machine.slices)
    reasons = [
        f"it has {inventory.count(driver)} devices of {driver}, and the template {expected.count(driver)}"
        for driver in sorted(inventory.complete_drivers | expected.complete_drivers)
        if inventory.count(driver) != expected.count(driver)
    ]
    reasons += _taint_differences("a device", _all_taints(shape), _all_taints(template.shape))
    return reasons or ["its devices differ from the template's in their attributes, capacities or taints"]


def _all_taints(shape: Shape) -> TaintSet:
    return frozenset(taint for _, taints in shape for taint in taints)


def _taint_differences(subject: str, found: TaintSet, expected: TaintSet) -> list[str]:
    extra = [
        f"{subject} has taint {Taint(*taint)}, unlike the template" for taint in sorted(found - expected)
    ]
    return extra + [
        f"{subject} lacks the template's taint {Taint(*taint)}" for taint in sorted(expected - found)
    ]
