"""The cluster-wide inputs for judging nodes and building templates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from taintwise_simulator.objects.rules import NodeReadinessRule
from taintwise_simulator.settings import Settings
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.taints.readiness import with_readiness_keys
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.anonymise import AttributePatterns, attribute_patterns


@dataclass(frozen=True)
class NodePolicy:
    classifier: TaintClassifier
    rules: RuleSet
    readiness_rules: Sequence[NodeReadinessRule]
    patterns: AttributePatterns


def node_policy(
    settings: Settings, rules: RuleSet, readiness_rules: Iterable[NodeReadinessRule]
) -> NodePolicy:
    readiness = list(readiness_rules)
    classifier = with_readiness_keys(settings.taints, readiness)
    return NodePolicy(classifier, rules, readiness, attribute_patterns(settings.per_machine_attributes))
