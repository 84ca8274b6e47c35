"""The answer of `taintwise groups`."""

from collections import Counter

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.templates.template import Template


class GroupSummary(Report, frozen=True):
    id: str
    min_size: int
    max_size: int
    target_size: int
    upcoming: int
    typical: int
    atypical: int
    starting: int
    hourly_price: float | None
    has_template: bool
    learned_from: str
    template_devices: int
    tainted_template_devices: int


class GroupList(Report, frozen=True):
    node_groups: tuple[GroupSummary, ...]
    warnings: tuple[str, ...]


def list_groups(cluster: Cluster) -> GroupList:
    return GroupList(
        tuple(_summary(group, cluster.templates.get(id_)) for id_, group in sorted(cluster.groups.items())),
        tuple(warning.message for warning in cluster.rules.warnings),
    )


def group_by_node(cluster: Cluster) -> dict[str, str]:
    return {name: group.id for group in cluster.groups.values() for name in group.nodes}


def _summary(group: NodeGroup, template: Template | None) -> GroupSummary:
    states = Counter(assessment.state for assessment in group.nodes.values())
    devices = [device for _, device in template.machine.devices()] if template else []
    return GroupSummary(
        id=group.id,
        min_size=group.min_size,
        max_size=group.max_size,
        target_size=group.target_size,
        upcoming=group.upcoming,
        typical=states[NodeState.TYPICAL],
        atypical=states[NodeState.ATYPICAL],
        starting=states[NodeState.STARTING],
        hourly_price=group.hourly_price,
        has_template=template is not None,
        learned_from=template.learned_from if template else "",
        template_devices=len(devices),
        tainted_template_devices=sum(any(taint.blocks for taint in device.taints) for device in devices),
    )
