"""The devices that one node can reach. Selectors run once for devices that no claim can tell apart."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.failure import CelFailure
from taintwise_simulator.cel.selector import Reads, Selector, all_match
from taintwise_simulator.dra.likeness import Likeness, likeness_of
from taintwise_simulator.dra.pools import READS_KEPT, DevicePool, PoolDevice, PoolKey


class ReachablePool(NamedTuple):
    """One pool of a node. The copies of a template share its DevicePool, each under a key of its own."""

    key: PoolKey
    pool: DevicePool
    reached: tuple[int, ...]  # indexes into the pool's devices


class NodeDevicePools:
    """A node's pools and devices, in the order in which the scheduler tries them. Threads may share it."""

    __slots__ = ("_devices", "_likenesses", "pool_keys", "pools", "reached")

    def __init__(self, pools: Iterable[ReachablePool]) -> None:
        ordered = list(pools)
        if len(ordered) > 1:
            ordered.sort(key=lambda each: (each.pool.has_binding_conditions, each.key))
        self.pool_keys = [each.key for each in ordered]
        self.pools = [each.pool for each in ordered]
        self.reached = tuple([each.reached for each in ordered])
        self._likenesses: dict[Reads, Likeness] = {}
        self._devices: list[tuple[int, PoolDevice]] | None = None

    def reachable(self) -> list[ReachablePool]:
        return list(map(ReachablePool, self.pool_keys, self.pools, self.reached))

    def copied_to(self, node_name: str) -> "NodeDevicePools":
        """The same devices, as a simulated node's own."""
        copied = NodeDevicePools(())
        copied.pool_keys = [PoolKey(key.driver, f"{node_name}/{key.name}", True) for key in self.pool_keys]
        copied.pools, copied.reached = self.pools, self.reached
        copied._likenesses, copied._devices = self._likenesses, self.devices
        return copied

    @property
    def devices(self) -> list[tuple[int, PoolDevice]]:
        """Each with the index of its pool."""
        if self._devices is None:
            self._devices = [
                (number, pool.devices[index])
                for number, pool in enumerate(self.pools)
                if pool.is_usable
                for index in self.reached[number]
            ]
        return self._devices

    def likeness(self, reads: Reads) -> Likeness:
        """Shared by nodes whose devices are equivalent for a claim that reads only these attributes."""
        likeness = self._likenesses.get(reads)
        if likeness is None:
            if len(self._likenesses) >= READS_KEPT:
                self._likenesses.clear()
            pools = [pool.likeness(reads) for pool in self.pools]
            likeness = self._likenesses[reads] = likeness_of((*pools, self.reached))
        return likeness


class SelectorResults:
    """For one computation, whose budget they share."""

    def __init__(self) -> None:
        self._budget = CostBudget()
        self._by_slice: dict[tuple[tuple[Selector, ...], Likeness], list[bool | CelFailure]] = {}
        self._failing: dict[Hashable, bool] = {}

    @property
    def were_cut_short(self) -> bool:
        """Whether another computation may get further."""
        return bool(self._budget.refused)

    def on(
        self, node_pools: NodeDevicePools, selectors: tuple[Selector, ...], reads: Reads
    ) -> list[bool | CelFailure]:
        """For each of the node's `devices`. `reads` covers the selectors."""
        results: list[bool | CelFailure] = []
        for pool, reached in zip(node_pools.pools, node_pools.reached, strict=True):
            if pool.is_usable:
                every = self._on_pool(pool, selectors, reads)
                results += every if len(reached) == len(every) else [every[index] for index in reached]
        return results

    def fail(self, node_pools: NodeDevicePools, selectors: tuple[Selector, ...], reads: Reads) -> bool:
        """Whether they are neither true nor false for a device of the node's pools."""
        for pool in node_pools.pools:
            key = (selectors, *pool.slice_likenesses(reads))
            if pool.is_usable and key not in self._failing:
                self._failing[key] = CelFailure in map(type, self._on_pool(pool, selectors, reads))
            if pool.is_usable and self._failing[key]:
                return True
        return False

    def _on_pool(
        self, pool: DevicePool, selectors: tuple[Selector, ...], reads: Reads
    ) -> list[bool | CelFailure]:
        results: list[bool | CelFailure] = []
        for spec, likeness in zip(pool.specs, pool.slice_likenesses(reads), strict=True):
            known = self._by_slice.get((selectors, likeness))
            if known is None:
                known = [all_match(selectors, spec.driver, device, self._budget) for device in spec.devices]
                self._by_slice[selectors, likeness] = known
            results += known
        return results
