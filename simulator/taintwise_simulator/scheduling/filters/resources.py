"""Filters that compare what the pod needs with what other pods have left on the node."""

from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because, spell
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters.state import FilterState


def dynamic_resources(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    _, pending = pod_info.pod_class.on(node_info.allocatable)
    return list(state.claims.try_allocating(pending, node_info).reasons)


def node_resources_fit(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    allocatable, used = node_info.allocatable, state.usage(node_info).used
    reasons = []
    for name, amount in pod_info.pod_class.on(allocatable)[0].items():
        free = allocatable.get(name, 0) - used.get(name, 0)
        if amount > free:
            needed, available = spell(amount), spell(max(free, 0))
            reasons.append(
                because(Code.INSUFFICIENT_RESOURCE, resource=name, needed=needed, available=available)
            )
    return reasons


def node_ports(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    taken = state.usage(node_info).ports
    return [
        because(Code.HOST_PORT, subject=f"{port.number}/{port.protocol}")
        for port in pod_info.pod_class.requirements.ports
        if any(map(port.clashes_with, taken))
    ]
