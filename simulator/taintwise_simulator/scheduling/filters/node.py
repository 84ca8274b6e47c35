"""Filters that read only the pod's class and the Node."""

from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters.state import FilterState


def pre_filter(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    """What keeps the pod off every node, such as a claim that does not exist."""
    return pod_info.pod_class.obstacles


def node_unschedulable(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    node = node_info.node
    return pod_info.pod_class.requirements.cordon_refusals(node) if node.spec.unschedulable else []


def node_affinity(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    return pod_info.pod_class.requirements.label_refusals(node_info.node)


def taint_toleration(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    node = node_info.node
    return pod_info.pod_class.requirements.taint_refusals(node) if node.spec.taints else []


def allocated_claims(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    name, labels = node_info.name, node_info.node.labels
    return [
        why for selector, why in pod_info.pod_class.claim_restrictions if not selector.matches(name, labels)
    ]


def node_declared_features(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    wanted = pod_info.pod_class.requirements.features if state.snapshot.checks_declared_features else ()
    declared = node_info.node.status.declared_features
    return [because(Code.NODE_FEATURE, subject=name) for name in wanted if name not in declared]
