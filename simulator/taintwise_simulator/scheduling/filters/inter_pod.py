"""Filters that count the pods in the node's topology domains."""

from collections.abc import Iterator

from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters.inter_pod_state import CycleState, InterPodState
from taintwise_simulator.scheduling.filters.state import FilterState


def inter_pod_affinity(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    """Anti-affinity comes first: unlike affinity and spread, it is never lifted by placing more pods."""
    cycle, inter_pod, labels = state.cycle, state.inter_pod, node_info.node.labels
    if cycle is None:
        return []
    reasons = []
    for term in cycle.repelled_by:
        if labels.get(term.topology_key) in inter_pod.closed_domains(term):
            reasons.append(because(Code.EXISTING_ANTI_AFFINITY, subject=term.topology_key))
    for wanted, key in cycle.anti_affinity:
        if key in labels and inter_pod.counter((wanted,), key).pods[labels[key]]:
            reasons.append(because(Code.POD_ANTI_AFFINITY, subject=key))
    if cycle.affinity:
        reasons += _affinity_refusals(inter_pod, cycle, labels)
    return reasons


def _affinity_refusals(
    inter_pod: InterPodState, cycle: CycleState, labels: dict[str, str]
) -> Iterator[Reason]:
    counters = {key: inter_pod.affinity_counter(cycle, key) for _, key in cycle.affinity}
    is_first = cycle.matches_own_affinity and not any(counter.pods for counter in counters.values())
    for key, counter in counters.items():
        if key not in labels:
            yield because(Code.TOPOLOGY_LABEL, subject=key)
        elif not is_first and not counter.pods[labels[key]]:
            yield because(Code.POD_AFFINITY, subject=key)


def pod_topology_spread(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    spreads, labels = state.cycle.spreads if state.cycle else (), node_info.node.labels
    reasons = []
    for spread in spreads:
        key = spread.topology_key
        if key not in labels:
            reasons.append(because(Code.TOPOLOGY_LABEL, subject=key))
            continue
        counter = state.inter_pod.spread_counter(spread, spreads, pod_info.pod_class.requirements)
        skew = counter.pods[labels[key]] + spread.counts_itself - counter.fewest(spread.min_domains)
        if skew > spread.max_skew:
            reasons.append(
                because(Code.TOPOLOGY_SPREAD, subject=key, needed=str(skew), available=str(spread.max_skew))
            )
    return reasons
