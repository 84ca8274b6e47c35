"""What one live node shows about its group."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from taintwise_simulator.fit.requests import effective_requests, total
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.templates.blueprint import HeldDevice
from taintwise_simulator.templates.inventory import Inventory


@dataclass(frozen=True)
class Sighting:
    node: Node
    inventory: Inventory
    static_requests: dict[str, int]
    held: tuple[HeldDevice, ...]


def sight(
    node: Node, inventory: Inventory, pods: Iterable[Pod], claims: Mapping[str, ResourceClaim]
) -> Sighting:
    running = [pod for pod in pods if not pod.is_finished]
    static_requests = total(effective_requests(pod) for pod in running if pod.is_mirror)
    held = {device for pod in running for device in _held_by(pod, inventory, claims)}
    return Sighting(node, inventory, static_requests, tuple(sorted(held)))


def _held_by(pod: Pod, inventory: Inventory, claims: Mapping[str, ResourceClaim]) -> Iterator[HeldDevice]:
    owner = pod.metadata.controller
    if owner is None or owner.kind != "DaemonSet":
        return
    pools = {(slice_.spec.driver, slice_.spec.pool.name) for slice_ in inventory.slices}
    for name in pod.claim_names:
        claim = claims.get(object_key(pod.namespace, name))
        for result in claim.allocated_devices if claim else ():
            # Admin access and a share both leave the device open to others.
            if (result.driver, result.pool) in pools and not (result.admin_access or result.share_id):
                yield HeldDevice(result.driver, result.device, object_key(pod.namespace, owner.name))
