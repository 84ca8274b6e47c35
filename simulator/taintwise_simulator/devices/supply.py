"""The devices that one node can reach."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.cel.failure import CelFailure
from taintwise_simulator.cel.selector import Reads, Selector
from taintwise_simulator.devices.likeness import Likenesses
from taintwise_simulator.devices.stock import DevicePool, PoolDevice, PoolKey


class ReachablePool(NamedTuple):
    """One pool of a node. The copies of a template share its Stock, each under a key of its own."""

    key: PoolKey
    pool: DevicePool
    reached: tuple[int, ...]  # indexes into the stock's items


class NodeDevicePools:
    """A node's pools and devices, in the order in which the scheduler tries them."""

    def __init__(self, sources: Iterable[ReachablePool], likenesses: Likenesses) -> None:
        ordered = sorted(sources, key=lambda source: (source.pool.has_binding_conditions, source.key))
        self.pool_keys = [source.key for source in ordered]
        self.pools = [source.pool for source in ordered]
        self._reached = tuple([source.reached for source in ordered])
        self._likenesses = likenesses
        self._numbers: dict[Reads, int] = {}

    @cached_property
    def items(self) -> list[tuple[int, PoolDevice]]:
        """Each with the index of its stock."""
        return [
            (number, pool.items[index])
            for number, pool in enumerate(self.pools)
            if pool.is_usable
            for index in self._reached[number]
        ]

    def likeness(self, reads: Reads) -> int:
        number = self._numbers.get(reads)
        if number is None:
            number = self._numbers[reads] = self._likenesses.number(self.pools, self._reached, reads)
        return number

    def verdicts(self, selectors: tuple[Selector, ...], reads: Reads) -> list[bool | CelFailure]:
        """What the selectors say of each of `items`. `reads` covers them."""
        verdicts: list[bool | CelFailure] = []
        for pool, reached in zip(self.pools, self._reached, strict=True):
            if pool.is_usable:
                every = self._likenesses.verdicts(pool, selectors, reads)
                verdicts += every if len(reached) == len(every) else [every[index] for index in reached]
        return verdicts
