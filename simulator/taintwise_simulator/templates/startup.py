"""Whether a node is still starting.

A node starts in parts: the node itself, and each driver. A part is *cleared* for good once it has been seen
up and free of startup taints. Parts are tracked apart because slices come later than their Node, and a node
without slices has not shown that its devices are free of anything.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.rules import NodeReadinessRule
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.taints.classifier import TaintClass, TaintClassifier
from taintwise_simulator.taints.readiness import awaited_conditions
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.inventory import Inventory

DRIVER_GRACE = timedelta(minutes=5)
NODE_PART = ""
EVERY_PART = "*"


@dataclass(frozen=True)
class TaintPolicy:
    """The cluster-wide inputs for judging a node."""

    classifier: TaintClassifier
    rules: RuleSet
    readiness_rules: Sequence[NodeReadinessRule] = ()


@dataclass(frozen=True)
class Startup:
    waits_for: tuple[str, ...]  # empty once the node has started
    cleared: frozenset[str]
    recheck_at: datetime | None = None  # when time alone changes the answer


def judge_startup(
    node: Node,
    inventory: Inventory,
    drivers: frozenset[str],
    cleared: frozenset[str],
    policy: TaintPolicy,
    now: datetime,
) -> Startup:
    """`drivers` are the template's. `cleared` is what the previous call returned for this node."""
    holding = [
        (part, taint)
        for part, taint in dict.fromkeys(_taints_by_part(node, inventory, policy.rules))
        if cleared.isdisjoint((part, EVERY_PART))
        and policy.classifier.classify(taint.key) is TaintClass.STARTUP
    ]
    waits = list(dict.fromkeys(_describe(part, taint, node, policy) for part, taint in holding))
    up = set(inventory.complete_drivers)
    # A readiness controller may taint a node a moment after it registers.
    if node.is_ready and not any(awaited_conditions(rule, node) for rule in policy.readiness_rules):
        up.add(NODE_PART)
    cleared |= up - {part for part, _ in holding}
    missing, deadline = sorted(drivers - inventory.complete_drivers), _driver_deadline(node)
    if missing and deadline and now < deadline:
        return Startup(
            (*waits, *(f"a complete pool from driver {name}" for name in missing)), cleared, deadline
        )
    return Startup(tuple(waits), cleared)


def _taints_by_part(node: Node, inventory: Inventory, rules: RuleSet) -> Iterator[tuple[str, Taint]]:
    yield from ((NODE_PART, taint) for taint in node.spec.taints)
    for slice_ in inventory.slices:
        driver, pool = slice_.spec.driver, slice_.spec.pool.name
        is_named = rules.names_pool(pool)
        for device in slice_.spec.devices:
            for taint in device.taints:
                yield driver, taint
            # A rule that names no pool taints every node alike, so it says nothing about this one.
            for rule in rules.naming(driver, pool, device) if is_named else ():
                yield driver, rule.spec.taint


def _describe(part: str, taint: Taint, node: Node, policy: TaintPolicy) -> str:
    if part != NODE_PART:
        return f"startup taint {taint} to leave the devices of {part}"
    for rule in policy.readiness_rules:
        same_taint = (rule.spec.taint.key, rule.spec.taint.effect) == (taint.key, taint.effect)
        if same_taint and (unmet := awaited_conditions(rule, node)):
            joiner = " or " if rule.spec.condition_policy == "anyOf" else " and "
            conditions = joiner.join(f"{wanted.type}={wanted.required_status}" for wanted in unmet)
            return f"condition {conditions}, for NodeReadinessRule {rule.name} to lift {taint}"
    return f"startup taint {taint} to be lifted"


def _driver_deadline(node: Node) -> datetime | None:
    ready = node.ready_condition
    if ready is None or ready.status != "True":
        return None
    since = ready.last_transition_time or node.metadata.creation_timestamp
    return since + DRIVER_GRACE if since else None
