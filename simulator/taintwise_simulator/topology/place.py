"""Places a gang on the nodes that exist, or else names the nodes that it lacks."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.fit.reasons import Reason
from taintwise_simulator.fit.simulation import Simulation
from taintwise_simulator.planning.report import ScaleUp
from taintwise_simulator.topology import describe
from taintwise_simulator.topology.admitted import release_own_pods, reserve_for_others
from taintwise_simulator.topology.crew import Crew, Seat, crews_of
from taintwise_simulator.topology.gang import Gang, find_gang
from taintwise_simulator.topology.kueue_view import kueue_seats
from taintwise_simulator.topology.report import Placement
from taintwise_simulator.topology.seating import Seating
from taintwise_simulator.topology.sellers import sort_groups
from taintwise_simulator.topology.site import Site, sites_for


def place(
    cluster: Cluster, kind: str, name: str, namespace: str | None = None, flavor: str | None = None
) -> Placement:
    """Without a flavor: the first by name that fits, or else the closest. Raises PlacementError."""
    gang = find_gang(cluster.snapshot, kind, name, namespace)
    sites = sites_for(gang, cluster.snapshot, flavor)
    simulation = Simulation(cluster, with_expendable=True)
    release_own_pods(simulation, gang)
    reserve_for_others(simulation, gang)
    answers = []
    for site in sites:
        answers.append(_place_at(simulation, gang, site))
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
    seats: Sequence[Seat] = ()
    refusals: Sequence[Reason] = ()  # of the groups, if there is no remedy


def _place_at(simulation: Simulation, gang: Gang, site: Site) -> Placement:
    crews = crews_of(gang, site)
    with simulation.trial():
        seating = Seating(simulation, site)
        failure = seating.seat_all(crews)
    seats = () if failure else seating.seats
    reasons = failure.reasons if failure else ()
    # Where it may fit already, a purchase would be a guess.
    is_certain = failure is not None and not any(reason.is_undecided for reason in reasons)
    remedy = _remedy(simulation, site, crews) if is_certain else _Remedy()
    kueue = describe.kueue_answer(site, seats, kueue_seats(simulation, site, crews))
    return Placement(
        kind=gang.kind,
        gang=gang.owner.key,
        flavor=site.flavor.name,
        topology=site.flavor.spec.topology_name or "",
        levels=site.shown(site.levels),
        fits=failure is None,
        domains=describe.domains_of(site, seats),
        pod_sets=tuple(describe.pod_sets_of(site, crews, seats, remedy.seats)),
        shortfall=failure and describe.shortfall_of(site, failure),
        reasons=tuple(dict.fromkeys((*reasons, *remedy.refusals))),
        scale_ups=remedy.scale_ups,
        awaited_nodes=remedy.awaited_nodes,
        kueue=kueue,
        warnings=tuple(describe.warnings_of(simulation, gang, site, kueue)),
    )


def _remedy(simulation: Simulation, site: Site, crews: Sequence[Crew]) -> _Remedy:
    sellers, doubts = sort_groups(simulation.cluster, site)
    if not sellers:
        return _Remedy(refusals=doubts)
    with simulation.trial():
        ordered = set(simulation.add_upcoming_nodes())
        seating = Seating(simulation, site, sellers)
        if failure := seating.seat_all(crews):
            return _Remedy(refusals=(*doubts, *seating.group_refusals, *failure.reasons))
    new = ordered | seating.bought.keys()
    return _Remedy(
        tuple(describe.scale_ups_of(simulation, seating)),
        len(ordered & {seat.path[-1] for seat in seating.seats}),
        [s._replace(path=tuple(takewhile(lambda value: value not in new, s.path))) for s in seating.seats],
    )
