"""Sorts pods into kinds whose members can stand in for each other."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from taintwise_simulator.fit.simulation import Simulation
from taintwise_simulator.objects.pod import Pod


@dataclass(eq=False)
class PodEquivalenceGroup:
    has_cycle_state: bool  # whether other pods decide where these may go
    pods: list[Pod] = field(default_factory=list)
    copies: dict[str, int] = field(default_factory=dict)  # on a new node, by group; none is zero

    @property
    def priority(self) -> int:
        return priority_of(self.pods[0])


def priority_of(pod: Pod) -> int:
    return pod.spec.priority or 0


def kinds_of(simulation: Simulation, pods: Iterable[Pod]) -> list[PodEquivalenceGroup]:
    pod_info = [simulation.prepare(pod) for pod in pods]
    users = Counter(claim.key for each in pod_info for claim in each.wanted)
    kinds: dict[Hashable, PodEquivalenceGroup] = {}
    for pod, pod_class, _, wanted in pod_info:
        cycle_state = simulation.inter_pod.cycle_state_of(pod)
        shared = tuple([claim.key for claim in wanted if users[claim.key] > 1])
        key = (pod_class, cycle_state, shared, priority_of(pod))
        (kinds.get(key) or kinds.setdefault(key, PodEquivalenceGroup(cycle_state is not None))).pods.append(
            pod
        )
    return list(kinds.values())


def measure(simulation: Simulation, kinds: Sequence[PodEquivalenceGroup], group_ids: Iterable[str]) -> None:
    """Fills in `copies`."""
    for group_id in group_ids:
        with simulation.trial():
            node = simulation.add_node(group_id)
            for kind in kinds:
                if copies := simulation.count_copies(kind.pods[0], node, with_inter_pod=False):
                    kind.copies[group_id] = copies
