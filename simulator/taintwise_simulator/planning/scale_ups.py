"""Picks the new nodes that serve the most pods at the least cost. It is a heuristic, not an exact solver."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from taintwise_simulator.fit.simulation import Simulation
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.planning.buyer import Estimator
from taintwise_simulator.planning.costs import Costs
from taintwise_simulator.planning.kinds import PodEquivalenceGroup, kinds_of, measure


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
