"""Picks the new nodes that serve the most pods at the least cost. It is a heuristic, not an exact solver."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeAlias

from taintwise_simulator.cluster.cluster import Rank
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scale_up.costs import Costs, Cover
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation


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


def equivalence_groups(simulation: Simulation, pods: Iterable[Pod]) -> list[PodEquivalenceGroup]:
    pod_info = [simulation.prepare(pod) for pod in pods]
    users = Counter(claim.key for each in pod_info for claim in each.wanted)
    pod_groups: dict[Hashable, PodEquivalenceGroup] = {}
    for pod, pod_class, _, wanted in pod_info:
        cycle_state = simulation.inter_pod.cycle_state_of(pod)
        shared = tuple([claim.key for claim in wanted if users[claim.key] > 1])
        key = (pod_class, cycle_state, shared, priority_of(pod))
        (
            pod_groups.get(key) or pod_groups.setdefault(key, PodEquivalenceGroup(cycle_state is not None))
        ).pods.append(pod)
    return list(pod_groups.values())


def measure(
    simulation: Simulation, pod_groups: Sequence[PodEquivalenceGroup], group_ids: Iterable[str]
) -> None:
    """Fills in `copies`."""
    for group_id in group_ids:
        with simulation.trial():
            node = simulation.add_node(group_id)
            for alike in pod_groups:
                if copies := simulation.count_copies(alike.pods[0], node, with_inter_pod=False):
                    alike.copies[group_id] = copies


Filling: TypeAlias = dict[PodEquivalenceGroup, int]  # how many pods of each one node gets
_SHORTLIST = 4  # groups that are tried out, from each of two rankings


class Estimator:
    """The first pods that still wait lead: each node group that suits them is tried with a full node."""

    def __init__(
        self,
        simulation: Simulation,
        pod_groups: Sequence[PodEquivalenceGroup],
        costs: Costs,
        existing: Sequence[str],
        headroom: Callable[[str], int],
    ) -> None:
        self._simulation, self._pod_groups, self._costs = simulation, pod_groups, costs
        self.headroom = headroom
        self._packer, self._existing = Packer(simulation, ()), Packer(simulation, existing)
        self.homes: dict[PodEquivalenceGroup, list[str]] = {
            alike: [] for alike in pod_groups
        }  # the nodes of the first pods of each
        self._fillings: dict[str, Filling] = {}  # by group, for the leading pods
        self._covers: dict[Hashable, Cover | None] = {}

    @property
    def nodes(self) -> list[str]:
        return self._packer.nodes

    def run(self, on_step: Callable[[], None]) -> None:
        pod_groups = self._pod_groups
        while pod_groups:
            before = sum(map(len, self.homes.values()))
            for alike in pod_groups:
                self._fillings.clear()
                while self._still_waits(alike) and (group_id := self._best_group(alike)) is not None:
                    self._buy(alike, group_id)
                    on_step()
            # Affinity and spread may allow now what they refused before.
            progress = sum(map(len, self.homes.values())) > before
            pod_groups = [
                alike for alike in pod_groups if progress and alike.has_cycle_state and self._waiting(alike)
            ]

    def _waiting(self, alike: PodEquivalenceGroup) -> int:
        return len(alike.pods) - len(self.homes[alike])

    def _still_waits(self, alike: PodEquivalenceGroup) -> bool:
        """Uses up the room on the nodes bought so far, and on those that spread or affinity now allows."""
        homes = self.homes[alike]
        while self._waiting(alike):
            pod = alike.pods[len(homes)]
            reopened = self._existing.place(pod) if alike.has_cycle_state and self.nodes else None
            if not (node := reopened or self._packer.place(pod)):
                break
            homes.append(node)
        return self._waiting(alike) > 0

    def _best_group(self, alike: PodEquivalenceGroup) -> str | None:
        ranks = {self._simulation.cluster.groups[id_].rank for id_ in self._open_groups(alike)}
        return next(filter(None, (self._best_of_rank(alike, r) for r in sorted(ranks, reverse=True))), None)

    def _best_of_rank(self, alike: PodEquivalenceGroup, rank: Rank) -> str | None:
        groups = self._open_groups(alike, rank)
        costs, waiting = self._costs.among(groups), self._waiting(alike)
        cover = self._cover(alike, costs, rank)
        if cover is None:
            return None

        def outlay(group_id: str, pods: int) -> float:
            """For all of these pods, if the next node is this group's and takes so many."""
            return costs[group_id] + cover.cost(waiting - pods)

        def score(group_id: str) -> tuple[float, int]:
            filling = self._filling(alike, group_id)
            others_worth = sum(
                pods * self._rate(other, costs) for other, pods in filling.items() if other is not alike
            )
            return round(
                outlay(group_id, filling[alike]) / (waiting * cover.rate + others_worth), 12
            ), -filling[alike]

        by_outlay = sorted(groups, key=lambda group_id: outlay(group_id, alike.copies[group_id]))
        by_rate = sorted(groups, key=lambda group_id: costs[group_id] / alike.copies[group_id])
        return min(
            [*self._shortlist(alike, by_outlay), *self._shortlist(alike, by_rate)], key=score, default=None
        )

    def _shortlist(self, alike: PodEquivalenceGroup, ranked: Iterable[str]) -> Iterable[str]:
        return islice((group_id for group_id in ranked if self._filling(alike, group_id)), _SHORTLIST)

    def _open_groups(self, alike: PodEquivalenceGroup, rank: Rank | None = None) -> list[str]:
        groups = self._simulation.cluster.groups
        return [id_ for id_ in alike.copies if rank in (None, groups[id_].rank) and self.headroom(id_)]

    def _cover(
        self, alike: PodEquivalenceGroup, costs: Mapping[str, float], rank: Rank | None = None
    ) -> Cover | None:
        key = (alike, id(costs), rank)
        if key not in self._covers:
            copies = {id_: alike.copies[id_] for id_ in self._open_groups(alike, rank) if id_ in costs}
            self._covers[key] = Cover(copies, costs) if copies else None
        return self._covers[key]

    def _rate(self, alike: PodEquivalenceGroup, costs: Mapping[str, float]) -> float:
        """What a pod would cost at best on a node bought for its like alone."""
        cover = self._cover(alike, costs)
        return cover.rate if cover else 0.0

    def _filling(self, leader: PodEquivalenceGroup, group_id: str) -> Filling:
        """Empty if the node takes none of the leading pods."""
        known = self._fillings.get(group_id)
        if known is None or any(pods > self._waiting(alike) for alike, pods in known.items()):
            others = [alike for alike in self._pod_groups if alike is not leader and group_id in alike.copies]
            with self._simulation.trial():
                wanted = {alike: self._waiting(alike) for alike in (leader, *others)}
                known = self._fillings[group_id] = self._fill(self._simulation.add_node(group_id), wanted)
        return known

    def _fill(self, node: str, wanted: Filling) -> Filling:
        filling: Filling = {}
        for alike, most in wanted.items():
            start = len(self.homes[alike])
            for index in range(start, start + most):
                if not self._simulation.place_if_fits(alike.pods[index], node):
                    break
                filling[alike] = index - start + 1
            if not filling:
                break
        return filling

    def _buy(self, leader: PodEquivalenceGroup, group_id: str) -> None:
        checkpoint, expected = self._simulation.checkpoint(), self._filling(leader, group_id)
        node = self._simulation.add_node(group_id)
        filling = self._fill(node, expected)
        if filling != expected:  # Nodes bought since it was tried have changed what fits.
            self._simulation.roll_back(checkpoint)
            del self._fillings[group_id]
            return
        self._packer.nodes.append(node)
        for alike, pods in filling.items():
            self.homes[alike] += [node] * pods
        if leader.has_cycle_state:
            self._fillings.clear()
        if not self.headroom(group_id):
            self._covers.clear()


