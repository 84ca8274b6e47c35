"""Picks the new nodes that serve the most pods at the least cost. It is a heuristic, not an exact solver."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeAlias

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


def kinds_of(simulation: Simulation, pods: Iterable[Pod]) -> list[PodEquivalenceGroup]:
    pod_info = [simulation.prepare(pod) for pod in pods]
    users = Counter(claim.key for each in pod_info for claim in each.wanted)
    kinds: dict[Hashable, PodEquivalenceGroup] = {}
    for pod, pod_class, _, wanted in pod_info:
        cycle_state = simulation.inter_pod.cycle_state_of(pod)
        shared = tuple([claim.key for claim in wanted if users[claim.key] > 1])
        key = (pod_class, cycle_state, shared, priority_of(pod))
        (kinds.get(key) or kinds.setdefault(key, PodEquivalenceGroup(cycle_state is not None))).pods.append(
            pod
        )
    return list(kinds.values())


def measure(simulation: Simulation, kinds: Sequence[PodEquivalenceGroup], group_ids: Iterable[str]) -> None:
    """Fills in `copies`."""
    for group_id in group_ids:
        with simulation.trial():
            node = simulation.add_node(group_id)
            for kind in kinds:
                if copies := simulation.count_copies(kind.pods[0], node, with_inter_pod=False):
                    kind.copies[group_id] = copies


Filling: TypeAlias = dict[PodEquivalenceGroup, int]  # how many pods of each kind one node gets
_SHORTLIST = 4  # groups that are tried out, from each of two rankings


class Estimator:
    """The first kind that still waits leads: each group that suits it is tried with a node full of pods."""

    def __init__(self, simulation: Simulation, kinds: Sequence[PodEquivalenceGroup], costs: Costs) -> None:
        self._simulation, self._kinds, self._costs = simulation, kinds, costs
        self._packer = Packer(simulation, ())
        self.homes: dict[PodEquivalenceGroup, list[str]] = {
            kind: [] for kind in kinds
        }  # of the first pods of each kind
        self._fillings: dict[str, Filling] = {}  # by group, for the leading kind
        self._covers: dict[tuple[PodEquivalenceGroup, int], Cover | None] = {}

    @property
    def nodes(self) -> list[str]:
        return self._packer.nodes

    def run(self, on_step: Callable[[], None]) -> None:
        kinds = self._kinds
        while kinds:
            before = sum(map(len, self.homes.values()))
            for kind in kinds:
                self._fillings.clear()
                while self._still_waits(kind) and (group_id := self._best_group(kind)) is not None:
                    self._buy(kind, group_id)
                    on_step()
            # Affinity and spread may allow now what they refused before.
            progress = sum(map(len, self.homes.values())) > before
            kinds = [kind for kind in kinds if progress and kind.has_cycle_state and self._waiting(kind)]

    def _waiting(self, kind: PodEquivalenceGroup) -> int:
        return len(kind.pods) - len(self.homes[kind])

    def _still_waits(self, kind: PodEquivalenceGroup) -> bool:
        """Uses up the room on the nodes bought so far."""
        homes = self.homes[kind]
        while self._waiting(kind) and (node := self._packer.place(kind.pods[len(homes)])):
            homes.append(node)
        return self._waiting(kind) > 0

    def _best_group(self, kind: PodEquivalenceGroup) -> str | None:
        groups = self._open_groups(kind)
        costs, waiting = self._costs.among(groups), self._waiting(kind)
        cover = self._cover(kind, costs)
        if cover is None:
            return None

        def outlay(group_id: str, pods: int) -> float:
            """For all of the kind's pods, if the next node is this group's and takes so many."""
            return costs[group_id] + cover.cost(waiting - pods)

        def score(group_id: str) -> tuple[float, int]:
            filling = self._filling(kind, group_id)
            riders = sum(
                pods * self._rate(other, costs) for other, pods in filling.items() if other is not kind
            )
            return round(outlay(group_id, filling[kind]) / (waiting * cover.rate + riders), 12), -filling[
                kind
            ]

        by_outlay = sorted(groups, key=lambda group_id: outlay(group_id, kind.copies[group_id]))
        by_rate = sorted(groups, key=lambda group_id: costs[group_id] / kind.copies[group_id])
        return min(
            [*self._shortlist(kind, by_outlay), *self._shortlist(kind, by_rate)], key=score, default=None
        )

    def _shortlist(self, kind: PodEquivalenceGroup, ranked: Iterable[str]) -> Iterable[str]:
        return islice((group_id for group_id in ranked if self._filling(kind, group_id)), _SHORTLIST)

    def _open_groups(self, kind: PodEquivalenceGroup) -> list[str]:
        return [group_id for group_id in kind.copies if self._simulation.headroom(group_id)]

    def _cover(self, kind: PodEquivalenceGroup, costs: Mapping[str, float]) -> Cover | None:
        key = (kind, id(costs))
        if key not in self._covers:
            copies = {id_: kind.copies[id_] for id_ in self._open_groups(kind) if id_ in costs}
            self._covers[key] = Cover(copies, costs) if copies else None
        return self._covers[key]

    def _rate(self, kind: PodEquivalenceGroup, costs: Mapping[str, float]) -> float:
        """What a pod would cost at best on a node bought for its own kind."""
        cover = self._cover(kind, costs)
        return cover.rate if cover else 0.0

    def _filling(self, leader: PodEquivalenceGroup, group_id: str) -> Filling:
        """Empty if the node takes no pod of the leading kind."""
        known = self._fillings.get(group_id)
        if known is None or any(pods > self._waiting(kind) for kind, pods in known.items()):
            others = [kind for kind in self._kinds if kind is not leader and group_id in kind.copies]
            with self._simulation.trial():
                wanted = {kind: self._waiting(kind) for kind in (leader, *others)}
                known = self._fillings[group_id] = self._fill(self._simulation.add_node(group_id), wanted)
        return known

    def _fill(self, node: str, wanted: Filling) -> Filling:
        filling: Filling = {}
        for kind, most in wanted.items():
            start = len(self.homes[kind])
            for index in range(start, start + most):
                if not self._simulation.place_if_fits(kind.pods[index], node):
                    break
                filling[kind] = index - start + 1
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
        for kind, pods in filling.items():
            self.homes[kind] += [node] * pods
        if leader.has_cycle_state:
            self._fillings.clear()
        if not self._simulation.headroom(group_id):
            self._covers.clear()


class Purchase(NamedTuple):
    nodes: Counter[str]  # by group
    homes: dict[str, str]  # new nodes by pod key


def buy_nodes(
    simulation: Simulation,
    pods: Iterable[Pod],
    group_ids: Iterable[str],
    on_step: Callable[[], None] = lambda: None,
) -> Purchase:
    """Leaves the nodes and their pods in the simulation. `on_step` may raise, to end the work."""
    groups = [id_ for id_ in group_ids if id_ in simulation.cluster.templates and simulation.headroom(id_)]
    kinds = kinds_of(simulation, pods)
    measure(simulation, kinds, groups if kinds else ())
    kinds = [kind for kind in kinds if kind.copies]
    costs, start = Costs(simulation.cluster), simulation.checkpoint()

    def attempt(order: Sequence[PodEquivalenceGroup]) -> Estimator:
        simulation.roll_back(start)
        estimator = Estimator(simulation, order, costs)
        estimator.run(on_step)
        return estimator

    orders = _orders(kinds, costs.among(groups))
    estimator = attempt(orders[0])
    if len(orders) > 1 and _hit_a_limit(estimator, simulation):
        merits = [_merit(estimator, simulation, groups, costs)]
        merits += [_merit(estimator := attempt(order), simulation, groups, costs) for order in orders[1:]]
        if (best := merits.index(max(merits))) < len(orders) - 1:
            estimator = attempt(orders[best])
    homes = {
        pod.key: node for kind in kinds for pod, node in zip(kind.pods, estimator.homes[kind], strict=False)
    }
    return Purchase(_by_group(estimator, simulation), homes)


def _orders(
    kinds: list[PodEquivalenceGroup], costs: Mapping[str, float]
) -> list[tuple[PodEquivalenceGroup, ...]]:
    """Pods with the fewest groups to choose from go first, so that others do not use those up.

    Large pods first pack best. When size limits leave pods out, priority counts, and small ones first may
    serve more.
    """
    size = {kind: min(costs[id_] / copies for id_, copies in kind.copies.items()) for kind in kinds}
    keys: list[Callable[[PodEquivalenceGroup], tuple[float, ...]]] = [
        lambda kind: (len(kind.copies), -size[kind]),
        lambda kind: (-kind.priority, len(kind.copies), -size[kind]),
        lambda kind: (-kind.priority, len(kind.copies), size[kind]),
        lambda kind: (-kind.priority, size[kind]),
    ]
    return list(dict.fromkeys(tuple(sorted(kinds, key=key)) for key in keys))


def _hit_a_limit(estimator: Estimator, simulation: Simulation) -> bool:
    left_out = [kind for kind, homes in estimator.homes.items() if len(homes) < len(kind.pods)]
    return any(not simulation.headroom(group_id) for kind in left_out for group_id in kind.copies)


def _merit(
    estimator: Estimator, simulation: Simulation, groups: list[str], costs: Costs
) -> tuple[float, ...]:
    """The pods served at each priority, from the highest down, and then the lower cost."""
    served: Counter[int] = Counter()
    for kind, homes in estimator.homes.items():
        served[kind.priority] += len(homes)
    cost = sum(costs.among(groups)[id_] * nodes for id_, nodes in _by_group(estimator, simulation).items())
    return (*(served[priority] for priority in sorted(served, reverse=True)), -cost)


def _by_group(estimator: Estimator, simulation: Simulation) -> Counter[str]:
    return Counter(simulation.new_node_group(node) or "" for node in estimator.nodes)
