"""Places a gang on the nodes that exist, or else names the nodes that it lacks."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.reasons import Reason
from taintwise_simulator.scale_up.report import ScaleUp
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.topology import describe
from taintwise_simulator.topology.admitted import release_own_pods, reserve_for_others
from taintwise_simulator.topology.assigner import TopologyAssigner
from taintwise_simulator.topology.flavor_topology import FlavorTopology, eligible_node_groups, topologies_for
from taintwise_simulator.topology.gang import WorkloadToPlace, find_gang
from taintwise_simulator.topology.kueue_view import kueue_assignments
from taintwise_simulator.topology.pod_set_group import DomainAssignment, PodSetGroup, pod_set_groups_of
from taintwise_simulator.topology.report import Placement


def place(
    cluster: Cluster, kind: str, name: str, namespace: str | None = None, flavor: str | None = None
) -> Placement:
    """Without a flavor: the first by name that fits, or else the closest. Raises PlacementError."""
    gang = find_gang(cluster.snapshot, kind, name, namespace)
    topologies = topologies_for(gang, cluster.snapshot, flavor)
    simulation = Simulation(cluster, with_expendable=True)
    release_own_pods(simulation, gang)
    reserve_for_others(simulation, gang)
    answers = []
    for topology in topologies:
        answers.append(_place_at(simulation, gang, topology))
        if answers[-1].fits:
            return answers[-1]
    return min(answers, key=_distance_from_fitting)


def _distance_from_fitting(answer: Placement) -> tuple[bool, int, int]:
    is_hopeless = not (answer.scale_ups or answer.awaited_nodes)
    missing = answer.shortfall.needed - answer.shortfall.available if answer.shortfall else 0
    return is_hopeless, sum(scale_up.nodes for scale_up in answer.scale_ups), missing


class _Remedy(NamedTuple):
    scale_ups: tuple[ScaleUp, ...] = ()
    awaited_nodes: int = 0
    assignments: Sequence[DomainAssignment] = ()
    refusals: Sequence[Reason] = ()  # of the groups, if there is no remedy


def _place_at(simulation: Simulation, gang: WorkloadToPlace, topology: FlavorTopology) -> Placement:
    pod_set_groups = pod_set_groups_of(gang, topology)
    with simulation.trial():
        assigner = TopologyAssigner(simulation, topology)
        failure = assigner.assign_all(pod_set_groups)
    assignments = () if failure else assigner.assignments
    reasons = failure.reasons if failure else ()
    # Where it may fit already, a purchase would be a guess.
    is_certain = failure is not None and not any(reason.is_undecided for reason in reasons)
    remedy = _remedy(simulation, topology, pod_set_groups) if is_certain else _Remedy()
    kueue = describe.kueue_answer(
        topology, assignments, kueue_assignments(simulation, topology, pod_set_groups)
    )
    return Placement(
        kind=gang.kind,
        gang=gang.owner.key,
        flavor=topology.flavor.name,
        topology=topology.flavor.spec.topology_name or "",
        levels=topology.shown(topology.levels),
        fits=failure is None,
        domains=describe.domains_of(topology, assignments),
        pod_sets=tuple(describe.pod_sets_of(topology, pod_set_groups, assignments, remedy.assignments)),
        shortfall=failure and describe.shortfall_of(topology, failure),
        reasons=tuple(dict.fromkeys((*reasons, *remedy.refusals))),
        scale_ups=remedy.scale_ups,
        awaited_nodes=remedy.awaited_nodes,
        kueue=kueue,
        warnings=tuple(describe.warnings_of(simulation, gang, topology, kueue)),
    )


def _remedy(
    simulation: Simulation, topology: FlavorTopology, pod_set_groups: Sequence[PodSetGroup]
) -> _Remedy:
    eligible_groups, doubts = eligible_node_groups(simulation.cluster, topology)
    if not eligible_groups:
        return _Remedy(refusals=doubts)
    with simulation.trial():
        ordered = set(simulation.add_upcoming_nodes())
        assigner = TopologyAssigner(simulation, topology, eligible_groups)
        if failure := assigner.assign_all(pod_set_groups):
            return _Remedy(refusals=(*doubts, *assigner.group_refusals, *failure.reasons))
    new = ordered | assigner.bought.keys()
    return _Remedy(
        tuple(describe.scale_ups_of(simulation, assigner)),
        len(ordered & {assignment.path[-1] for assignment in assigner.assignments}),
        [
            each._replace(path=tuple(takewhile(lambda value: value not in new, each.path)))
            for each in assigner.assignments
        ],
    )
