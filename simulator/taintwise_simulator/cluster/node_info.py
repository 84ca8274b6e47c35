"""A node in a simulation, and the room that its pods take."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.dra.node_pools import NodeDevicePools
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.requests import (
    Amounts,
    Port,
    amounts_of,
    effective_requests,
    host_ports,
    is_resizing,
    total,
)


class NodeInfo:
    """The part that never changes."""

    def __init__(
        self, node: Node, find_node_pools: Callable[[Node], NodeDevicePools], group_id: str | None = None
    ) -> None:
        self.node, self.name, self._find_node_pools = node, node.name, find_node_pools
        self.group_id = group_id  # only of a node that the simulation has added
        self.allocatable = amounts_of(node.allocatable)

    @cached_property
    def node_pools(self) -> NodeDevicePools:
        return self._find_node_pools(self.node)


class NodeUsage(NamedTuple):
    pods: tuple[Pod, ...]
    used: Amounts
    ports: tuple[Port, ...]

    def plus(self, pods: tuple[Pod, ...], requests: Amounts, ports: tuple[Port, ...]) -> "NodeUsage":
        used = dict(self.used)
        for name, amount in requests.items():
            used[name] = used.get(name, 0) + amount
        return NodeUsage(self.pods + pods, used, self.ports + ports)

    def minus(self, pod: Pod) -> "NodeUsage":
        used = total([self.used, {name: -amount for name, amount in effective_requests(pod).items()}])
        ports = list(self.ports)
        for port in host_ports(pod):
            ports.remove(port)
        return NodeUsage(tuple(other for other in self.pods if other is not pod), used, tuple(ports))

    def copies(self, allocatable: Amounts, requests: Amounts, ports: tuple[Port, ...]) -> int:
        """How many times these requests fit, given that the ports are free."""
        used = self.used
        room = [(allocatable.get(name, 0) - used.get(name, 0)) // amount for name, amount in requests.items()]
        return max(0, min(*room, 1) if ports else min(room))


def requests_parts(pod: Pod) -> Hashable:
    """The ids of all that decides the requests and ports of a pod that is not being resized."""
    spec, status = pod.spec, pod.status
    return (
        id(spec.containers),
        id(spec.init_containers),
        id(spec.resources),
        id(spec.overhead),
        spec.host_network,
        status.resources is None,
        id(status.container_statuses),
        id(status.init_container_statuses),
    )


class RequestCache:
    """Computes requests once per shared pod spec, which siblings from an API server have."""

    def __init__(self) -> None:
        # Each entry keeps its pod, and so the ids in its key, alive.
        self._known: dict[Hashable, tuple[Amounts, tuple[Port, ...], Pod]] = {}

    def usage_of(self, pods: tuple[Pod, ...]) -> NodeUsage:
        entries = list(map(self._requests_of, pods))
        ports = tuple([port for _, own, _ in entries for port in own])
        return NodeUsage(pods, total([requests for requests, _, _ in entries]), ports)

    def _requests_of(self, pod: Pod) -> tuple[Amounts, tuple[Port, ...], Pod]:
        key = requests_parts(pod)
        entry = self._known.get(key)
        if entry is None:
            entry = effective_requests(pod), host_ports(pod), pod
            if not is_resizing(pod):  # or else its conditions count too
                self._known[key] = entry
        return entry
