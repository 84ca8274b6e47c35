"""A machine's devices in a form that can be compared with another machine's."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import TypeAlias

from msgspec.structs import replace

from taintwise_simulator.objects.codec import fingerprint
from taintwise_simulator.objects.slices import Device, DeviceAttribute, ResourceSlice, gather_pools
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.anonymise import BUILT_IN_PATTERNS, AttributePatterns, identities

TaintSet: TypeAlias = frozenset[tuple[str, str, str]]
# How many devices there are of each description and set of blocking taints.
Shape: TypeAlias = Counter[tuple[int, TaintSet]]


@lru_cache(maxsize=1024)
def blocking_set(taints: tuple[Taint, ...]) -> TaintSet:
    """The effects None and PreferNoSchedule keep no pod out, so they make no difference between nodes."""
    return frozenset([(taint.key, taint.value, taint.effect) for taint in taints if taint.blocks])


class Inventory:
    """Describing devices is the costly part, so keep one of these for as long as the slices stay the same."""

    def __init__(
        self, slices: Iterable[ResourceSlice], patterns: AttributePatterns = BUILT_IN_PATTERNS
    ) -> None:
        self.patterns = patterns
        pools = gather_pools(slices)
        self.slices = tuple(slice_ for pool in pools for slice_ in pool.slices)
        self.incomplete_drivers = frozenset(pool.driver for pool in pools if not pool.is_complete)
        self.complete_drivers = frozenset(pool.driver for pool in pools) - self.incomplete_drivers

    def count(self, driver: str) -> int:
        return sum(len(slice_.spec.devices) for slice_ in self.slices if slice_.spec.driver == driver)

    def shape(self, taints_of: Callable[[ResourceSlice, Device], tuple[Taint, ...]]) -> Shape:
        """Leaves out the names and the order of devices."""
        shape: Shape = Counter(
            (description, blocking_set(taints_of(slice_, device)))
            for slice_, device, description in self._described
        )
        shape.update((description, frozenset()) for _, description in self._counter_sets)
        return shape

    def descriptions(self, driver: str) -> Counter[int]:
        """The shape of one driver's devices, without any taints."""
        found = Counter(description for s, _, description in self._described if s.spec.driver == driver)
        found.update(description for owner, description in self._counter_sets if owner == driver)
        return found

    @cached_property
    def _described(self) -> list[tuple[ResourceSlice, Device, int]]:
        devices = [
            (s, device, identities(s.spec.driver, device, self.patterns))
            for s in self.slices
            for device in s.spec.devices
        ]
        # A per-machine value is replaced by its count, which does not depend on the devices' order.
        uses = Counter((s.spec.driver, value) for s, _, own in devices for value in own.values())
        described = []
        for slice_, device, own in devices:
            driver = slice_.spec.driver
            masks = {name: DeviceAttribute(int_value=uses[driver, value]) for name, value in own.items()}
            masked = replace(device, name="", taints=(), attributes={**device.attributes, **masks})
            described.append((slice_, device, hash(fingerprint((driver, masked)))))
        return described

    @cached_property
    def _counter_sets(self) -> list[tuple[str, int]]:
        return [
            (s.spec.driver, hash(fingerprint((s.spec.driver, set_))))
            for s in self.slices
            for set_ in s.spec.shared_counters
        ]
