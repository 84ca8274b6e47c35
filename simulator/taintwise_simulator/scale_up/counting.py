"""First fit on copies of one new node, in counts. Nothing is booked, and no pod or node is named."""

from collections.abc import Sequence
from typing import NamedTuple

from taintwise_simulator.cluster.node_info import NodeUsage
from taintwise_simulator.dra.allocation_state import DeviceUses
from taintwise_simulator.scale_up.equivalence import PodEquivalenceGroup
from taintwise_simulator.scheduling.filters.registry import Reads
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.scheduling.volumes.pod_volumes import NO_VOLUMES

_MOST_POD_GROUPS = 200  # Each visits every run, and may split one.


class _Run(NamedTuple):
    """Nodes in a row that are filled alike."""

    nodes: int
    usage: NodeUsage
    uses: tuple[DeviceUses, ...]


def can_count(simulation: Simulation, pod_groups: Sequence[PodEquivalenceGroup], node: str) -> bool:
    """Whether the pods affect each other only through the room and the devices of their own node."""
    pool_keys = simulation.node_info(node).node_pools.pool_keys
    has_own_devices = all(key.is_simulated for key in pool_keys)
    return len(pod_groups) <= _MOST_POD_GROUPS and all(
        not (alike.cycle_state or alike.shared_claims or alike.has_allocated_claims)
        and alike.pod_class.volumes is NO_VOLUMES
        and (has_own_devices or not alike.pod_class.may_need_devices)
        for alike in pod_groups
    )


def count_placed(
    simulation: Simulation, pod_groups: Sequence[PodEquivalenceGroup], node: str, nodes: int
) -> list[int]:
    """How many pods of each group, in order, find a place on so many nodes like this one."""
    counter = _RunPacker(simulation, node, nodes)
    return [counter.place(alike) for alike in pod_groups]


class _RunPacker:
    def __init__(self, simulation: Simulation, node: str, nodes: int) -> None:
        self._simulation, self._info = simulation, simulation.node_info(node)
        self._runs = [_Run(nodes, simulation.usage(self._info), simulation.device_uses(self._info))]

    def place(self, alike: PodEquivalenceGroup) -> int:
        simulation, left, runs = self._simulation, len(alike.pods), []
        if simulation.filters(alike.pod_class, Reads.NODE)(simulation.prepare(alike.pods[0]), self._info):
            return 0
        for run in self._runs:
            steps = self._steps(alike, run, left) if left else []
            if not steps:
                runs.append(run)
                continue
            full = min(run.nodes, left // len(steps))
            rest = left - full * len(steps) if full < run.nodes else 0
            runs.append(self._after(alike, run, full, steps))
            if rest:
                runs.append(self._after(alike, run, 1, steps[:rest]))
            if untouched := run.nodes - full - bool(rest):
                runs.append(run._replace(nodes=untouched))
            left -= full * len(steps) + rest
        self._runs = runs
        return len(alike.pods) - left

    def _steps(self, alike: PodEquivalenceGroup, run: _Run, most: int) -> Sequence[tuple[DeviceUses, ...]]:
        """The devices in use after each pod that one node of the run takes."""
        info, ports = self._info, alike.pod_class.requirements.ports
        requests, pending = alike.pod_class.on(info.allocatable)
        if ports and any(port.clashes_with(taken) for port in ports for taken in run.usage.ports):
            return []
        most = min(most, run.usage.copies(info.allocatable, requests, ports))
        return self._simulation.allocator.repeat(pending, info.node_pools, run.uses, most)

    def _after(
        self, alike: PodEquivalenceGroup, run: _Run, nodes: int, steps: Sequence[tuple[DeviceUses, ...]]
    ) -> _Run:
        requirements = alike.pod_class.requirements
        requests = {name: amount * len(steps) for name, amount in requirements.requests.items()}
        return _Run(nodes, run.usage.plus((), requests, requirements.ports), steps[-1])
