"""What one live node shows about its group."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.requests import Amounts, effective_requests, total
from taintwise_simulator.templates.anonymise import anonymise
from taintwise_simulator.templates.base_template import HeldDevice
from taintwise_simulator.templates.daemons import daemon_set_of
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.labels import learnable
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.resources import count_devices, installed_resources, is_extended


@dataclass(frozen=True)
class NodeObservation:
    """Properties are computed lazily, since most nodes need few of them."""

    node: Node
    inventory: Inventory
    pods: Collection[Pod]
    claims: Mapping[str, ResourceClaim]
    was_complete: bool = False  # it has been seen with all of the template's devices
    is_stuck: bool = False  # it is older than maxNodeStartupTime, and still has a startup taint

    @cached_property
    def bare_node(self) -> Node:
        """Anonymised. Unhealthy plugin devices count as allocatable."""
        node = anonymise(NodeWithSlices(self.node)).node
        installed = installed_resources(node)
        capacity, allocatable = (
            {name: amount for name, amount in room.items() if not is_extended(name)} | installed
            for room in (node.status.capacity, node.allocatable)
        )
        return replace(
            node,
            metadata=replace(node.metadata, labels=learnable(node.labels)),
            status=replace(node.status, capacity=capacity, allocatable=allocatable),
        )

    @cached_property
    def machine(self) -> NodeWithSlices:
        """Anonymised, and without the drivers that have an incomplete pool."""
        complete = self.inventory.complete_drivers
        slices = tuple(slice_ for slice_ in self.inventory.slices if slice_.spec.driver in complete)
        return NodeWithSlices(
            self.bare_node, anonymise(NodeWithSlices(self.node, slices), self.inventory.patterns).slices
        )

    @cached_property
    def device_counts(self) -> Counter[str]:
        return count_devices(self.node, self.inventory.slices)

    @cached_property
    def workloads(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.is_workload]

    @cached_property
    def wanted_resources(self) -> set[str]:
        """The extended resources that its workload pods request."""
        requests = (effective_requests(pod) for pod in self.workloads)
        return {name for each in requests for name, amount in each.items() if amount and is_extended(name)}

    @property
    def runs_pods_on_devices(self) -> bool:
        has_claims = any(pod.spec.resource_claims or pod.claim_names for pod in self.workloads)
        on_drivers = has_claims and any(slice_.spec.devices for slice_ in self.inventory.slices)
        return on_drivers or not self.wanted_resources.isdisjoint(self.device_counts)

    @cached_property
    def static_requests(self) -> Amounts:
        return total(effective_requests(pod) for pod in self.pods if pod.is_mirror and not pod.is_finished)

    @cached_property
    def daemon_requests(self) -> dict[str, Amounts]:
        return {key: effective_requests(pod) for key, pod in self._daemons.items()}

    @cached_property
    def held(self) -> tuple[HeldDevice, ...]:
        return tuple(sorted({held for key, pod in self._daemons.items() for held in self._held_by(key, pod)}))

    @cached_property
    def _daemons(self) -> dict[str, Pod]:
        return {key: pod for pod in self.pods if not pod.is_finished and (key := daemon_set_of(pod))}

    def _held_by(self, daemon_set: str, pod: Pod) -> Iterator[HeldDevice]:
        pools = {(slice_.spec.driver, slice_.spec.pool.name) for slice_ in self.inventory.slices}
        for name in pod.claim_names:
            claim = self.claims.get(object_key(pod.namespace, name))
            for result in claim.allocated_devices if claim else ():
                # Admin access and a share both leave the device open to others.
                if (result.driver, result.pool) in pools and not (result.admin_access or result.share_id):
                    yield HeldDevice(result.driver, result.device, daemon_set)
