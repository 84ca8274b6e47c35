"""What a node of each group costs, and a pod's share of that. Where a price is missing, size stands in."""

import re
from collections.abc import Iterable, Mapping

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.requests import Amounts, amounts_of, effective_requests
from taintwise_simulator.objects.slices import gather_pools
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

# Size breaks a tie between prices, and keeps every cost above zero.
_TIE_BREAK = 1e-7
_LARGEST_SIZE = 3  # one each for CPU, memory and devices
# An idle device is the worst waste, so no difference in size makes up for one.
_TIER_FACTOR = 10_000
# In the name of an extended resource or a driver. Other devices, such as network interfaces, cost less.
_ACCELERATOR = re.compile(r"gpu|tpu|npu|xpu|nvidia|neuron|gaudi|habana|ascend|directx", re.IGNORECASE)


class Costs:
    def __init__(self, cluster: Cluster) -> None:
        measures = {id_: _measure(template.machine) for id_, template in cluster.templates.items()}
        largest = [max(column) or 1 for column in zip(*measures.values(), strict=True)]
        # For the same pods, the smallest purchase is the one that wastes least.
        sizes = {
            id_: _TIE_BREAK + sum(amount / most for amount, most in zip(amounts, largest, strict=True))
            for id_, amounts in measures.items()
        }
        tiers = {id_: _tier(template.machine) for id_, template in cluster.templates.items()}
        self._sizes = {id_: size * _TIER_FACTOR ** tiers[id_] for id_, size in sizes.items()}
        self._prices = {
            id_: price + _TIE_BREAK * (size + _LARGEST_SIZE * tiers[id_])
            for id_, size in sizes.items()
            if (price := cluster.groups[id_].hourly_price) is not None
        }

    def among(self, group_ids: Iterable[str]) -> Mapping[str, float]:
        """Costs by which these groups, which have templates, can be compared."""
        return self._prices if all(id_ in self._prices for id_ in group_ids) else self._sizes


def rounded(cost: float) -> float:
    """So that equal sums tie."""
    return float(f"{cost:.12g}")


def _tier(machine: NodeWithSlices) -> int:
    """0 without devices, 2 with accelerators, and 1 with other devices."""
    names = [name for name, amount in machine.node.allocatable.items() if "/" in name and amount.milli]
    names += [slice_.spec.driver for slice_ in machine.slices if slice_.spec.devices]
    return bool(names) + any(map(_ACCELERATOR.search, names))


def _measure(machine: NodeWithSlices) -> tuple[float, float, float]:
    """CPU, memory and devices. A partitioned device counts once, by its counter set."""
    room = {name: quantity.milli / 1000 for name, quantity in machine.node.allocatable.items()}
    devices = sum(
        len(slice_.spec.shared_counters) + sum(not device.consumes_counters for device in slice_.spec.devices)
        for pool in gather_pools(machine.slices)
        for slice_ in pool.slices
    )
    plugin_devices = sum(amount for name, amount in room.items() if "/" in name)
    return room.get("cpu", 0), room.get("memory", 0), max(devices, plugin_devices)


class Cover:
    """The least cost of nodes for a number of alike pods, if no group had a size limit."""

    _EXACT_UP_TO = 256  # Of more pods, the surplus goes to the group with the best rate.

    def __init__(self, copies: Mapping[str, int], costs: Mapping[str, float]) -> None:
        """`copies` says how many of the pods a node of each group holds."""
        self._offers: dict[int, float] = {}
        for id_, pods in copies.items():
            self._offers[pods] = min(costs[id_], self._offers.get(pods, costs[id_]))
        self.rate, self._bulk = min((cost / pods, pods) for pods, cost in self._offers.items())
        self.sizes = tuple(self._offers)
        self._table = [0.0]

    def cost(self, pods: int) -> float:
        bulk_nodes = max(0, (pods - self._EXACT_UP_TO) // self._bulk)
        rest, table = max(0, pods - bulk_nodes * self._bulk), self._table
        while len(table) <= rest:
            table.append(min(cost + table[max(0, len(table) - size)] for size, cost in self._offers.items()))
        return bulk_nodes * self._offers[self._bulk] + table[rest]


def hourly_pod_price(pod: Pod, offers: Iterable[tuple[Node, float]]) -> float | None:
    """The least that the pod can cost, given each group's template and hourly price. None without offers."""
    requests = {name: amount for name, amount in effective_requests(pod).items() if amount and name != "pods"}
    rooms = [(amounts_of(node.allocatable), price) for node, price in offers]
    suitable = [(room, price) for room, price in rooms if all(room.get(name) for name in requests)]
    return min((_largest_share(requests, room) * price for room, price in suitable or rooms), default=None)


def _largest_share(requests: Amounts, room: Amounts) -> float:
    return max((amount / room[name] for name, amount in requests.items() if room.get(name)), default=0.0)