class Purchase(NamedTuple):
    nodes: Counter[str]  # by group
    homes: dict[str, str]  # nodes by pod key


def buy_nodes(
    simulation: Simulation,
    pods: Iterable[Pod],
    group_ids: Iterable[str],
    on_step: Callable[[], None] = lambda: None,
    existing: Sequence[str] = (),
    headroom: Callable[[str], int] | None = None,
) -> Purchase:
    """Leaves the nodes and their pods in the simulation. `on_step` may raise, to end the work.

    `existing` nodes have refused the pods, and may take some once others run on new nodes.
    `headroom` takes the place of the simulation's own.
    """
    headroom = headroom or simulation.headroom
    groups = [id_ for id_ in group_ids if id_ in simulation.cluster.templates and headroom(id_)]
    pod_groups = equivalence_groups(simulation, pods)
    measure(simulation, pod_groups, groups if pod_groups else ())
    pod_groups = [alike for alike in pod_groups if alike.copies]
    costs, start = Costs(simulation.cluster), simulation.checkpoint()

    def attempt(order: Sequence[PodEquivalenceGroup]) -> Estimator:
        simulation.roll_back(start)
        estimator = Estimator(simulation, order, costs, existing, headroom)
        estimator.run(on_step)
        return estimator

    orders = _orders(pod_groups, costs.among(groups))
    estimator = attempt(orders[0])
    if len(orders) > 1 and _hit_a_limit(estimator):
        merits = [_merit(estimator, simulation, groups, costs)]
        merits += [_merit(estimator := attempt(order), simulation, groups, costs) for order in orders[1:]]
        if (best := merits.index(max(merits))) < len(orders) - 1:
            estimator = attempt(orders[best])
    homes = {
        pod.key: node
        for alike in pod_groups
        for pod, node in zip(alike.pods, estimator.homes[alike], strict=False)
    }
    return Purchase(_by_group(estimator, simulation), homes)


