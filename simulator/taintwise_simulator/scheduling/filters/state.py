"""What a filter may read beside the pod and the node."""

from collections.abc import Callable
from typing import NamedTuple

from taintwise_simulator.cluster.node_info import NodeInfo, NodeUsage
from taintwise_simulator.scheduling.claim_binder import ClaimBinder
from taintwise_simulator.scheduling.filters.inter_pod_state import CycleState, InterPodState


class FilterState(NamedTuple):
    usage: Callable[[NodeInfo], NodeUsage]
    claims: ClaimBinder
    inter_pod: InterPodState
    cycle: CycleState | None = None  # of the pod that is judged; only inter-pod filters get it
