"""Buys nodes one at a time, for kinds of pod in a given order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TypeAlias

from taintwise_simulator.fit.simulation import Simulation
from taintwise_simulator.planning.costs import Costs, Cover
from taintwise_simulator.planning.kinds import PodEquivalenceGroup
from taintwise_simulator.planning.packer import Packer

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
