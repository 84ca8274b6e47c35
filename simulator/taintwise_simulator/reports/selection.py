"""Narrows answers by label selector and namespace. What is left out still counts in the decisions."""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.selectors import LabelSelector, parse_selector
from taintwise_simulator.reports.devices import DeviceMap, NodeDevices
from taintwise_simulator.reports.groups import GroupList
from taintwise_simulator.scale_up.report import Plan
from taintwise_simulator.workloads.unapplied import unapplied_pods


def _parse(selector: str) -> LabelSelector:
    try:
        parsed = parse_selector(selector)
    except ValueError as error:
        raise FieldError("selector", selector, str(error)) from None
    if selector and not parsed.match_expressions:
        raise FieldError("selector", selector, "it is blank; write terms such as key=value")
    return parsed


def nodes_matching(cluster: Cluster, selector: str) -> list[str]:
    """Sorted. This and the others raise FieldError for a selector that cannot be read."""
    parsed = _parse(selector)
    return sorted(name for name, node in cluster.snapshot.of(Node).items() if parsed.matches(node.labels))


def plan_for(plan: Plan, cluster: Cluster, namespace: str, selector: str) -> Plan:
    """The scale-ups stay the whole cluster's, since pods share the new nodes."""
    if not (namespace or selector):
        return plan
    parsed, snapshot = _parse(selector), cluster.snapshot
    pods = (*snapshot.of(Pod).values(), *(each.pod for each in unapplied_pods(snapshot).pods))
    keys = {p.key for p in pods if namespace in ("", p.namespace) and parsed.matches(p.metadata.labels)}
    return replace(plan, pods=tuple(entry for entry in plan.pods if entry.pod in keys))


def groups_matching(groups: GroupList, cluster: Cluster, selector: str) -> GroupList:
    """Those whose new node matches, or any present one."""
    if not selector:
        return groups
    parsed, nodes = _parse(selector), set(nodes_matching(cluster, selector))
    ids = {id_ for id_, template in cluster.templates.items() if parsed.matches(template.machine.node.labels)}
    ids |= {id_ for id_, group in cluster.groups.items() if not nodes.isdisjoint(group.nodes)}
    return replace(groups, node_groups=tuple(group for group in groups.node_groups if group.id in ids))


def devices_held_in(device_map: DeviceMap, namespace: str) -> DeviceMap:
    def narrowed() -> Iterator[NodeDevices]:
        for node in device_map.nodes:
            held = (d for d in node.devices if any(key.startswith(f"{namespace}/") for key in d.claims))
            if devices := tuple(held):
                yield replace(node, devices=devices)

    return replace(device_map, nodes=tuple(narrowed())) if namespace else device_map
