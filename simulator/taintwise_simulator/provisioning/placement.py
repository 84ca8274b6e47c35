"""Places one request's PodSets together, on existing, ordered and new nodes, or none of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.provisioning.demand import Demand, PodSetDemand, TopologyDemand
from taintwise_simulator.scale_up.gang import SERVED, plan_gang
from taintwise_simulator.scale_up.limits import ClusterQuota
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.topology.assigner import TopologyAssigner
from taintwise_simulator.topology.describe import shortfall_of
from taintwise_simulator.topology.flavor_topology import eligible_node_groups
from taintwise_simulator.topology.kueue_view import kueue_assignments
from taintwise_simulator.workloads.pod_groups import Gang
from taintwise_simulator.workloads.pods import renamed

# The gang was never meant for a group that refuses it so, and a condition has room for few reasons.
_MISMATCHES = (Code.NODE_SELECTOR, Code.NODE_AFFINITY, Code.NODE_TAINT, Code.TOO_FEW_DEVICES)


@dataclass
class GangPlacement:
    # How many pods of each PodSet go where.
    on_nodes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by PodSet and existing node
    on_new_nodes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by PodSet and group
    orders: Counter[str] = field(default_factory=Counter)  # the nodes to add, by group
    refusals: tuple[Reason, ...] = ()
    kueue_differs: bool = False  # it would assign pods to a node that cannot run them


def place_demand(simulation: Simulation, demand: Demand, name: str, *, may_buy: bool) -> GangPlacement:
    """What is placed stays in the simulation. A refused gang leaves nothing there."""
    start, placement = simulation.checkpoint(), GangPlacement()
    refusals = (_place_in_topology(simulation, each, name, placement, may_buy) for each in demand.topologies)
    refused = next(filter(None, refusals), ())
    if refused := refused or _place_anywhere(simulation, demand.unconstrained, name, placement, may_buy):
        simulation.roll_back(start)
        ranked = sorted(dict.fromkeys(refused), key=lambda reason: reason.code in _MISMATCHES)
        return GangPlacement(refusals=tuple(ranked))
    return placement


def _place_anywhere(
    simulation: Simulation, pod_sets: Sequence[PodSetDemand], name: str, into: GangPlacement, may_buy: bool
) -> Sequence[Reason]:
    members = [(each.name, each.stand_in(index)) for each in pod_sets for index in range(each.count)]
    if not members:
        return ()
    plan = plan_gang(simulation, Gang(name, [pod for _, pod in members], len(members), may_scale_up=may_buy))
    if any(each.verdict not in SERVED for each in plan.pods):
        return [reason for reasons in dict.fromkeys(each.reasons for each in plan.pods) for reason in reasons]
    for (pod_set, _), planned in zip(members, plan.pods, strict=True):
        if planned.node_group:
            into.on_new_nodes[pod_set, planned.node_group] += 1
        else:
            into.on_nodes[pod_set, planned.node] += 1
    into.orders.update({scale_up.node_group: scale_up.nodes for scale_up in plan.scale_ups})
    return ()


def _place_in_topology(
    simulation: Simulation, demand: TopologyDemand, name: str, into: GangPlacement, may_buy: bool
) -> Sequence[Reason]:
    start, quota = simulation.checkpoint(), ClusterQuota(simulation)
    eligible, doubts = eligible_node_groups(simulation.cluster, demand.topology) if may_buy else ([], [])
    into.kueue_differs |= _kueue_would_misplace(simulation, demand)
    failures = []
    for groups, headroom in _attempts(simulation, eligible, quota):
        assigner = TopologyAssigner(simulation, demand.topology, groups, headroom)
        failure = assigner.assign_all(demand.groups)
        if failure is None:
            for member, (*_, node), pods in assigner.assignments:
                group_id = simulation.new_node_group(node)
                (into.on_new_nodes if group_id else into.on_nodes)[member.pod_set, group_id or node] += pods
            into.orders.update(assigner.bought.values())
            return ()
        simulation.roll_back(start)
        failures.append((failure, assigner.group_refusals))
        # Where it may fit already, a purchase would be a guess.
        if any(reason.is_undecided for reason in failure.reasons):
            return failure.reasons
    (on_existing, _), (_, of_groups) = failures[0], failures[-1]
    head = Reason(Code.GANG_DOES_NOT_FIT, shortfall_of(demand.topology, on_existing).message, subject=name)
    limited = {id_ for id_ in eligible if quota.headroom(id_) < simulation.headroom(id_)}
    of_groups = [
        _by_limits(r) if r.code is Code.MAX_SIZE and r.node_group in limited else r for r in of_groups
    ]
    return head, *of_groups, *doubts, *on_existing.reasons


def _by_limits(reason: Reason) -> Reason:
    return because(Code.CLUSTER_LIMIT, subject="`limits`").in_group(reason.node_group)


def _attempts(
    simulation: Simulation, eligible: Sequence[str], quota: ClusterQuota
) -> Iterator[tuple[Sequence[str], Callable[[str], int] | None]]:
    """The existing nodes alone, and then with ever more groups, those of the highest priority first."""

    def buying_from(*allowed: str) -> Callable[[str], int]:
        return lambda group_id: quota.headroom(group_id) if group_id in allowed else 0

    yield (), None
    ranks = {group_id: simulation.cluster.groups[group_id].rank for group_id in eligible}
    for least in sorted(set(ranks.values()), reverse=True):
        yield eligible, buying_from(*(group_id for group_id, rank in ranks.items() if rank >= least))


def _kueue_would_misplace(simulation: Simulation, demand: TopologyDemand) -> bool:
    """Kueue chooses the nodes itself, and reads no claim."""
    topology = demand.topology
    if not topology.flavor.spec.node_labels:  # Every flavor of Kueue's that has a Topology has labels.
        return False
    with simulation.trial():
        domains: dict[tuple[str, ...], list[str]] = {}
        for name in simulation.node_names():
            if simulation.new_node_group(name):
                simulation.remove_node(name)
            elif topology.counts(node := simulation.node(name)):
                domains.setdefault(topology.domain_of(node), []).append(name)
        for number, (member, path, pods) in enumerate(
            kueue_assignments(simulation, topology, demand.groups) or ()
        ):
            nodes = domains[path[: len(topology.levels)]]
            for index in range(pods):
                pod = renamed(member.pod, f"{member.pod.name}:{number}:{index}")
                if not any(simulation.place_if_fits(pod, name) for name in nodes):
                    return True
    return False
