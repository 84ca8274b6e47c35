"""Groups pods that can stand in for each other."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scheduling.filters.inter_pod_state import CycleState
from taintwise_simulator.scheduling.pod_class import PodClass
from taintwise_simulator.scheduling.simulation import Simulation


@dataclass(eq=False)
class PodEquivalenceGroup:
    """It describes their claims and terms as they were when the group was made."""

    pod_class: PodClass
    cycle_state: CycleState | None  # None if no other pod decides where these may go
    shared_claims: tuple[str, ...]  # those still to be allocated that several of the pods name
    pods: list[Pod] = field(default_factory=list)
    copies: dict[str, int] = field(default_factory=dict)  # on a new node, by group; none is zero
    has_allocated_claims: bool = False

    @property
    def priority(self) -> int:
        return priority_of(self.pods[0])

    @property
    def may_be_let_in(self) -> bool:
        """Whether a node that has refused these pods may take them once other pods are placed."""
        return self.cycle_state is not None and self.cycle_state.may_be_lifted


def priority_of(pod: Pod) -> int:
    return pod.spec.priority or 0


def equivalence_groups(simulation: Simulation, pods: Iterable[Pod]) -> list[PodEquivalenceGroup]:
    """In the order of their first pods."""
    pod_infos, cycle_state_of = list(map(simulation.prepare, pods)), simulation.inter_pod.cycle_state_of
    users = Counter([claim.key for each in pod_infos for claim in each.wanted])
    any_shared = users.total() > len(users)
    pod_groups: dict[Hashable, PodEquivalenceGroup] = {}
    for pod, pod_class, claims, wanted in pod_infos:
        shared = tuple([claim.key for claim in wanted if users[claim.key] > 1]) if any_shared else ()
        key = (pod_class, cycle_state_of(pod), shared, pod.spec.priority or 0)
        alike = pod_groups.get(key) or pod_groups.setdefault(key, PodEquivalenceGroup(*key[:3]))
        alike.pods.append(pod)
        alike.has_allocated_claims |= len(claims) > len(wanted)
    return list(pod_groups.values())
