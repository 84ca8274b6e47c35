"""What a pod takes from a node, in thousandths of each resource's unit."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from taintwise_simulator.objects.meta import find_condition
from taintwise_simulator.objects.pod import Container, ContainerStatus, Pod, PodStatus
from taintwise_simulator.objects.quantity import Quantity

Amounts: TypeAlias = dict[str, int]
ONE_POD = 1000


def amounts_of(quantities: Mapping[str, Quantity]) -> Amounts:
    return {name: quantity.milli for name, quantity in quantities.items()}


def total(parts: Iterable[Amounts]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def effective_requests(pod: Pod) -> Amounts:
    """Includes the pod's own place, as the resource `pods`."""
    requests = _container_requests(pod)
    if pod.spec.resources:
        wanted = held = amounts_of(pod.spec.resources.requests)
        if pod.status.resources:
            held = _held(pod, wanted, pod.status)
        for name in wanted:
            if name in ("cpu", "memory") or name.startswith("hugepages-"):
                requests[name] = held.get(name, 0)
    return total([requests, amounts_of(pod.spec.overhead), {"pods": ONE_POD}])


def is_resizing(pod: Pod) -> bool:
    """Whether the pod or a container may hold anything other than what it requests."""
    if pod.spec.resources and pod.status.resources:
        return True
    statuses = _statuses(pod)
    containers = (*pod.spec.containers, *pod.spec.init_containers)
    return any(_differs(container, statuses.get(container.name)) for container in containers)


def _statuses(pod: Pod) -> dict[str, ContainerStatus]:
    return {s.name: s for s in (*pod.status.container_statuses, *pod.status.init_container_statuses)}


def _differs(container: Container, status: ContainerStatus | None) -> bool:
    if status is None or status.resources is None:
        return False
    wanted = container.resources.requests
    return status.resources.requests != wanted or status.allocated_resources not in ({}, wanted)


def _container_requests(pod: Pod) -> Amounts:
    statuses = _statuses(pod)
    sidecars: Amounts = {}
    peaks = []
    for container in pod.spec.init_containers:
        if container.is_sidecar:
            sidecars = total([sidecars, _running_requests(pod, container, statuses.get(container.name))])
        else:
            peaks.append(total([sidecars, amounts_of(container.resources.requests)]))
    steady = total(
        [sidecars, *(_running_requests(pod, c, statuses.get(c.name)) for c in pod.spec.containers)]
    )
    return _largest([steady, *peaks]) if peaks else steady


def _running_requests(pod: Pod, container: Container, status: ContainerStatus | None) -> Amounts:
    wanted = amounts_of(container.resources.requests)
    return _held(pod, wanted, status) if status and _differs(container, status) else wanted


def _held(pod: Pod, wanted: Amounts, status: ContainerStatus | PodStatus) -> Amounts:
    """During an in-place resize, the larger of the old and the new request."""
    held = [
        amounts_of(status.resources.requests if status.resources else {}),
        amounts_of(status.allocated_resources),
    ]
    resize = find_condition(pod.status.conditions, "PodResizePending")
    return _largest(held if resize and resize.reason == "Infeasible" else [wanted, *held])


def _largest(parts: Iterable[Amounts]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = max(result.get(name, 0), amount)
    return result


_ANY_ADDRESS = "0.0.0.0"


class Port(NamedTuple):
    number: int
    protocol: str
    address: str

    def clashes_with(self, other: "Port") -> bool:
        overlap = self.address == other.address or _ANY_ADDRESS in (self.address, other.address)
        return overlap and (self.number, self.protocol) == (other.number, other.protocol)


def host_ports(pod: Pod) -> tuple[Port, ...]:
    spec = pod.spec
    lasting = [*spec.containers, *[container for container in spec.init_containers if container.is_sidecar]]
    return tuple(
        [
            Port(number, port.protocol or "TCP", port.host_ip or _ANY_ADDRESS)
            for container in lasting
            for port in container.ports
            if (number := port.host_port or (port.container_port if spec.host_network else 0))
        ]
    )
