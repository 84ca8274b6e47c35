"""The answer of `taintwise explain node/NAME`: why the node is there, its state, and what keeps it."""

from collections.abc import Sequence

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.reports.groups import group_by_node
from taintwise_simulator.reports.history import Action, Decision, select
from taintwise_simulator.scale_down.removal import drain
from taintwise_simulator.scale_down.report import NodeReason
from taintwise_simulator.templates.states import NodeState


class NodeExplanation(Report, frozen=True):
    node: str
    node_group: str
    origin: str  # why it is there
    state: NodeState | None  # None outside every group
    state_reasons: tuple[str, ...]
    workload_pods: int
    removable: bool
    kept_by: tuple[NodeReason, ...]
    decisions: tuple[Decision, ...]  # oldest first
    warnings: tuple[str, ...]


def explain_node(cluster: Cluster, name: str) -> NodeExplanation:
    """Raises UnknownNodeError."""
    report = drain(cluster, [name])
    removal, group_id = report.nodes[0], group_by_node(cluster).get(name, "")
    assessment = cluster.groups[group_id].nodes[name] if group_id else None
    return NodeExplanation(
        node=name,
        node_group=group_id,
        origin=_origin(cluster.snapshot.of(Node)[name], group_id),
        state=assessment.state if assessment else None,
        state_reasons=tuple(assessment.reasons) if assessment else (),
        workload_pods=sum(pod.is_workload for pod in cluster.snapshot.pods_by_node.get(name, ())),
        removable=removal.removable and bool(group_id),
        kept_by=removal.reasons,
        decisions=(),
        warnings=report.warnings,
    )


def with_history(explanation: NodeExplanation, history: Sequence[Decision]) -> NodeExplanation:
    """From its order on. What came before that was about another node of this name."""
    decisions = select(history, node=explanation.node)
    orders = [index for index, decision in enumerate(decisions) if decision.action == Action.SCALE_UP]
    if not orders:
        return replace(explanation, decisions=decisions)
    order = decisions[orders[-1]]
    origin = f"it was ordered at {order.time:%Y-%m-%d %H:%M:%S} UTC: {'; '.join(order.reasons)}"
    return replace(explanation, origin=origin.removesuffix(": "), decisions=decisions[orders[-1] :])


def _origin(node: Node, group_id: str) -> str:
    if not group_id:
        return "it is in no group, so the autoscaler neither bought it nor removes it"
    created = node.metadata.creation_timestamp
    joined = f"it joined at {created:%Y-%m-%d %H:%M:%S} UTC, and " if created else ""
    return f"{joined}no order in the history brought it: it is older than that, or someone else added it"
