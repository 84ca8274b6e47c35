"""Builds a group's template from its base: filter the taints first, then apply the rules."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from msgspec.structs import replace

from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.requests import Amounts
from taintwise_simulator.objects.rules import NodeReadinessRule
from taintwise_simulator.objects.slices import Device
from taintwise_simulator.objects.taint import NO_SCHEDULE, Taint
from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.anonymise import (
    BUILT_IN_PATTERNS,
    AttributePatterns,
    is_stand_in,
)
from taintwise_simulator.templates.base_template import BaseTemplate
from taintwise_simulator.templates.daemons import Daemons, daemons_on
from taintwise_simulator.templates.inventory import Inventory, Shape
from taintwise_simulator.templates.labels import learnable, with_volume_zones
from taintwise_simulator.templates.node_with_slices import NodeWithSlices, PlacedTaint
from taintwise_simulator.templates.resources import count_devices


class Action(StrEnum):
    DROPPED = "DROPPED"
    KEPT = "KEPT"
    ADDED = "ADDED"


class Cause(StrEnum):
    TRANSIENT = "TRANSIENT"
    STARTUP = "STARTUP"
    STATUS = "STATUS"
    UNCONFIRMED = "UNCONFIRMED"
    EXPIRED = "EXPIRED"
    LASTING = "LASTING"
    RULE = "RULE"
    DAEMON_SET = "DAEMON_SET"


_OUTCOMES = {
    Cause.TRANSIENT: (Action.DROPPED, "a transient taint describes one machine's present state"),
    Cause.STARTUP: (Action.DROPPED, "a startup taint is lifted once the node has started"),
    Cause.STATUS: (Action.DROPPED, "a status taint is not there on a new node"),
    Cause.UNCONFIRMED: (Action.DROPPED, "only the newest node, {source}, has it"),
    Cause.EXPIRED: (Action.DROPPED, "it was never declared, and no node has shown it for a day"),
    Cause.LASTING: (Action.KEPT, "a lasting taint: neither transient, startup nor status"),
    Cause.RULE: (Action.ADDED, "DeviceTaintRule {source} names no pool, so it reaches new nodes"),
    Cause.DAEMON_SET: (Action.ADDED, "DaemonSet {source} holds this device on each node"),
}


class TaintDecision(Report, frozen=True):
    driver: str  # empty, as is `device`, for a taint of the node
    device: str
    key: str
    value: str
    effect: str
    action: Action
    cause: Cause
    source: str  # the rule, DaemonSet or node behind the cause
    reason: str

    @property
    def taint(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


def decide(placed: PlacedTaint, cause: Cause, source: str = "") -> TaintDecision:
    action, wording = _OUTCOMES[cause]
    driver, device, taint = placed
    reason = wording.format(source=source)
    return TaintDecision(driver, device, taint.key, taint.value, taint.effect, action, cause, source, reason)


@dataclass(frozen=True)
class NodePolicy:
    classifier: TaintClassifier
    rules: RuleSet
    readiness_rules: Sequence[NodeReadinessRule]
    patterns: AttributePatterns


TEMPLATE_LABEL = "taintwise.dev/template"
HELD_TAINT = Taint("taintwise.dev/held-by-daemonset", effect=NO_SCHEDULE)


@dataclass(frozen=True)
class Template:
    """A new node once it has started. Its `allocatable` is net of static pods, but not of DaemonSets."""

    group_id: str
    machine: NodeWithSlices
    decisions: tuple[TaintDecision, ...]
    learned_from: str
    room: Mapping[str, Quantity]  # `allocatable` as the kubelet reports it
    daemons: Daemons
    uneven_labels: frozenset[str]  # the keys on which the group's nodes differ
    varying_labels: frozenset[str]  # the keys of which no value, nor their absence, makes a node odd
    patterns: AttributePatterns

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.machine.slices, self.patterns)

    @cached_property
    def shape(self) -> Shape:
        if all(placed.taint != HELD_TAINT for placed in self.machine.taints()):
            return self.inventory.shape()
        unheld = self.machine.keep_taints(lambda placed: placed.taint != HELD_TAINT)
        return Inventory(unheld.slices, self.patterns).shape()

    @cached_property
    def device_counts(self) -> Counter[str]:
        return count_devices(self.machine.node, self.machine.slices)

    @cached_property
    def unexpected_labels(self) -> frozenset[str]:
        """The keys that only some of the group's nodes have, and the template does not."""
        return self.uneven_labels - self.varying_labels - self.machine.node.labels.keys()

    @cached_property
    def expected_labels(self) -> Mapping[str, str]:
        """Those that every node of the group should have, with the same value."""
        node = self.machine.node
        return {
            key: value
            for key, value in node.labels.items()
            if key != TEMPLATE_LABEL and value != node.name and key not in self.varying_labels
        }

    def label_warning(self, key: str) -> str:
        value = self.machine.node.labels.get(key)
        if value is None:
            taken = "a new node is taken to lack it"
        elif is_stand_in(value):
            taken = "new nodes are given one stand-in value, though theirs may differ"
        else:
            taken = f"a new node is taken to have {value!r}, but may get another value"
        return f"label {key} is not the same on all nodes of group {self.group_id}: {taken}"


