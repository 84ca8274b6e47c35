"""Places a request's orders, and finds out which machines they bring."""

import zlib
from collections.abc import Callable, Iterator, Mapping

from taintwise_server.backends.backend import BackendGroup, Instance, OutcomeUnknown
from taintwise_server.common.clock import monotonic
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.controllers.provisioning.request_store import Purchase, RequestState, RequestStore
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.groups.resize.operations import Purpose
from taintwise_server.groups.resize.scaler import Scaler

_CLOSED_SECONDS = 60


def lasting_name(instance: Instance) -> str:
    return instance.handle or instance.id


def unlisted(group: BackendGroup) -> int:
    """Its orders for which the back end lists no machine."""
    return max(0, group.target_size - len(group.staying))


def _checksum(instance: Instance) -> int:
    """A group may have thousands. A collision only makes a new machine pass for an old one."""
    return zlib.crc32(lasting_name(instance).encode())


class Purchaser:
    def __init__(self, registry: NodeGroupRegistry, scaler: Scaler, request_store: RequestStore) -> None:
        self._registry, self._scaler, self._request_store = registry, scaler, request_store
        self._closed: dict[str, tuple[float, str]] = {}  # by group: until when, and the refusal
        self._refused_before: set[str] = set()

    @property
    def closed(self) -> dict[str, str]:
        """By group, why it has just refused an order."""
        return {group_id: why for group_id, (until, why) in self._closed.items() if monotonic() < until}

    async def order(
        self,
        entry: RequestState,
        orders: Mapping[str, int],
        sizes: dict[str, int],
        confirm: Callable[[], None],
    ) -> bool:
        """Stops at the first refusal. `sizes` are the targets that the plan rests on, kept current."""
        if not all(self._has_size(group_id, sizes[group_id]) for group_id in orders):
            return False
        for group_id, count in sorted(orders.items()):
            if not await self._order(entry, group_id, count, sizes[group_id], confirm):
                return False
            sizes[group_id] += count
        return True

    async def _order(
        self, entry: RequestState, group_id: str, count: int, size: int, confirm: Callable[[], None]
    ) -> bool:
        if not self._has_size(group_id, size):
            return False
        group = self._registry.groups[group_id]
        earlier = set(map(_checksum, (*group.instances, *group.missing)))
        purchase = Purchase(group_id, count, size, earlier=earlier, ahead=unlisted(group))
        entry.purchases.append(purchase)
        await self._request_store.save()
        try:
            # With no await between this check and the call, the scaler holds the order to the same size.
            if self._has_size(group_id, size):
                purpose = Purpose(f"for ProvisioningRequest {entry.request}", confirm)
                await self._scaler.increase(group_id, count, purpose=purpose)
                purchase.is_placed = True
                self._refused_before.discard(group_id)
        except OutcomeUnknown:
            purchase.is_placed = (
                True  # It counts toward the size until the back end shows it, or time runs out.
            )
        except Refused as refusal:
            self._note_refusal(group_id, refusal, confirm)
        if not purchase.is_placed:
            entry.purchases.pop()
        await self._request_store.save()
        return purchase.is_placed

    def _has_size(self, group_id: str, size: int) -> bool:
        group = self._registry.groups.get(group_id)
        return group is not None and group.target_size == size

    def _note_refusal(self, group_id: str, refusal: Refused, confirm: Callable[[], None]) -> None:
        try:
            confirm()
        except Refused:
            return  # It is we who no longer wanted it.
        if refusal.grounds is not Grounds.UNAVAILABLE or group_id in self._refused_before:
            self._closed[group_id] = monotonic() + _CLOSED_SECONDS, f"it has refused an order: {refusal}"
        self._refused_before.add(group_id)

    def follow_orders(self) -> None:
        """Settles the orders that an earlier run left in doubt, and gives new machines to the oldest."""
        entries = sorted(self._request_store.entries.values(), key=lambda entry: entry.since)
        for entry in entries:
            entry.purchases = [purchase for purchase in entry.purchases if self._was_placed(purchase)]
            for purchase in entry.purchases:
                purchase.is_placed = True
                self.claim(purchase, unborn=False)

    def _was_placed(self, purchase: Purchase) -> bool:
        """The target also counts an order that was sent and does not show yet."""
        group = self._registry.groups.get(purchase.group)
        return purchase.is_placed or bool(
            group and group.target_size >= purchase.size_before + purchase.count
        )

    def claim(self, purchase: Purchase, *, unborn: bool) -> None:
        """Without `unborn`, only those with a Node or an error: some providers rename the others."""
        group = self._registry.groups.get(purchase.group)
        if group is None or len(purchase.machines) >= purchase.count:
            return
        purchases = (each for entry in self._request_store.entries.values() for each in entry.purchases)
        taken = {name for each in purchases if each.group == group.id for name in each.machines}
        for instance in group.staying:
            if _checksum(instance) in purchase.earlier or not (
                unborn or instance.error or self._registry.node_of(instance)
            ):
                continue
            is_taken = lasting_name(instance) in taken
            if purchase.ahead and lasting_name(instance) not in purchase.machines:
                purchase.ahead -= 1
                purchase.earlier.add(_checksum(instance))
            elif not is_taken and len(purchase.machines) < purchase.count:
                purchase.machines.append(lasting_name(instance))
        if len(purchase.machines) >= purchase.count:
            purchase.earlier = set()

    def machines(self, purchase: Purchase) -> list[Instance]:
        group, names = self._registry.groups.get(purchase.group), set(purchase.machines)
        return [instance for instance in (group.staying if group else ()) if lasting_name(instance) in names]

    def nodes(self, entry: RequestState) -> Iterator[str]:
        found = (self._registry.node_of(i) for purchase in entry.purchases for i in self.machines(purchase))
        return (node.name for node in found if node)
