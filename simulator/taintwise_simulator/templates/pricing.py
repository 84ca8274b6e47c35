"""What a pod's share of a node costs."""

from collections.abc import Iterable

from taintwise_simulator.fit.requests import Amounts, amounts_of, effective_requests
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod


def hourly_pod_price(pod: Pod, offers: Iterable[tuple[Node, float]]) -> float | None:
    """The least that the pod can cost, given each group's template and hourly price. None without offers."""
    requests = {name: amount for name, amount in effective_requests(pod).items() if amount and name != "pods"}
    rooms = [(amounts_of(node.allocatable), price) for node, price in offers]
    suitable = [(room, price) for room, price in rooms if all(room.get(name) for name in requests)]
    return min((_largest_share(requests, room) * price for room, price in suitable or rooms), default=None)


def _largest_share(requests: Amounts, room: Amounts) -> float:
    return max((amount / room[name] for name, amount in requests.items() if room.get(name)), default=0.0)
