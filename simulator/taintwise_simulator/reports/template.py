"""The answer to "what does a new node of this group look like, and why?"."""

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codec import to_manifest
from taintwise_simulator.objects.meta import Manifest, Report
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.templates.template import TaintDecision


class MemberReport(Report, frozen=True):
    name: str
    state: NodeState
    reasons: tuple[str, ...]


class TemplateReport(Report, frozen=True):
    node_group: str
    learned_from: str  # a node's name; empty if the template is declared
    node: Manifest
    resource_slices: tuple[Manifest, ...]
    taints: tuple[TaintDecision, ...]
    nodes: tuple[MemberReport, ...]
    warnings: tuple[str, ...]


class NoTemplateError(ValueError):
    pass


def describe_template(cluster: Cluster, group_id: str) -> TemplateReport:
    if group_id not in cluster.groups:
        known = (
            ", ".join(sorted(cluster.groups)) or "none; declare some under nodeGroups in the configuration"
        )
        raise NoTemplateError(f"there is no node group {group_id!r}. Known groups: {known}")
    template = cluster.templates.get(group_id)
    if template is None:
        raise NoTemplateError(no_template_message(group_id))
    members = sorted(cluster.groups[group_id].nodes.items())
    return TemplateReport(
        node_group=group_id,
        learned_from=template.learned_from,
        node=to_manifest(template.machine.node),
        resource_slices=tuple(to_manifest(slice_) for slice_ in template.machine.slices),
        taints=template.decisions,
        nodes=tuple(MemberReport(name, verdict.state, verdict.reasons) for name, verdict in members),
        warnings=(
            *(warning.message for warning in cluster.rules.warnings),
            *(template.label_warning(key) for key in sorted(template.uneven_labels)),
        ),
    )


def no_template_message(group_id: str) -> str:
    return (
        f"node group {group_id!r} has no healthy node to learn from; declare its `node` in the configuration"
    )
