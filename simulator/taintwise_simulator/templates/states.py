"""Sorts a group's nodes into starting, typical and atypical."""

from collections.abc import Iterator
from enum import StrEnum

from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.taints.classifier import autoscaler_strips
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.daemons import daemon_set_of
from taintwise_simulator.templates.inventory import Inventory, Shape, TaintSet, blocking_set
from taintwise_simulator.templates.observation import NodeObservation
from taintwise_simulator.templates.resources import extended_resources, is_about_equal
from taintwise_simulator.templates.startup import Startup
from taintwise_simulator.templates.template import Template


class NodeState(StrEnum):
    STARTING = "STARTING"
    TYPICAL = "TYPICAL"
    ATYPICAL = "ATYPICAL"


class Assessment(Report, frozen=True):
    state: NodeState
    reasons: tuple[str, ...] = ()
    overdue: tuple[str, ...] = ()  # what a node older than maxNodeStartupTime still waits for


def assess(
    seen: NodeObservation, startup: Startup | None, template: Template | None, rules: RuleSet
) -> Assessment:
    """Without `startup`, the node is taken to have finished starting."""
    waits = tuple(f"waits for {what}" for what in startup.waits_for) if startup else ()
    if waits and startup and not startup.progress.has_finished:
        return Assessment(NodeState.STARTING, waits)
    node = seen.node
    reasons = [
        *unfit_as_model(node),
        *(f"it has run out of time to start, and still {wait}" for wait in waits),
    ]
    if template is None:
        reasons.append("its group has no template")
    else:
        if node.spec.taints != template.machine.node.spec.taints:
            reasons += _taint_differences("it", _node_taints(node), _node_taints(template.machine.node))
        reasons += _device_differences(seen.inventory, template, rules)
        reasons += _room_differences(node, template)
        reasons += _label_differences(node, template)
        reasons += _daemon_differences(seen, template)
    return Assessment(NodeState.ATYPICAL if reasons else NodeState.TYPICAL, tuple(reasons), waits)


def unfit_as_model(node: Node) -> Iterator[str]:
    """Why this node must not serve as a template, for the autoscaler or for learning."""
    if not node.is_ready:
        yield "it is not ready"
    if node.spec.unschedulable:
        yield "it is cordoned"
    if node.is_being_deleted:
        yield "it is being deleted"


def _node_taints(node: Node) -> TaintSet:
    return blocking_set(tuple(taint for taint in node.spec.taints if not autoscaler_strips(taint.key)))


def _device_differences(inventory: Inventory, template: Template, rules: RuleSet) -> list[str]:
    if inventory.incomplete_drivers:
        return [f"a pool of {driver} is incomplete" for driver in sorted(inventory.incomplete_drivers)]
    shape = inventory.shape(rules)
    if shape == template.shape:
        return []
    expected = template.inventory
    reasons = [
        f"it has {inventory.count(driver)} devices of {driver}, and the template {expected.count(driver)}"
        for driver in sorted(inventory.complete_drivers | expected.complete_drivers)
        if inventory.count(driver) != expected.count(driver)
    ]
    reasons += _taint_differences("a device", _all_taints(shape), _all_taints(template.shape))
    return reasons or ["its devices differ from the template's in their attributes, capacities or taints"]


def _all_taints(shape: Shape) -> TaintSet:
    return frozenset(taint for (_, taints), _ in shape for taint in taints)


def _taint_differences(subject: str, found: TaintSet, expected: TaintSet) -> list[str]:
    extra = [
        f"{subject} has taint {Taint(*taint)}, unlike the template" for taint in sorted(found - expected)
    ]
    return extra + [
        f"{subject} lacks the template's taint {Taint(*taint)}" for taint in sorted(expected - found)
    ]


def _room_differences(node: Node, template: Template) -> Iterator[str]:
    room = node.allocatable
    if room == template.room:
        return
    for name in sorted({*template.room, *extended_resources(room)}):
        if not is_about_equal(name, room.get(name), template.room.get(name)):
            yield f"it offers {room.get(name, 0)} of {name}, and the template {template.room.get(name, 0)}"


def _label_differences(node: Node, template: Template) -> Iterator[str]:
    labels, expected = node.labels, template.expected_labels
    if not expected.items() <= labels.items():
        for key, value in sorted(expected.items() - labels.items()):
            yield f"it lacks the template's label {key}={value}"
    # Labels that the template merely does not know of are harmless, unlike those of a canary.
    for key in sorted(template.unexpected_labels):
        if key in labels:
            yield f"it has label {key}, unlike the template"


def _daemon_differences(seen: NodeObservation, template: Template) -> Iterator[str]:
    """The autoscaler copies a node together with its DaemonSets' pods, whatever they select."""
    if absent := template.daemons.absent_holders:
        for key in sorted(absent & {daemon_set_of(pod) for pod in seen.pods if not pod.is_finished}):
            yield f"DaemonSet {key} takes devices on it, and would not run on a new node"
