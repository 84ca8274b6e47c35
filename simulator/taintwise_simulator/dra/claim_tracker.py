"""Which claims are allocated, to which devices and for whom, as a simulation changes that."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from taintwise_simulator.dra.allocation_state import DeviceUse, DeviceUses
from taintwise_simulator.dra.allocator import Pick
from taintwise_simulator.dra.node_pools import NodeDevicePools
from taintwise_simulator.dra.pools import PoolKey
from taintwise_simulator.dra.undo import UndoLog
from taintwise_simulator.objects.claims import AllocatedDevice, ResourceClaim
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from taintwise_simulator.objects.snapshot import Snapshot


class ClaimAllocation(NamedTuple):
    uses: tuple[tuple[PoolKey, DeviceUse], ...]
    reach: tuple[NodeSelector, ...]  # A node must match all of them.


class ClaimTracker:
    """Stores a simulation's changes over the snapshot's claims. Claims and pods are named by key."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.undo = UndoLog()
        self._claims, self._uses = snapshot.of(ResourceClaim), _UsesByPool(snapshot)
        self._allocations: dict[str, ClaimAllocation | None] = {}
        self._users: dict[str, frozenset[str]] = {}

    def allocation(self, key: str) -> ClaimAllocation | None:
        if key in self._allocations:
            return self._allocations[key]
        claim = self._claims.get(key)
        if claim is None or claim.status.allocation is None:
            return None
        selector = claim.status.allocation.node_selector
        return ClaimAllocation(tuple(_uses_of(claim)), (selector,) if selector else ())

    def users(self, key: str) -> frozenset[str]:
        if key in self._users:
            return self._users[key]
        claim = self._claims.get(key)
        return _reserved_for(claim) if claim and claim.status.reserved_for else frozenset()

    def uses(self, node_pools: NodeDevicePools) -> tuple[DeviceUses, ...]:
        keys, uses = node_pools.pool_keys, self._uses
        return (uses[keys[0]],) if len(keys) == 1 else tuple([uses[key] for key in keys])

    def allocate(self, claim: str, allocation: ClaimAllocation) -> None:
        self.undo.set(self._allocations, claim, allocation)
        for pool, use in allocation.uses:
            self.undo.set(self._uses, pool, tuple(sorted((*self._uses[pool], use))))

    def reserve(self, claim: str, pod: str) -> None:
        self.undo.set(self._users, claim, self.users(claim) | {pod})

    def release(self, claim: str, pod: str) -> None:
        """A claim loses its devices with its last user."""
        self.undo.set(self._users, claim, self.users(claim) - {pod})
        allocation = self.allocation(claim)
        if allocation and not self.users(claim):
            self.undo.set(self._allocations, claim, None)
            for pool, use in allocation.uses:
                left = list(self._uses[pool])
                left.remove(use)
                self.undo.set(self._uses, pool, tuple(left))


class _UsesByPool(dict[PoolKey, DeviceUses]):
    """Reads a pool from the snapshot when it is first asked for."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def __missing__(self, pool: PoolKey) -> DeviceUses:
        claims = None if pool.is_simulated else self._snapshot.claims_by_pool.get(pool[:2])
        uses = self[pool] = claims.derived("uses", None, partial(_uses_in, pool)) if claims else ()
        return uses


def _uses_in(pool: PoolKey, claims: Iterable[ResourceClaim]) -> DeviceUses:
    return _interned(tuple(sorted(use for claim in claims for key, use in _uses_of(claim) if key == pool)))


@lru_cache(maxsize=4096)
def _interned(uses: DeviceUses) -> DeviceUses:
    """Most pools have the same uses. Sharing one tuple speeds up lookups in the allocator's cache."""
    return uses


def allocation_of(picks: Sequence[Pick], node_pools: NodeDevicePools, node_name: str) -> ClaimAllocation:
    """From the picks of one claim."""
    uses, reach, is_local, devices = [], [], False, node_pools.devices
    for _, position, use in picks:
        pool, item = devices[position]
        if use:
            uses.append((node_pools.pool_keys[pool], use))
        if item.node_selector:
            reach.append(item.node_selector)
        if item.node_name or item.device.binds_to_node:
            is_local = True
    return ClaimAllocation(tuple(uses), (_only(node_name),) if is_local else tuple(dict.fromkeys(reach)))


@lru_cache(maxsize=64)
def _only(node_name: str) -> NodeSelector:
    return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node_name,)),)),))


def _uses_of(claim: ResourceClaim) -> Iterator[tuple[PoolKey, DeviceUse]]:
    for result in claim.allocated_devices:
        if not result.admin_access:
            yield PoolKey(result.driver, result.pool), _use_of(result)


_whole = lru_cache(maxsize=4096)(DeviceUse)


def _use_of(result: AllocatedDevice) -> DeviceUse:
    if result.share_id is None:
        return _whole(result.device)
    consumed = result.consumed_capacity
    share = tuple((name, amount.milli) for name, amount in consumed.items()) if consumed else ()
    return DeviceUse(result.device, True, share)


def _reserved_for(claim: ResourceClaim) -> frozenset[str]:
    return frozenset(
        object_key(claim.namespace, user.name)
        if user.resource in ("pods", "")
        else f"{user.resource}:{user.name}"
        for user in claim.status.reserved_for
    )
