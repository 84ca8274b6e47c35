"""The devices that one node can reach. Selectors run once for devices that no claim can tell apart."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.failure import CelFailure
from taintwise_simulator.cel.selector import Reads, Selector, all_match, malformed_attribute
from taintwise_simulator.dra.pools import DevicePool, PoolDevice, PoolKey
from taintwise_simulator.objects.slices import ResourceSliceSpec

_LAYOUT_FIELDS = attrgetter("capacity", "consumes_counters", "allow_multiple_allocations")
# Layouts contain dicts, so they are bucketed by a cheap key and then compared. An eviction only costs time.
_LAYOUTS_COMPARED = 16


class Likenesses:
    """Gives one number to nodes whose devices are equivalent for a claim that reads only some attributes."""

    def __init__(self) -> None:
        self._fresh = count()
        self._budget = CostBudget()
        self._numbers: dict[Hashable, int] = {}
        self._layouts: dict[Hashable, deque[tuple[object, int]]] = defaultdict(
            lambda: deque(maxlen=_LAYOUTS_COMPARED)
        )
        self._descriptions: dict[DevicePool, tuple[int, list[int]]] = {}
        self._read: dict[tuple[DevicePool, Reads], tuple[int, list[int]]] = {}
        self._attributes: dict[tuple[int, Reads], list[str]] = {}
        self._attribute_names: dict[int, tuple[str, ...]] = {}  # by layout
        self._verdicts: dict[tuple[tuple[Selector, ...], int], list[bool | CelFailure]] = {}

    def number(self, pools: list[DevicePool], reached: Hashable, reads: Reads) -> int:
        return self._number((*[self._as_read(pool, reads)[0] for pool in pools], reached))

    def verdicts(
        self, pool: DevicePool, selectors: tuple[Selector, ...], reads: Reads
    ) -> list[bool | CelFailure]:
        """For each of the pool's devices. `reads` covers the selectors."""
        verdicts: list[bool | CelFailure] = []
        for spec, number in zip(pool.specs, self._as_read(pool, reads)[1], strict=True):
            known = self._verdicts.get((selectors, number))
            if known is None:
                known = [all_match(selectors, spec.driver, device, self._budget) for device in spec.devices]
                self._verdicts[selectors, number] = known
            verdicts += known
        return verdicts

    def _as_read(self, pool: DevicePool, reads: Reads) -> tuple[int, list[int]]:
        """The numbers of the pool, and of each of its slices without their taints."""
        known = self._read.get((pool, reads))
        if known is None:
            condition, layouts = self._descriptions.get(pool) or self._describe(pool)
            slices = [
                self._number((layout, reads, self._values(spec, layout, reads)))
                for spec, layout in zip(pool.specs, layouts, strict=True)
            ]
            known = self._read[pool, reads] = self._number((condition, *slices)), slices
        return known

    def _describe(self, pool: DevicePool) -> tuple[int, list[int]]:
        taints = [
            (index, str(sourced.taint), sourced.source, sourced.certain)
            for index, sourced_taints in enumerate(pool.sourced_taints)
            for sourced in sourced_taints
        ]
        self._descriptions[pool] = self._number((pool.problem, *taints)), list(map(self._layout, pool.specs))
        return self._descriptions[pool]

    def _layout(self, spec: ResourceSliceSpec) -> int:
        """A number for everything in a slice but its taints, node selection and attribute values."""
        devices = spec.devices
        names = tuple(sorted(set[str]().union(*[device.attributes for device in devices])))
        amounts = [amount.value.milli for device in devices[:1] for amount in device.capacity.values()]
        candidates = self._layouts[spec.driver, names, *amounts, *[device.name for device in devices]]
        parts = (
            spec.shared_counters,
            list(map(_LAYOUT_FIELDS, devices)),
            list(map(malformed_attribute, devices)),
        )
        for known, number in candidates:
            if known == parts:
                return number
        number = next(self._fresh)
        candidates.appendleft((parts, number))
        self._attribute_names[number] = names
        return number

    def _values(self, spec: ResourceSliceSpec, layout: int, reads: Reads) -> Hashable:
        names = self._attributes.get((layout, reads))
        if names is None:
            names = self._attributes[layout, reads] = [
                name
                for name in self._attribute_names[layout]
                if reads is None or name.rpartition("/")[2] in reads
            ]
        return tuple([device.attributes.get(name) for name in names for device in spec.devices])

    def _number(self, description: Hashable) -> int:
        return self._numbers.setdefault(description, next(self._fresh))


class ReachablePool(NamedTuple):
    """One pool of a node. The copies of a template share its DevicePool, each under a key of its own."""

    key: PoolKey
    pool: DevicePool
    reached: tuple[int, ...]  # indexes into the pool's devices


class NodeDevicePools:
    """A node's pools and devices, in the order in which the scheduler tries them."""

    def __init__(self, pools: Iterable[ReachablePool], likenesses: Likenesses) -> None:
        ordered = sorted(pools, key=lambda each: (each.pool.has_binding_conditions, each.key))
        self.pool_keys = [each.key for each in ordered]
        self.pools = [each.pool for each in ordered]
        self._reached = tuple([each.reached for each in ordered])
        self._likenesses = likenesses
        self._numbers: dict[Reads, int] = {}

    @cached_property
    def devices(self) -> list[tuple[int, PoolDevice]]:
        """Each with the index of its pool."""
        return [
            (number, pool.devices[index])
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
        """The result of the selectors on each of `devices`. `reads` covers them."""
        verdicts: list[bool | CelFailure] = []
        for pool, reached in zip(self.pools, self._reached, strict=True):
            if pool.is_usable:
                every = self._likenesses.verdicts(pool, selectors, reads)
                verdicts += every if len(reached) == len(every) else [every[index] for index in reached]
        return verdicts