def group_hash(group_id: str) -> str:
    """Stands for a group's id in names and label values, where `/` is not allowed."""
    return hashlib.sha256(group_id.encode()).hexdigest()[:16]


def build_template(
    group_id: str,
    base_template: BaseTemplate,
    classifier: TaintClassifier,
    rules: RuleSet,
    daemon_sets: Mapping[str, DaemonSet],
    *,
    volume_labels: Collection[str] = (),
    patterns: AttributePatterns = BUILT_IN_PATTERNS,
) -> Template:
    """`volume_labels` are the keys that the cluster's PersistentVolumes require of nodes."""
    decisions = [
        decide(placed, Cause.UNCONFIRMED, base_template.learned_from) for placed in base_template.unconfirmed
    ]
    decisions += [decide(placed, Cause.EXPIRED) for placed in base_template.expired]
    holders = {(held.driver, held.device): held.daemon_set for held in base_template.held}

    def lasts(placed: PlacedTaint) -> bool:
        taint_class = classifier.classify(placed.taint.key)
        decisions.append(decide(placed, Cause[taint_class.name] if taint_class else Cause.LASTING))
        return taint_class is None

    def patch(driver: str, device: Device) -> Device:
        added = [(t.taint, Cause.RULE, t.source) for t in rules.taints_on(driver, None, device) if t.source]
        if (holder := holders.get((driver, device.name))) and holder in daemons.running:
            added.append((HELD_TAINT, Cause.DAEMON_SET, holder))
        for taint, cause, source in added:
            decisions.append(decide(PlacedTaint(driver, device.name, taint), cause, source))
        return replace(device, taints=(*device.taints, *(taint for taint, _, _ in added)))

    machine = _identified(group_id, base_template, volume_labels).keep_taints(lasts)
    daemons = daemons_on(machine.node, daemon_sets, base_template.daemon_costs)
    machine = machine.map_devices(patch)
    stand_ins = {key for key, value in base_template.machine.node.labels.items() if is_stand_in(value)}
    return Template(
        group_id,
        machine,
        tuple(decisions),
        base_template.learned_from,
        base_template.machine.node.allocatable,
        daemons,
        base_template.uneven_labels,
        base_template.varying_labels | stand_ins,
        patterns,
    )


def _identified(group_id: str, base_template: BaseTemplate, volume_labels: Collection[str]) -> NodeWithSlices:
    machine = base_template.machine.named(f"template-{group_hash(group_id)}")
    node = less_room(machine.node, base_template.static_requests)
    labels = learnable(node.labels)
    if not base_template.learned_from:  # real nodes show whether a CSI driver runs in this group
        labels = with_volume_zones(labels, volume_labels)
    metadata = replace(node.metadata, labels={**labels, TEMPLATE_LABEL: group_hash(group_id)})
    return NodeWithSlices(replace(node, metadata=metadata), machine.slices)


def less_room(node: Node, requests: Amounts) -> Node:
    room = {
        name: Quantity.from_milli(max(0, whole.milli - taken))
        for name, whole in node.allocatable.items()
        if (taken := requests.get(name))
    }
    return replace(node, status=replace(node.status, allocatable={**node.allocatable, **room}))