def _orders(
    pod_groups: list[PodEquivalenceGroup], costs: Mapping[str, float]
) -> list[tuple[PodEquivalenceGroup, ...]]:
    """Pods with the fewest groups to choose from go first, so that others do not use those up.

    Large pods first pack best. When size limits leave pods out, priority counts, and small ones first may
    serve more.
    """
    size = {alike: min(costs[id_] / copies for id_, copies in alike.copies.items()) for alike in pod_groups}
    keys: list[Callable[[PodEquivalenceGroup], tuple[float, ...]]] = [
        lambda alike: (len(alike.copies), -size[alike]),
        lambda alike: (-alike.priority, len(alike.copies), -size[alike]),
        lambda alike: (-alike.priority, len(alike.copies), size[alike]),
        lambda alike: (-alike.priority, size[alike]),
    ]
    return list(dict.fromkeys(tuple(sorted(pod_groups, key=key)) for key in keys))


def _hit_a_limit(estimator: Estimator) -> bool:
    left_out = [alike for alike, homes in estimator.homes.items() if len(homes) < len(alike.pods)]
    return any(not estimator.headroom(group_id) for alike in left_out for group_id in alike.copies)


def _merit(
    estimator: Estimator, simulation: Simulation, groups: list[str], costs: Costs
) -> tuple[float, ...]:
    """The pods served at each priority, from the highest down, and then the lower cost."""
    served: Counter[int] = Counter()
    for alike, homes in estimator.homes.items():
        served[alike.priority] += len(homes)
    cost = sum(costs.among(groups)[id_] * nodes for id_, nodes in _by_group(estimator, simulation).items())
    return (*(served[priority] for priority in sorted(served, reverse=True)), -cost)


def _by_group(estimator: Estimator, simulation: Simulation) -> Counter[str]:
    return Counter(simulation.new_node_group(node) or "" for node in estimator.nodes)
