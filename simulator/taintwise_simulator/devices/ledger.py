"""Which claims are allocated, to which devices and for whom, as a simulation changes that."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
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
    """Claims and pods go by their keys."""

    def __init__(self, claims: Iterable[ResourceClaim]) -> None:
        self.undo = UndoLog()
        self._grants: dict[str, Grant | None] = {}
        self._users: dict[str, frozenset[str]] = {}
        by_pool = defaultdict(list)
        for claim in claims:
            if allocation := claim.status.allocation:
                holds = tuple(
                    [_hold_of(result) for result in allocation.devices.results if not result.admin_access]
                )
                reach = (allocation.node_selector,) if allocation.node_selector else ()
                self._grants[claim.key] = Grant(holds, reach)
                self._users[claim.key] = _reserved_for(claim)
                for pool, hold in holds:
                    by_pool[pool].append(hold)
        self._holds: dict[PoolKey, Holds] = {pool: tuple(sorted(holds)) for pool, holds in by_pool.items()}

    def grant(self, claim: str) -> Grant | None:
        return self._grants.get(claim)

    def users(self, claim: str) -> frozenset[str]:
        return self._users.get(claim, frozenset())

    def holds(self, supply: Supply) -> tuple[Holds, ...]:
        return tuple([self._holds.get(key, ()) for key in supply.pool_keys])

    def allocate(self, claim: str, grant: Grant) -> None:
        self.undo.set(self._grants, claim, grant)
        for pool, hold in grant.holds:
            self.undo.set(self._holds, pool, tuple(sorted((*self._holds.get(pool, ()), hold))))

    def reserve(self, claim: str, pod: str) -> None:
        self.undo.set(self._users, claim, self.users(claim) | {pod})

    def release(self, claim: str, pod: str) -> None:
        """A claim loses its devices with its last user."""
        self.undo.set(self._users, claim, self.users(claim) - {pod})
        grant = self.grant(claim)
        if grant and not self.users(claim):
            self.undo.set(self._grants, claim, None)
            for pool, hold in grant.holds:
                left = list(self._holds[pool])
                left.remove(hold)
                self.undo.set(self._holds, pool, tuple(left))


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


def _only(node_name: str) -> NodeSelector:
    return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node_name,)),)),))


def _hold_of(result: AllocatedDevice) -> tuple[PoolKey, Hold]:
    if result.share_id is None:
        return (result.driver, result.pool), Hold(result.device)
    share = tuple((name, amount.milli) for name, amount in result.consumed_capacity.items())
    return (result.driver, result.pool), Hold(result.device, True, share)


def _reserved_for(claim: ResourceClaim) -> frozenset[str]:
    return frozenset(
        object_key(claim.namespace, user.name)
        if user.resource in ("pods", "")
        else f"{user.resource}:{user.name}"
        for user in claim.status.reserved_for
    )
