"""What a filter may read beside the pod and the node."""

from collections.abc import Callable
from typing import NamedTuple

from taintwise_simulator.cluster.node_info import NodeInfo, NodeUsage
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.scheduling.claim_binder import ClaimBinder
from taintwise_simulator.scheduling.filters.inter_pod_state import CycleState, InterPodState
from taintwise_simulator.scheduling.volumes.binder import VolumeBinder


class FilterState(NamedTuple):
    snapshot: Snapshot
    usage: Callable[[NodeInfo], NodeUsage]
    claims: ClaimBinder
    volumes: VolumeBinder
    inter_pod: InterPodState
    cycle: CycleState | None = None  # of the pod that is judged; only inter-pod filters get it
