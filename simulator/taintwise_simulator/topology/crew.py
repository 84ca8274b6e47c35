"""A team as it stands before one site: its request, and a stand-in for the pods of each PodSet."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.fit.stand_ins import pod_of
from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.topology.assign import Share
from taintwise_simulator.topology.gang import Gang
from taintwise_simulator.topology.request import Request
from taintwise_simulator.topology.site import Site
from taintwise_simulator.topology.tree import Path


class Role(NamedTuple):
    pod_set: str
    pod: Pod


class Seat(NamedTuple):
    role: Role
    path: Path
    pods: int


class Crew(NamedTuple):
    request: Request
    workers: Role
    leader: Role | None

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.leader, self.workers) if self.leader else (self.workers,)

    def seats(self, shares: Sequence[Share]) -> Iterator[Seat]:
        """The leader's first."""
        if self.leader:
            yield from (Seat(self.leader, share.domain.path, 1) for share in shares if share.has_leader)
        yield from (Seat(self.workers, share.domain.path, share.pods) for share in shares if share.pods)


def crews_of(gang: Gang, site: Site) -> list[Crew]:
    def role(pod_set: PodSet) -> Role:
        # The colon keeps the name apart from that of any real pod.
        pod = site.admitted(pod_of(pod_set.template, gang.owner, f"{gang.owner.name}:{pod_set.name}"))
        return Role(pod_set.name, replace(pod, spec=replace(pod.spec, topology_spread_constraints=())))

    return [
        Crew(site.request_of(team), role(team.workers), role(team.leader) if team.leader else None)
        for team in gang.teams
    ]
