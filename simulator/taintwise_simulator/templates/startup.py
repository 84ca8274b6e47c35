"""Whether a node is still starting.

A node finishes starting once, and for good. The view shows a starting node as unready, and the autoscaler
removes unready nodes, so a taint or a driver that arrives later must not start it again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.taints.classifier import TaintClass, awaited_conditions
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.observation import NodeObservation
from taintwise_simulator.templates.resources import extended_resources
from taintwise_simulator.templates.template import NodePolicy, Template

# For this long, a missing label or an unknown taint is assumed to await an agent that has yet to start.
AGENT_GRACE = timedelta(minutes=5)
NODE_PART = ""
EVERY_PART = "*"


@dataclass(frozen=True)
class Progress:
    """What a node has been seen to do, which its present state cannot tell."""

    # EVERY_PART once it has finished starting. Stored state may instead name the parts, the node itself and
    # each driver, that have been seen up and free of startup taints.
    cleared: frozenset[str] = frozenset()
    overdue: bool = False  # it passed maxNodeStartupTime, and is still waiting for something
    complete: bool = False  # it has had all of the template's devices

    @property
    def has_finished(self) -> bool:
        return EVERY_PART in self.cleared

    def finished(self) -> "Progress":
        return replace(self, cleared=frozenset({EVERY_PART}))

    def joined(self, other: "Progress") -> "Progress":
        """Merges two records of the same node."""
        overdue = (self.overdue or other.overdue) and all(
            p.overdue or not p.has_finished for p in (self, other)
        )
        both = Progress(self.cleared | other.cleared, overdue, self.complete or other.complete)
        return both.finished() if both.has_finished else both


@dataclass(frozen=True)
class Startup:
    progress: Progress
    waits_for: tuple[str, ...] = ()  # of a node that is starting or overdue
    recheck_at: datetime | None = None  # when time alone changes the answer


@dataclass(frozen=True)
class Expectations:
    """What a group's new node should have once it has started."""

    template: Template | None
    declared_taints: tuple[Taint, ...]  # meant to last, even if the template has learned to do without them
    policy: NodePolicy
    allowance: timedelta


def follow_clock(progress: Progress, node: Node, allowance: timedelta, now: datetime) -> Progress:
    """Marks a node older than `allowance` as started. Needs no template, so it can run before learning."""
    created = _created_at(node)
    if progress.has_finished or created is None or now - created < allowance:
        return progress
    return replace(progress.finished(), overdue=NODE_PART not in progress.cleared)


def judge_startup(
    seen: NodeObservation, progress: Progress, expected: Expectations, now: datetime
) -> Startup:
    """`progress` is from the previous answer for this node."""
    template, policy = expected.template, expected.policy
    progress = follow_clock(progress, seen.node, expected.allowance, now)
    if template and not progress.complete:
        wanted = template.device_counts
        progress = replace(progress, complete=bool(wanted) and wanted <= seen.device_counts)
    if not progress.has_finished:
        return _judge_young(seen, progress, expected, now)
    if not progress.overdue:
        return Startup(progress)
    waits = (*_taint_waits(seen, frozenset(), policy), *(_device_waits(seen, template) if template else ()))
    return Startup(replace(progress, overdue=bool(waits)), waits)


def _judge_young(seen: NodeObservation, progress: Progress, expected: Expectations, now: datetime) -> Startup:
    template, policy = expected.template, expected.policy
    node, created = seen.node, _created_at(seen.node)
    if progress.cleared >= {NODE_PART, *(template.machine.drivers if template else ())}:
        return Startup(progress.finished())
    waits, recheck_at = _taint_waits(seen, progress.cleared, policy), None
    # A hand-written Node may have no times. Only a startup taint can then say that it is new.
    if created:
        recheck_at = created + expected.allowance
        waits += _device_waits(seen, template) if template else ()
        if template and now - created < AGENT_GRACE and not seen.workloads:
            waits += _agent_waits(node, template, expected)
            recheck_at = min(recheck_at, created + AGENT_GRACE)
    # A readiness controller may taint a node a moment after it registers.
    if waits or not node.is_ready or any(awaited_conditions(rule, node) for rule in policy.readiness_rules):
        return Startup(progress, tuple(waits), recheck_at)
    return Startup(progress.finished())


def _created_at(node: Node) -> datetime | None:
    ready = node.ready_condition
    return node.metadata.creation_timestamp or (ready.last_transition_time if ready else None)


def _taint_waits(seen: NodeObservation, cleared: frozenset[str], policy: NodePolicy) -> list[str]:
    waits = (
        _describe(part, taint, seen.node, policy)
        for part, taint in dict.fromkeys(_taints_by_part(seen.node, seen.inventory, policy.rules))
        if part not in cleared and policy.classifier.classify(taint.key) is TaintClass.STARTUP
    )
    return list(dict.fromkeys(waits))


def _device_waits(seen: NodeObservation, template: Template) -> Iterator[str]:
    for driver in sorted(template.machine.drivers - seen.inventory.complete_drivers):
        yield f"a complete pool from driver {driver}"
    for name in sorted(
        extended_resources(template.room).keys() - extended_resources(seen.node.allocatable).keys()
    ):
        yield f"a device plugin to offer {name}"


def _agent_waits(node: Node, template: Template, expected: Expectations) -> Iterator[str]:
    yield from (f"label {key}" for key in sorted(template.expected_labels.keys() - node.labels.keys()))
    known = {(t.key, t.effect) for t in (*template.machine.node.spec.taints, *expected.declared_taints)}
    classify = expected.policy.classifier.classify
    for taint in node.spec.taints:
        if taint.blocks and (taint.key, taint.effect) not in known and not classify(taint.key):
            yield f"taint {taint}, which the template lacks, to be lifted"


def _taints_by_part(node: Node, inventory: Inventory, rules: RuleSet) -> Iterator[tuple[str, Taint]]:
    yield from ((NODE_PART, taint) for taint in node.spec.taints)
    for slice_ in inventory.slices:
        driver, pool = slice_.spec.driver, slice_.spec.pool.name
        for device in slice_.spec.devices:
            for each in rules.taints_on(driver, pool, device):
                if not each.on_every_node:
                    yield driver, each.taint


def _describe(part: str, taint: Taint, node: Node, policy: NodePolicy) -> str:
    if part != NODE_PART:
        return f"startup taint {taint} to leave the devices of {part}"
    for rule in policy.readiness_rules:
        same_taint = (rule.spec.taint.key, rule.spec.taint.effect) == (taint.key, taint.effect)
        if same_taint and (unmet := awaited_conditions(rule, node)):
            joiner = " or " if rule.spec.condition_policy == "anyOf" else " and "
            conditions = joiner.join(f"{wanted.type}={wanted.required_status}" for wanted in unmet)
            return f"condition {conditions}, for NodeReadinessRule {rule.name} to lift {taint}"
    return f"startup taint {taint} to be lifted"
