"""Builds a group's template from its blueprint: filter first, then patch."""

import hashlib
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.slices import Device
from taintwise_simulator.objects.taint import NO_SCHEDULE, Taint
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.blueprint import Blueprint
from taintwise_simulator.templates.decisions import Cause, TaintDecision, decide
from taintwise_simulator.templates.inventory import Inventory, Shape
from taintwise_simulator.templates.machine import Machine, PlacedTaint

TEMPLATE_LABEL = "taintwise.dev/template"
HELD_TAINT = Taint("taintwise.dev/held-by-daemonset", effect=NO_SCHEDULE)


@dataclass(frozen=True)
class Template:
    """A new node once it has started. Its `allocatable` is net of static pods, but not of DaemonSets."""

    group_id: str
    machine: Machine
    decisions: tuple[TaintDecision, ...]
    learned_from: str

    @cached_property
    def shape(self) -> Shape:
        return Inventory(self.machine.slices).shape(
            lambda _, device: tuple(taint for taint in device.taints if taint != HELD_TAINT)
        )


def group_hash(group_id: str) -> str:
    """Stands for a group's id in names and label values, where `/` is not allowed."""
    return hashlib.sha256(group_id.encode()).hexdigest()[:16]


def build_template(
    group_id: str,
    blueprint: Blueprint,
    classifier: TaintClassifier,
    rules: RuleSet,
    daemon_sets: Container[str],
) -> Template:
    """`daemon_sets` has the keys of those that exist: one that is gone holds no device."""
    decisions = [
        decide(placed, Cause.UNCONFIRMED, blueprint.learned_from) for placed in blueprint.unconfirmed
    ]
    decisions += [decide(placed, Cause.EXPIRED) for placed in blueprint.expired]
    holders = {(held.driver, held.device): held.daemon_set for held in blueprint.held}

    def lasts(placed: PlacedTaint) -> bool:
        taint_class = classifier.classify(placed.taint.key)
        decisions.append(decide(placed, Cause[taint_class.name] if taint_class else Cause.LASTING))
        return taint_class is None

    def patch(driver: str, device: Device) -> Device:
        added = [(rule.spec.taint, Cause.RULE, rule.name) for rule in rules.matching(driver, None, device)]
        if (holder := holders.get((driver, device.name))) and holder in daemon_sets:
            added.append((HELD_TAINT, Cause.DAEMON_SET, holder))
        for taint, cause, source in added:
            decisions.append(decide(PlacedTaint(driver, device.name, taint), cause, source))
        return replace(device, taints=(*device.taints, *(taint for taint, _, _ in added)))

    machine = _identified(group_id, blueprint).keep_taints(lasts).map_devices(patch)
    return Template(group_id, machine, tuple(decisions), blueprint.learned_from)


def _identified(group_id: str, blueprint: Blueprint) -> Machine:
    machine = blueprint.machine.named(f"template-{group_hash(group_id)}")
    node = machine.node
    room = {
        name: Quantity.from_milli(max(0, whole.milli - taken))
        for name, whole in node.allocatable.items()
        if (taken := blueprint.static_requests.get(name))
    }
    node = replace(
        node,
        metadata=replace(node.metadata, labels={**node.labels, TEMPLATE_LABEL: group_hash(group_id)}),
        status=replace(node.status, allocatable={**node.allocatable, **room}),
    )
    return Machine(node, machine.slices)
