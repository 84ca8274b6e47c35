"""Which groups can add a node to a domain that is known beforehand."""

from collections.abc import Iterator

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.reasons import Reason
from taintwise_simulator.objects.node import Node
from taintwise_simulator.templates.anonymise import is_stand_in
from taintwise_simulator.templates.template import Template
from taintwise_simulator.topology.site import FlavorTopology


def sort_groups(cluster: Cluster, flavor_topology: FlavorTopology) -> tuple[list[str], list[Reason]]:
    """Of the groups whose new nodes have the flavor: those that can, and why the others cannot."""
    able, reasons = [], []
    for group_id, template in sorted(cluster.templates.items()):
        if flavor_topology.has_flavor(template.machine.node):
            if doubt := next(_doubts(cluster, flavor_topology, template), None):
                reasons.append(doubt.in_group(group_id))
            else:
                able.append(group_id)
    return able, reasons


def _doubts(cluster: Cluster, flavor_topology: FlavorTopology, template: Template) -> Iterator[Reason]:
    model, nodes = template.machine.node, cluster.snapshot.of(Node)
    # A learned template has the labels of one node, which say nothing if the group spans several domains.
    siblings = (
        [nodes[name] for name in cluster.groups[template.group_id].nodes] if template.learned_from else []
    )
    for level in flavor_topology.levels:
        value = model.labels.get(level)
        if value is None:
            yield Reason(Code.TOPOLOGY_LABEL, f"a new node lacks the label {level}", subject=level)
        elif value == model.name:
            return
        elif is_stand_in(value) or any(n.labels.get(level, value) != value for n in siblings):
            yield Reason(Code.TOPOLOGY_LABEL, f"a new node may get any value of {level}", subject=level)
