"""Reduces a pod to all that decides its fit on one node, so that alike pods are judged once."""

import weakref
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from taintwise_simulator.devices.extended import backing_classes, extended_claim
from taintwise_simulator.devices.ledger import Ledger
from taintwise_simulator.devices.order import Order
from taintwise_simulator.devices.pod_claims import PodClaim
from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.needs import Needs, Pin, needs_key, volume_ties
from taintwise_simulator.fit.reasons import Reason, because
from taintwise_simulator.fit.requests import Amounts, amounts_of, total
from taintwise_simulator.objects.claims import DeviceClaim, DeviceClass
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.snapshot import Snapshot

_MAX_RESERVATIONS = 256
_FIRST_VERSION_IGNORING_ZERO = (1, 35, 0)
_FIRST_VERSION_REUSING_DEVICES = (1, 36, 0)


class Demand:
    """Compared by identity. `Demands` makes one for all pods that are alike."""

    def __init__(self, needs: Needs, ties: Sequence[Pin | Reason], order: Order, demands: "Demands") -> None:
        self.needs, self.order = needs, order
        # A cycle would keep the whole snapshot alive until the next full garbage collection.
        self._demands: Demands = weakref.proxy(demands)
        self.pins = [tie for tie in ties if isinstance(tie, Pin)]
        self.obstacles = [*(tie for tie in ties if isinstance(tie, Reason)), *order.obstacles]
        self._backed = demands.backed_counts(needs)
        self._variants: dict[tuple[str, ...], tuple[Amounts, Order]] = {(): (needs.requests, order)}

    def on(self, allocatable: Amounts) -> tuple[Amounts, Order]:
        """What the node must give from its allocatable, and what from its devices."""
        if not self._backed:
            return self.needs.requests, self.order
        names = tuple([name for name in self._backed if not self._demands.has_plugin(allocatable, name)])
        if names not in self._variants:
            claim = extended_claim({name: self._backed[name] for name in names}, self._demands.backing)
            plain = {name: amount for name, amount in self.needs.requests.items() if name not in names}
            self._variants[names] = plain, self._demands.order_of([*self.order.claims, claim])
        return self._variants[names]

    @property
    def may_need_devices(self) -> bool:
        return bool(self.order.requests or self._backed)


class Demands:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._needs: dict[bytes, Needs] = {}
        self._orders: dict[bytes, Order] = {}
        self._demands: dict[Hashable, Demand] = {}

    @cached_property
    def backing(self) -> dict[str, str]:
        return backing_classes(self._snapshot.of(DeviceClass))

    def order_of(self, claims: Sequence[tuple[str, DeviceClaim]]) -> Order:
        key = to_json(claims)
        return self._orders.get(key) or self._orders.setdefault(
            key, Order(claims, self._snapshot.of(DeviceClass))
        )

    def demand_of(self, pod: Pod, wanted: Sequence[PodClaim], ties: Sequence[Pin | Reason]) -> Demand:
        """`wanted` are the claims to allocate, and `ties` come from the others."""
        shape = needs_key(pod)
        needs = self._needs.get(shape) or self._needs.setdefault(shape, Needs(pod))
        order = self.order_of([(claim.name, claim.devices) for claim in wanted])
        all_ties = (*ties, *volume_ties(pod, self._snapshot))
        key = (needs, order, all_ties)
        return self._demands.get(key) or self._demands.setdefault(key, Demand(needs, all_ties, order, self))

    def has_plugin(self, allocatable: Amounts, resource: str) -> bool:
        """Whether the scheduler takes a device plugin to serve the resource on this node."""
        if self._predates(_FIRST_VERSION_IGNORING_ZERO):
            return resource in allocatable
        return allocatable.get(resource, 0) > 0

    def backed_counts(self, needs: Needs) -> dict[str, int]:
        """How many devices the pod takes for each of its resources that a class backs."""
        amounts = needs.requests
        if self._predates(_FIRST_VERSION_REUSING_DEVICES):  # Even an init container gets devices of its own.
            amounts = total(amounts_of(container.resources.requests) for container in needs.containers)
        return {
            name: -(-amount // 1000)
            for name, amount in amounts.items()
            if amount > 0 and name in self.backing
        }

    def _predates(self, version: tuple[int, int, int]) -> bool:
        return self._snapshot.server_version is not None and self._snapshot.server_version < version


def claim_ties(claim: PodClaim, pod: Pod, ledger: Ledger) -> Iterator[Pin | Reason]:
    """For a claim that is allocated, whose devices' taints the scheduler does not look at again."""
    grant, users = ledger.grant(claim.key), ledger.users(claim.key)
    for selector in grant.reach if grant else ():
        yield Pin(selector, because(Code.CLAIM_ALLOCATED_ELSEWHERE, claim=claim.name))
    if len(users) >= _MAX_RESERVATIONS and pod.key not in users:
        detail = f"is reserved for {_MAX_RESERVATIONS} pods, the most that it can be"
        yield because(Code.UNUSABLE_CLAIM, subject=f"ResourceClaim {claim.key}", detail=detail)
