"""Everything that a question is answered from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.rules import DeviceTaintRule, NodeReadinessRule
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.storage import PersistentVolume, StorageClass
from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.taints.classifier import with_readiness_keys
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.anonymise import attribute_patterns
from taintwise_simulator.templates.base_template import BaseTemplate
from taintwise_simulator.templates.labels import zone_keys_of
from taintwise_simulator.templates.states import Assessment
from taintwise_simulator.templates.template import NodePolicy, Template, build_template

# The kinds that each cached property of Cluster reads.
_DERIVED_FROM = {
    "rules": (DeviceTaintRule, DeviceClass),
    "templates": (DeviceTaintRule, DeviceClass, NodeReadinessRule, PersistentVolume, StorageClass, DaemonSet),
}


Rank: TypeAlias = tuple[bool, int]


class GroupStatus(StrEnum):
    AVAILABLE = "AVAILABLE"
    AT_MAXIMUM = "AT_MAXIMUM"
    OUT_OF_STOCK = "OUT_OF_STOCK"
    BRAKED = "BRAKED"
    BACKEND_FAILING = "BACKEND_FAILING"


class Outage(NamedTuple):
    """Why an order would most likely fail."""

    status: GroupStatus
    message: str


@dataclass(frozen=True)
class NodeGroup:
    id: str
    min_size: int = 0
    max_size: int = 0
    target_size: int = 0
    hourly_price: float | None = None
    base_template: BaseTemplate | None = None
    nodes: Mapping[str, Assessment] = field(default_factory=dict)  # by name
    # Nodes that are ordered but not usable yet. Each counts as one copy of the template.
    upcoming: int = 0
    # Those of the upcoming nodes that already have a Node, which must not be counted again.
    arriving: frozenset[str] = frozenset()
    priority: int = 0
    outage: Outage | None = None

    @property
    def rank(self) -> Rank:
        """Groups of a higher rank are tried first, and cost decides only within a rank."""
        return self.outage is None, self.priority

    @property
    def status(self) -> GroupStatus:
        if self.outage:
            return self.outage.status
        return GroupStatus.AT_MAXIMUM if self.target_size >= self.max_size else GroupStatus.AVAILABLE


@dataclass(frozen=True, eq=False)
class Cluster:
    snapshot: Snapshot
    groups: Mapping[str, NodeGroup]
    settings: Settings
    now: datetime
    gpu_label: str = field(default="", kw_only=True)  # the node label whose values the GPU limits name

    @cached_property
    def rules(self) -> RuleSet:
        snapshot = self.snapshot
        return RuleSet(
            snapshot.of(DeviceTaintRule).values(), snapshot.of(DeviceClass), snapshot.server_version
        )

    @cached_property
    def templates(self) -> Mapping[str, Template]:
        """By group. A group with nothing declared and nothing learned has none."""
        policy = node_policy(self.settings, self.rules, self.snapshot.of(NodeReadinessRule).values())
        volume_labels = zone_keys_of(
            [*self.snapshot.of(PersistentVolume).values(), *self.snapshot.of(StorageClass).values()]
        )
        return {
            group.id: build_template(
                group.id,
                group.base_template,
                policy.classifier,
                self.rules,
                self.snapshot.of(DaemonSet),
                volume_labels=volume_labels,
                patterns=policy.patterns,
            )
            for group in self.groups.values()
            if group.base_template
        }

    def with_objects(self, added: Iterable[KubeObject]) -> "Cluster":
        """What if these objects existed too? Rules among them reach the templates."""
        added = list(added)
        cluster, kinds = replace(self, snapshot=self.snapshot.with_objects(added)), set(map(type, added))
        for name, inputs in _DERIVED_FROM.items():
            if name in vars(self) and kinds.isdisjoint(inputs):
                vars(cluster)[name] = vars(self)[name]
        return cluster

    def reusing(self, rules: RuleSet, templates: Mapping[str, Template]) -> Self:
        """For a new cluster whose maker has these already. `dataclasses.replace` drops them."""
        vars(self).update(rules=rules, templates=templates)
        return self


def node_policy(
    settings: Settings, rules: RuleSet, readiness_rules: Iterable[NodeReadinessRule]
) -> NodePolicy:
    readiness = list(readiness_rules)
    classifier = with_readiness_keys(settings.taints, readiness)
    return NodePolicy(classifier, rules, readiness, attribute_patterns(settings.per_machine_attributes))
