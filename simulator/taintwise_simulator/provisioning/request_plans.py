"""Shares the cluster's room among all live requests: bookings first, and then the oldest request."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.node import GROUP_LABEL, Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.provisioning.demand import (
    Demand,
    demand_of,
    is_admitted,
    owning_workload,
    shared_labels,
)
from taintwise_simulator.provisioning.parameters import parameters_of
from taintwise_simulator.provisioning.placement import GangPlacement, place_demand
from taintwise_simulator.scale_down.holds import keepers_of
from taintwise_simulator.scale_up.limits import headroom_for_us
from taintwise_simulator.scale_up.pending import other_scheduler, unbound_pods, why_ignored
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.topology.admitted import reserve_admitted
from taintwise_simulator.topology.request import PlacementError
from taintwise_simulator.workloads.pod_sets import UnknownPodsError, WorkloadError, describe
from taintwise_simulator.workloads.provisioning_request import (
    Stage,
    consumed_request,
    identity,
    is_ours,
    stage_of,
)

KEEPER = "provisioning"  # our name among those who keep nodes from scale-down
_DETAILS = ("topology.kubernetes.io/zone", GROUP_LABEL)

# The room that a request holds on existing nodes: a PodSet, a node, and a number of pods.
Booking: TypeAlias = tuple[tuple[str, str, int], ...]


class Supply(Enum):
    CONSUMED = auto()  # all its pods are bound
    READY = auto()  # on nodes that are usable now
    AWAITED = auto()  # with nodes that are ordered
    TO_ORDER = auto()
    REFUSED = auto()  # as things stand
    INVALID = auto()  # for good


class RequestPlan(NamedTuple):
    request: ProvisioningRequest
    supply: Supply
    runs: bool  # some of its pods are bound, or Kueue has admitted it
    demand: Demand | None = None
    placement: GangPlacement = GangPlacement()
    size: int = 0  # how many nodes it takes, of every kind
    details: Mapping[str, str] = {}

    @property
    def booking(self) -> Booking:
        return tuple((*where, pods) for where, pods in sorted(self.placement.on_nodes.items()))

    @property
    def nodes(self) -> list[str]:
        return sorted({node for _, node in self.placement.on_nodes})


class RequestPlans(NamedTuple):
    requests: list[RequestPlan]  # a later one may count on the orders of an earlier one
    spare: Counter[str]  # by group, the ordered nodes that neither a request nor a pending pod needs
    needed: set[str]  # those of the bought nodes on which a pod is expected
    groups: Collection[NodeGroup]  # as they were


def live_requests(cluster: Cluster) -> list[ProvisioningRequest]:
    requests = cluster.snapshot.of(ProvisioningRequest).values()
    return [request for request in requests if is_ours(request) and stage_of(request).is_live]


def without_closed_groups(cluster: Cluster, closed: Mapping[str, str]) -> tuple[Cluster, dict[str, str]]:
    """Half a gang is of no use, so a group whose order would most likely fail does not grow. Says why not."""
    why = {**closed, **{id_: group.outage.message for id_, group in cluster.groups.items() if group.outage}}
    groups = {
        id_: dataclasses.replace(group, max_size=min(group.max_size, group.target_size))
        if id_ in why
        else group
        for id_, group in cluster.groups.items()
    }
    return dataclasses.replace(cluster, groups=groups).reusing(cluster.rules, cluster.templates), why


def assess_requests(
    cluster: Cluster,
    bookings: Mapping[str, Booking],
    bought: Collection[str],
    leaving: Collection[str],
    closed: Mapping[str, str],
) -> RequestPlans:
    """`bookings` has, by uid, each request that has been given room, even if none of it exists yet.

    `bought` are the nodes that were bought for requests, and `leaving` those that are being removed.
    `closed` says, by group, why it takes no order.
    """
    cluster, why_closed = without_closed_groups(cluster, closed)
    simulation = Simulation(cluster)
    upcoming = simulation.add_upcoming_nodes()
    own = {request.key for request in live_requests(cluster)}
    # The autoscaler buys nothing for a pod that fits an ordered node, and the scheduler will put it there.
    others = [pod for pod in unbound_pods(cluster) if upcoming and consumed_request(pod) not in own]
    Packer(simulation, upcoming).place_all([pod for pod in others if not why_ignored(pod, cluster)])
    plans = RequestPlanner(simulation, why_closed).share(bookings, leaving)
    idle = (name for name in upcoming if all(pod.is_daemon for pod in simulation.pods_on(name)))
    spare = Counter(simulation.new_node_group(name) or "" for name in idle)
    present = set(bought).intersection(simulation.node_names())
    needed = {name for name in present if not all(pod.spec.node_name for pod in simulation.pods_on(name))}
    return RequestPlans(plans, spare, needed, cluster.groups.values())


class RequestPlanner:
    def __init__(self, simulation: Simulation, why_closed: Mapping[str, str]) -> None:
        self._simulation, self._cluster, self._why_closed = simulation, simulation.cluster, why_closed
        self._consumers: dict[str, list[Pod]] = defaultdict(list)
        self._to_order: Counter[str] = Counter()
        self._usable: set[str] = set()

    def share(self, bookings: Mapping[str, Booking], leaving: Collection[str] = ()) -> list[RequestPlan]:
        def rank(request: ProvisioningRequest) -> tuple[object, ...]:
            created = request.metadata.creation_timestamp or self._cluster.now
            return stage_of(request) is Stage.OPEN, identity(request) not in bookings, created, request.key

        requests = sorted(live_requests(self._cluster), key=rank)
        self._prepare(requests, leaving)
        plans = [self._read(request) for request in requests]
        # First, so that no request moves to room which a later one holds.
        held = [self._hold(each, bookings.get(identity(each.request), ())) for each in plans]
        return [
            self._place(plan, bookings.get(identity(plan.request), ()), stand_ins)
            for plan, stand_ins in zip(plans, held, strict=True)
        ]

    def _prepare(self, requests: Sequence[ProvisioningRequest], leaving: Collection[str]) -> None:
        simulation, snapshot = self._simulation, self._cluster.snapshot
        keys, namespaces = {each.key for each in requests}, {each.namespace for each in requests}
        for pod in snapshot.of(Pod).values():
            if pod.namespace in namespaces and (key := consumed_request(pod)) in keys:
                if pod.spec.node_name:
                    self._consumers[key].append(pod)
                else:
                    simulation.remove_pod(pod)  # It may hold devices already, which its stand-in needs.
        owners = [owning_workload(request, snapshot) for request in requests]
        reserve_admitted(simulation, lambda workload: any(workload is owner for owner in owners))
        simulation.add_upcoming_nodes()
        arriving = {name for group in self._cluster.groups.values() for name in group.arriving}
        for name in simulation.node_names():
            if simulation.new_node_group(name):
                continue
            if name in arriving or name in leaving or not _is_usable(simulation.node(name)):
                simulation.remove_node(name)
            else:
                self._usable.add(name)

    def _read(self, request: ProvisioningRequest) -> RequestPlan:
        snapshot, settings = self._cluster.snapshot, self._cluster.settings
        bound = [pod for pod in self._consumers[request.key] if pod.status.phase != "Failed"]
        runs = bool(self._consumers[request.key]) or is_admitted(owning_workload(request, snapshot))
        if len(bound) >= sum(each.count for each in request.spec.pod_sets) > 0:
            return RequestPlan(request, Supply.CONSUMED, runs)
        try:
            parameters_of(request, settings.provisioning)
            demand = demand_of(request, bound, snapshot)
        except (WorkloadError, PlacementError) as error:
            may_come = isinstance(error, UnknownPodsError)
            why = Reason(Code.PROVISIONING_REQUEST, str(error), subject=describe(request))
            supply = Supply.REFUSED if may_come else Supply.INVALID
            return RequestPlan(request, supply, runs, placement=GangPlacement(refusals=(why,)))
        if foreign := [
            each.sample for each in demand.pod_sets if not settings.allows_scheduler_of(each.sample)
        ]:
            refusal = GangPlacement(refusals=(other_scheduler(foreign[0]),))
            return RequestPlan(request, Supply.INVALID, runs, placement=refusal)
        return RequestPlan(request, Supply.REFUSED, runs, demand)

    def _hold(self, plan: RequestPlan, booking: Booking) -> list[Pod]:
        pod_sets = {each.name: each for each in plan.demand.pod_sets} if plan.demand else {}
        placed, stand_ins = Counter[str](), []
        for name, node, pods in booking:
            if name in pod_sets and node in self._usable:
                for _ in range(min(pods, pod_sets[name].count - placed[name])):
                    pod = pod_sets[name].stand_in(placed[name])
                    if not self._simulation.place_if_fits(pod, node):
                        break
                    placed[name] += 1
                    stand_ins.append(pod)
        return stand_ins

    def _place(self, plan: RequestPlan, booking: Booking, stand_ins: Sequence[Pod]) -> RequestPlan:
        demand, simulation = plan.demand, self._simulation
        if demand is None:
            return plan
        is_open = stage_of(plan.request) is Stage.OPEN
        if not is_open and len(stand_ins) == sum(each.count for each in demand.pod_sets):
            held = GangPlacement(Counter({(name, node): pods for name, node, pods in booking}))
            return plan._replace(supply=Supply.READY, placement=held)
        start = simulation.checkpoint()
        for pod in stand_ins:
            simulation.remove_pod(pod)
        placement = place_demand(simulation, demand, describe(plan.request), may_buy=is_open)
        refusals = tuple(map(self._reworded, placement.refusals)) or self._beyond_limits(placement.orders)
        if refusals or (placement.on_new_nodes and not is_open):
            simulation.roll_back(start)
            return plan._replace(placement=GangPlacement(refusals=refusals))
        self._to_order += placement.orders
        plan = plan._replace(placement=placement)
        if placement.on_new_nodes:
            size = len(plan.nodes) + self._count_new_nodes(plan.request)
            return plan._replace(supply=Supply.TO_ORDER if placement.orders else Supply.AWAITED, size=size)
        names = {*plan.nodes, *(pod.spec.node_name for pod in self._consumers[plan.request.key])}
        details = shared_labels(demand, _known(self._cluster.snapshot.of(Node), names), _DETAILS)
        return plan._replace(supply=Supply.READY, size=len(plan.nodes), details=details)

    def _count_new_nodes(self, request: ProvisioningRequest) -> int:
        simulation, prefix = self._simulation, f"{request.key}:"
        new = filter(simulation.new_node_group, simulation.node_names())
        return sum(any(pod.key.startswith(prefix) for pod in simulation.pods_on(name)) for name in new)

    def _reworded(self, reason: Reason) -> Reason:
        if reason.code is Code.MAX_SIZE and (why := self._why_closed.get(reason.node_group)):
            return Reason(Code.PROVISIONING_REQUEST, why).in_group(reason.node_group)
        return reason

    def _beyond_limits(self, orders: Mapping[str, int]) -> tuple[Reason, ...]:
        """The plan has counted the least that the autoscaler may. Our own orders must pass the most."""
        cluster, added = self._cluster, self._to_order.copy()
        for group_id, nodes in sorted(orders.items()):
            groups = {
                id_: dataclasses.replace(
                    g, target_size=g.target_size + added[id_], upcoming=g.upcoming + added[id_]
                )
                for id_, g in cluster.groups.items()
            }
            grown = dataclasses.replace(cluster, groups=groups).reusing(cluster.rules, cluster.templates)
            room = headroom_for_us(grown, group_id, cluster.gpu_label)
            if room.nodes < nodes:
                return (because(Code.CLUSTER_LIMIT, subject=room.limit.name).in_group(group_id),)
            added[group_id] += nodes
        return ()


def _is_usable(node: Node) -> bool:
    is_kept_for_another = keepers_of(node.metadata.annotations) - {KEEPER}
    return node.is_ready and not (node.is_being_deleted or is_kept_for_another)


def _known(nodes: Mapping[str, Node], names: Iterable[str]) -> list[Node]:
    return [nodes[name] for name in names if name in nodes]
