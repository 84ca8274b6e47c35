"""The answer of `taintwise groups`."""

from collections import Counter

from taintwise_simulator.cluster.cluster import Cluster, GroupStatus, NodeGroup
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.reports.device_health import accelerators_in, plugin_devices
from taintwise_simulator.templates.states import NodeState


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
    priority: int
    status: GroupStatus
    status_message: str
    template_plugin_devices: int
    plugin_devices: int  # on its nodes
    unhealthy_plugin_devices: int


class GroupList(Report, frozen=True):
    node_groups: tuple[GroupSummary, ...]
    warnings: tuple[str, ...]


def list_groups(cluster: Cluster) -> GroupList:
    return GroupList(
        tuple(_summary(group, cluster) for _, group in sorted(cluster.groups.items())),
        tuple(warning.message for warning in cluster.rules.warnings),
    )


def group_by_node(cluster: Cluster) -> dict[str, str]:
    return {name: group.id for group in cluster.groups.values() for name in group.nodes}


def _summary(group: NodeGroup, cluster: Cluster) -> GroupSummary:
    template, nodes = cluster.templates.get(group.id), cluster.snapshot.of(Node)
    started = (nodes[name] for name, each in group.nodes.items() if each.state is not NodeState.STARTING)
    plugins = [plugin for node in started for plugin in plugin_devices(node, ())]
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
        priority=group.priority,
        status=group.status,
        status_message=group.outage.message if group.outage else "",
        template_plugin_devices=sum(accelerators_in(template.machine.node).values()) if template else 0,
        plugin_devices=sum(plugin.total for plugin in plugins),
        unhealthy_plugin_devices=sum(plugin.unhealthy for plugin in plugins),
    )
