"""Picks the new nodes that serve the most pods at the least cost. It is a heuristic, not an exact solver."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scale_up.costs import Costs, Cover
from taintwise_simulator.scale_up.equivalence import PodEquivalenceGroup, equivalence_groups
from taintwise_simulator.scale_up.filling import Filling, NodeFiller
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation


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


_SHORTLIST = 4  # groups that are tried out, from each of two rankings


class _Offers(NamedTuple):
    """The node groups of one rank that can add a node for some pods."""

    groups: list[str]
    by_rate: list[str]
    costs: Mapping[str, float]
    cover: Cover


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
        # The nodes of the first pods of each.
        self.homes: dict[PodEquivalenceGroup, list[str]] = {alike: [] for alike in pod_groups}
        self._filler = NodeFiller(simulation, pod_groups, self.homes)
        self._open = set(filter(headroom, {id_ for alike in pod_groups for id_ in alike.copies}))
        # Cluster-wide limits let one group's purchase close another.
        self._shares_limits = headroom != simulation.headroom
        self._fillings: dict[str, Filling] = {}  # by group, for the leading pods
        self._offers: list[_Offers] | None = None  # for the leading pods, from the highest rank down
        self._rates: dict[Hashable, float] = {}

    @property
    def nodes(self) -> list[str]:
        return self._packer.nodes

    def run(self, on_step: Callable[[], None]) -> None:
        pod_groups = self._pod_groups
        while pod_groups:
            before = sum(map(len, self.homes.values()))
            for alike in pod_groups:
                self._fillings, self._offers = {}, None
                while self._still_waits(alike) and (group_id := self._best_group(alike)) is not None:
                    self._buy(alike, group_id)
                    on_step()
            # Affinity and spread may allow now what they refused before.
            progress = sum(map(len, self.homes.values())) > before
            pod_groups = [a for a in pod_groups if progress and a.may_be_let_in and self._waiting(a)]

    def _waiting(self, alike: PodEquivalenceGroup) -> int:
        return len(alike.pods) - len(self.homes[alike])

    def _still_waits(self, alike: PodEquivalenceGroup) -> bool:
        """Uses up the room on the nodes bought so far, and on those that spread or affinity now allows."""
        homes = self.homes[alike]
        while len(homes) < len(alike.pods):
            pod = alike.pods[len(homes)]
            reopened = self._existing.place(pod) if alike.may_be_let_in and self.nodes else None
            if not (node := reopened or self._packer.place(pod)):
                return True
            homes.append(node)
        return False

    def _best_group(self, alike: PodEquivalenceGroup) -> str | None:
        if self._offers is None:
            self._offers = list(self._offers_for(alike))
        return next(filter(None, (self._best_of(alike, offers) for offers in self._offers)), None)

    def _offers_for(self, alike: PodEquivalenceGroup) -> Iterator[_Offers]:
        by_rank, node_groups = defaultdict(list), self._simulation.cluster.groups
        for group_id in filter(self._open.__contains__, alike.copies):
            by_rank[node_groups[group_id].rank].append(group_id)
        for _, groups in sorted(by_rank.items(), reverse=True):
            costs, copies = self._costs.among(groups), {id_: alike.copies[id_] for id_ in groups}
            rates = {id_: costs[id_] / copies[id_] for id_ in groups}
            yield _Offers(groups, sorted(groups, key=rates.__getitem__), costs, Cover(copies, costs))

    def _best_of(self, alike: PodEquivalenceGroup, offers: _Offers) -> str | None:
        groups, by_rate, costs, cover = offers
        copies, waiting = alike.copies, self._waiting(alike)

        def score(group_id: str) -> tuple[float, int]:
            """The cost of all these pods if the next node is this group's, by the worth of those served."""
            filling = self._fillings[group_id]
            others = [
                pods * self._rate(other, costs) for other, pods in filling.items() if other is not alike
            ]
            outlay = costs[group_id] + cover.cost(waiting - filling[alike])
            return round(outlay / (waiting * cover.rate + sum(others)), 12), -filling[alike]

        rest = {pods: cover.cost(waiting - pods) for pods in cover.sizes}
        outlays = {id_: costs[id_] + rest[copies[id_]] for id_ in groups}
        by_outlay = sorted(groups, key=outlays.__getitem__)
        shortlist = dict.fromkeys([*self._shortlist(alike, by_outlay), *self._shortlist(alike, by_rate)])
        return min(shortlist, key=score, default=None)

    def _shortlist(self, alike: PodEquivalenceGroup, ranked: Iterable[str]) -> Iterable[str]:
        return islice((group_id for group_id in ranked if self._filling(alike, group_id)), _SHORTLIST)

    def _rate(self, alike: PodEquivalenceGroup, costs: Mapping[str, float]) -> float:
        """What a pod would cost at best on a node bought for its like alone."""
        key = (alike, id(costs))
        if key not in self._rates:
            able = (id_ for id_ in alike.copies if id_ in self._open and id_ in costs)
            self._rates[key] = min((costs[id_] / alike.copies[id_] for id_ in able), default=0.0)
        return self._rates[key]

    def _filling(self, leader: PodEquivalenceGroup, group_id: str) -> Filling:
        """Empty if the node takes none of the leading pods."""
        known = self._fillings.get(group_id)
        if known is None or any(pods > self._waiting(alike) for alike, pods in known.items()):
            with self._simulation.trial():
                node = self._simulation.add_node(group_id)
                known = self._fillings[group_id] = self._filler.fill(node, leader, group_id)
        return known

    def _buy(self, leader: PodEquivalenceGroup, group_id: str) -> None:
        checkpoint, filling = self._simulation.checkpoint(), self._fillings[group_id]
        node = self._simulation.add_node(group_id)
        if not self._filler.refill(node, filling):  # Nodes bought since it was tried have changed what fits.
            self._simulation.roll_back(checkpoint)
            del self._fillings[group_id]
            return
        self._packer.nodes.append(node)
        for alike, pods in filling.items():
            self.homes[alike] += [node] * pods
        if leader.cycle_state and not leader.cycle_state.concerns_only_the_node:
            self._fillings.clear()
        if closed := [g for g in (self._open if self._shares_limits else [group_id]) if not self.headroom(g)]:
            self._open.difference_update(closed)
            self._offers, self._rates = None, {}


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
