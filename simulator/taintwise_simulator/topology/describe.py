"""Turns assignments and failures into the parts of a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

from taintwise_simulator.objects.node import Node
from taintwise_simulator.scale_up.report import ScaleUp
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.topology.assigner import Failure, TopologyAssigner
from taintwise_simulator.topology.flavor_topology import FlavorTopology
from taintwise_simulator.topology.gang import WorkloadToPlace
from taintwise_simulator.topology.pod_set_group import DomainAssignment, PodSetGroup
from taintwise_simulator.topology.report import (
    DomainCount,
    KueueAnswer,
    NodeCount,
    PodSetPlacement,
    Shortfall,
)
from taintwise_simulator.topology.request import Mode
from taintwise_simulator.topology.tree import Domain, Path


def domains_of(topology: FlavorTopology, assignments: Sequence[DomainAssignment]) -> tuple[DomainCount, ...]:
    return topology.assignment((assignment.path, assignment.pods) for assignment in assignments)


def pod_sets_of(
    topology: FlavorTopology,
    pod_set_groups: Sequence[PodSetGroup],
    assignments: Sequence[DomainAssignment],
    later: Sequence[DomainAssignment],
) -> Iterator[PodSetPlacement]:
    """`later` are the assignments once new nodes have come, cut off above their made-up names."""
    for pod_set_group in pod_set_groups:
        request = pod_set_group.request
        level = "" if request.mode is Mode.UNCONSTRAINED else topology.levels[request.level]
        for member in pod_set_group.members:
            own = [assignment for assignment in assignments if assignment.member is member]
            yield PodSetPlacement(
                member.pod_set,
                request.count if member is pod_set_group.workers else 1,
                request.mode,
                level,
                _common(
                    [
                        assignment.path[: len(topology.levels)]
                        for assignment in (*assignments, *later)
                        if assignment.member is member
                    ]
                ),
                domains_of(topology, own),
                tuple(NodeCount(assignment.path[-1], assignment.pods) for assignment in own),
            )


def _common(paths: Sequence[Path]) -> Path:
    by_level = zip(*paths, strict=False)
    return tuple(values[0] for values in takewhile(lambda values: len(set(values)) == 1, by_level))


def shortfall_of(topology: FlavorTopology, failure: Failure) -> Shortfall:
    request, name = failure.pod_set_group.request, failure.pod_set_group.workers.pod_set

    def holds(domain: Domain) -> int:
        room = domain.beside_leader if request.has_leader else domain.room
        return room.slices * request.slices.size if room else 0

    is_required = request.mode is Mode.REQUIRED
    best = max(failure.tree.at_level(request.level if is_required else -1), key=holds, default=failure.tree)
    where = (
        f"the roomiest {topology.levels[request.level]}, {'/'.join(best.path)},"
        if best.path
        else "the flavor"
    )
    message = f"PodSet {name} has {request.count} pods, and {where} has room for {holds(best)}"
    if request.has_leader:
        message += " beside their leader"
    elif request.slices.size > 1:
        message += f" in slices of {request.slices.size}"
    return Shortfall(name, request.count, holds(best), best.path, message)


def scale_ups_of(simulation: Simulation, assigner: TopologyAssigner) -> Iterator[ScaleUp]:
    for group_id, nodes in sorted(Counter(assigner.bought.values()).items()):
        pods = sum(
            assignment.pods
            for assignment in assigner.assignments
            if assigner.bought.get(assignment.path[-1]) == group_id
        )
        price = simulation.cluster.groups[group_id].hourly_price
        yield ScaleUp(group_id, nodes, pods, None if price is None else round(price * nodes, 9))


def kueue_answer(
    topology: FlavorTopology,
    ours: Sequence[DomainAssignment],
    theirs: Sequence[DomainAssignment] | None,
) -> KueueAnswer:
    def by_pod_set(assignments: Sequence[DomainAssignment]) -> dict[str, tuple[DomainCount, ...]]:
        names = {assignment.member.pod_set for assignment in assignments}
        return {
            name: domains_of(topology, [each for each in assignments if each.member.pod_set == name])
            for name in names
        }

    differs = by_pod_set(ours) != by_pod_set(theirs or ())
    if not topology.has_topology:
        differs = bool(ours) != (theirs is not None)
    return KueueAnswer(theirs is not None, domains_of(topology, theirs or ()), differs)


def warnings_of(
    simulation: Simulation, gang: WorkloadToPlace, topology: FlavorTopology, kueue: KueueAnswer
) -> Iterator[str]:
    cluster = simulation.cluster
    if kueue.differs and not topology.has_topology:
        yield "Kueue itself would admit this gang if it has quota: without a Topology it looks at no node"
    elif kueue.differs:
        blind = "claims, device taints, host ports, volumes or pod affinity"
        if not topology.ends_in_hostname:
            blind = f"node taints, selectors, fragmentation, {blind}"
        answer = "admit this gang" if kueue.fits else "not admit this gang"
        where = ", ".join(f"{'/'.join(d.values)} ({d.count})" for d in kueue.domains[:3])
        more = f" and {len(kueue.domains) - 3} more" if len(kueue.domains) > 3 else ""
        yield f"Kueue itself would {answer}{where and ' on '}{where}{more}: here it does not see {blind}"
    nodes = cluster.snapshot.of(Node).values()
    if out := sorted(node.name for node in nodes if topology.has_flavor(node) and not topology.counts(node)):
        names = out[0] if len(out) == 1 else f"{out[0]} and {len(out) - 1} more"
        yield f"left out for being unready, cordoned or without a level's label: node {names}"
    if any(key.endswith("exclusive-topology") for key in gang.owner.metadata.annotations):
        yield "the exclusive-topology annotation is not evaluated, as in Kueue"
    for pod_set in gang.pod_sets:
        if any(
            c.when_unsatisfiable != "ScheduleAnyway"
            for c in pod_set.template.spec.topology_spread_constraints
        ):
            yield f"the topology spread constraints of PodSet {pod_set.name} are not evaluated, as in Kueue"
    yield from (warning.message for warning in cluster.rules.warnings)
