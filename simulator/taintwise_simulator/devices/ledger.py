"""Which claims are allocated, to which devices and for whom, as a simulation changes that."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from taintwise_simulator.devices.allocator import Pick
from taintwise_simulator.devices.shelf import Hold, Holds
from taintwise_simulator.devices.stock import PoolKey
from taintwise_simulator.devices.supply import Supply
from taintwise_simulator.fit.undo import UndoLog
from taintwise_simulator.objects.claims import AllocatedDevice, ResourceClaim
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement


class Grant(NamedTuple):
    """A claim's allocation."""

    holds: tuple[tuple[PoolKey, Hold], ...]
    reach: tuple[NodeSelector, ...]  # A node must match all of them.


class Ledger:
    """Claims and pods go by their keys. It holds only the changes, and reads the rest when asked."""

    def __init__(self, claims: Mapping[str, ResourceClaim]) -> None:
        self.undo = UndoLog()
        self._claims = claims
        self._grants: dict[str, Grant | None] = {}
        self._users: dict[str, frozenset[str]] = {}
        self._holds: dict[PoolKey, Holds] = {}

    def grant(self, key: str) -> Grant | None:
        if key in self._grants:
            return self._grants[key]
        claim = self._claims.get(key)
        if claim is None or claim.status.allocation is None:
            return None
        selector = claim.status.allocation.node_selector
        return Grant(tuple(_holds_of(claim)), (selector,) if selector else ())

    def users(self, key: str) -> frozenset[str]:
        if key in self._users:
            return self._users[key]
        return _reserved_for(self._claims[key]) if key in self._claims else frozenset()

    def holds(self, supply: Supply) -> tuple[Holds, ...]:
        return tuple(map(self._holds_on, supply.pool_keys))

    def allocate(self, claim: str, grant: Grant) -> None:
        self.undo.set(self._grants, claim, grant)
        for pool, hold in grant.holds:
            self.undo.set(self._holds, pool, tuple(sorted((*self._holds_on(pool), hold))))

    def reserve(self, claim: str, pod: str) -> None:
        self.undo.set(self._users, claim, self.users(claim) | {pod})

    def release(self, claim: str, pod: str) -> None:
        """A claim loses its devices with its last user."""
        self.undo.set(self._users, claim, self.users(claim) - {pod})
        grant = self.grant(claim)
        if grant and not self.users(claim):
            self.undo.set(self._grants, claim, None)
            for pool, hold in grant.holds:
                left = list(self._holds_on(pool))
                left.remove(hold)
                self.undo.set(self._holds, pool, tuple(left))

    def _holds_on(self, pool: PoolKey) -> Holds:
        holds = self._holds.get(pool)
        if holds is None:
            return () if pool.is_simulated else self._first_holds.get(pool, ())
        return holds

    @cached_property
    def _first_holds(self) -> dict[PoolKey, Holds]:
        by_pool: dict[tuple[str, str], list[Hold]] = defaultdict(list)
        for claim in self._claims.values():
            for result in claim.allocated_devices:
                if not result.admin_access:
                    by_pool[result.driver, result.pool].append(_hold_of(result))
        # Most pools are used alike, and one tuple for them all is found faster in the allocator's memory.
        alike: dict[Holds, Holds] = {}
        ordered = ((PoolKey(*pool), tuple(sorted(holds))) for pool, holds in by_pool.items())
        return {pool: alike.setdefault(holds, holds) for pool, holds in ordered}


def grant_of(picks: Sequence[Pick], supply: Supply, node_name: str) -> Grant:
    """From the picks of one claim."""
    holds, reach, is_local = [], [], False
    for pick in picks:
        stock, item = supply.items[pick.position]
        if pick.hold:
            holds.append((supply.pool_keys[stock], pick.hold))
        if item.node_selector:
            reach.append(item.node_selector)
        is_local = is_local or bool(item.node_name) or item.device.binds_to_node
    return Grant(tuple(holds), (_only(node_name),) if is_local else tuple(dict.fromkeys(reach)))


@lru_cache(maxsize=64)
def _only(node_name: str) -> NodeSelector:
    return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node_name,)),)),))


def _holds_of(claim: ResourceClaim) -> Iterator[tuple[PoolKey, Hold]]:
    for result in claim.allocated_devices:
        if not result.admin_access:
            yield PoolKey(result.driver, result.pool), _hold_of(result)


def _hold_of(result: AllocatedDevice) -> Hold:
    consumed = result.consumed_capacity
    share = tuple((name, amount.milli) for name, amount in consumed.items()) if consumed else ()
    return Hold(result.device, result.share_id is not None, share)


def _reserved_for(claim: ResourceClaim) -> frozenset[str]:
    return frozenset(
        object_key(claim.namespace, user.name)
        if user.resource in ("pods", "")
        else f"{user.resource}:{user.name}"
        for user in claim.status.reserved_for
    )
