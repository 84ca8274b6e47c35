"""PodSets that are placed together in one flavor: their request, and a sample pod of each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.topology.assign import Share
from taintwise_simulator.topology.flavor_topology import FlavorTopology
from taintwise_simulator.topology.gang import WorkloadToPlace
from taintwise_simulator.topology.request import Request
from taintwise_simulator.topology.tree import Path
from taintwise_simulator.workloads.pods import pod_of


class PodSetPod(NamedTuple):
    pod_set: str
    pod: Pod


class DomainAssignment(NamedTuple):
    member: PodSetPod
    path: Path
    pods: int


class PodSetGroup(NamedTuple):
    request: Request
    workers: PodSetPod
    leader: PodSetPod | None

    @property
    def members(self) -> tuple[PodSetPod, ...]:
        return (self.leader, self.workers) if self.leader else (self.workers,)

    def assignments(self, shares: Sequence[Share]) -> Iterator[DomainAssignment]:
        """The leader's first."""
        if self.leader:
            yield from (
                DomainAssignment(self.leader, share.domain.path, 1) for share in shares if share.has_leader
            )
        yield from (
            DomainAssignment(self.workers, share.domain.path, share.pods) for share in shares if share.pods
        )


def pod_set_groups_of(gang: WorkloadToPlace, topology: FlavorTopology) -> list[PodSetGroup]:
    def member(pod_set: PodSet) -> PodSetPod:
        # The colon keeps the name apart from that of any real pod.
        pod = topology.admitted(pod_of(pod_set.template, gang.owner, f"{gang.owner.name}:{pod_set.name}"))
        return PodSetPod(pod_set.name, replace(pod, spec=replace(pod.spec, topology_spread_constraints=())))

    return [
        PodSetGroup(
            topology.request_of(grouped),
            member(grouped.workers),
            member(grouped.leader) if grouped.leader else None,
        )
        for grouped in gang.grouped_pod_sets
    ]
