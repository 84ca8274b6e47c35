"""What NodeReadinessRules hold a node back for."""

from collections.abc import Iterable

from msgspec.structs import replace

from taintwise_simulator.objects.meta import find_condition
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.rules import ConditionRequirement, NodeReadinessRule
from taintwise_simulator.taints.classifier import TaintClassifier

_COMPLETED_PREFIX = "readiness.k8s.io/bootstrap-completed-"


def with_readiness_keys(classifier: TaintClassifier, rules: Iterable[NodeReadinessRule]) -> TaintClassifier:
    """The taint of an enforced rule is a startup taint, whatever its key."""
    keys = sorted({rule.spec.taint.key for rule in rules if not rule.spec.dry_run})
    return replace(classifier, startup=(*classifier.startup, *keys))


def awaited_conditions(rule: NodeReadinessRule, node: Node) -> list[ConditionRequirement]:
    """Empty if the rule leaves this node alone, or is satisfied."""
    spec = rule.spec
    if spec.dry_run or not spec.node_selector.matches(node.labels) or _has_bootstrapped(rule, node):
        return []
    unmet = [wanted for wanted in spec.conditions if _status(node, wanted) != wanted.required_status]
    return [] if spec.condition_policy == "anyOf" and len(unmet) < len(spec.conditions) else unmet


def _status(node: Node, wanted: ConditionRequirement) -> str:
    condition = find_condition(node.status.conditions, wanted.type)
    return condition.status if condition else wanted.default_status


def _has_bootstrapped(rule: NodeReadinessRule, node: Node) -> bool:
    # Older controllers wrote the rule's name where newer ones write its UID.
    return rule.spec.enforcement_mode == "bootstrap-only" and any(
        _COMPLETED_PREFIX + suffix in node.metadata.annotations for suffix in (rule.metadata.uid, rule.name)
    )
