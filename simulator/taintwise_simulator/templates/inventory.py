"""A machine's devices in a form that can be compared with another machine's."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import chain, zip_longest
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from taintwise_simulator.objects.codec import fingerprint
from taintwise_simulator.objects.slices import DeviceAttribute, ResourceSlice, gather_pools
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.taints.rules import RuleSet, TaintsByDevice
from taintwise_simulator.templates.anonymise import BUILT_IN_PATTERNS, AttributePatterns, identities

TaintSet: TypeAlias = frozenset[tuple[str, str, str]]
# How many devices there are of each description and set of blocking taints.
Shape: TypeAlias = frozenset[tuple[tuple[int, TaintSet], int]]


@lru_cache(maxsize=1024)
def blocking_set(taints: tuple[Taint, ...]) -> TaintSet:
    """The effects None and PreferNoSchedule keep no pod out, so they make no difference between nodes."""
    return frozenset([(taint.key, taint.value, taint.effect) for taint in taints if taint.blocks])


class _Class(NamedTuple):
    """All that decides a shape, but for rules. The nodes of a group have few different ones."""

    devices: tuple[int, ...]  # their descriptions
    taints: TaintsByDevice
    counter_sets: tuple[int, ...]


@lru_cache(maxsize=1024)
def _shape_of(class_: _Class, added: tuple[TaintsByDevice, ...]) -> Shape:
    """`added` has an entry for each slice, or none at all."""
    taints = zip_longest(class_.taints, chain.from_iterable(added), fillvalue=())
    found = Counter(zip(class_.devices, (blocking_set((*own, *more)) for own, more in taints), strict=True))
    found.update((description, frozenset()) for description in class_.counter_sets)
    return frozenset(found.items())


def _first_device(slice_: ResourceSlice) -> tuple[str, str]:
    return slice_.spec.driver, slice_.spec.devices[0].name if slice_.spec.devices else ""


class Inventory:
    """Describing devices is the costly part, so keep one of these for as long as the slices stay the same."""

    def __init__(
        self, slices: Iterable[ResourceSlice], patterns: AttributePatterns = BUILT_IN_PATTERNS
    ) -> None:
        self.patterns = patterns
        pools = gather_pools(slices)
        self.slices = tuple(slice_ for pool in pools for slice_ in pool.slices)
        # Slices have random names. In this order, alike nodes are of one class.
        self._ordered = sorted(self.slices, key=_first_device) if len(self.slices) > 1 else self.slices
        self.incomplete_drivers = frozenset(pool.driver for pool in pools if not pool.is_complete)
        self.complete_drivers = frozenset(pool.driver for pool in pools) - self.incomplete_drivers

    def count(self, driver: str) -> int:
        return sum(len(slice_.spec.devices) for slice_ in self.slices if slice_.spec.driver == driver)

    def shape(self, rules: RuleSet | None = None) -> Shape:
        """Leaves out the names and the order of devices."""
        return _shape_of(self._class, tuple(map(rules.added_to, self._ordered)) if rules else ())

    def descriptions(self, driver: str | None = None) -> Counter[int]:
        """The shape of one driver's devices, or of all, without any taints."""
        drivers = (slice_.spec.driver for slice_ in self._ordered for _ in slice_.spec.devices)
        owned = chain(zip(drivers, self._class.devices, strict=True), self._counter_sets)
        return Counter(description for owner, description in owned if driver in (None, owner))

    @cached_property
    def _class(self) -> _Class:
        devices = [
            (s.spec.driver, device, identities(s.spec.driver, device, self.patterns))
            for s in self._ordered
            for device in s.spec.devices
        ]
        # A per-machine value is replaced by its count, which does not depend on the devices' order.
        uses = Counter([(driver, value) for driver, _, own in devices for value in own.values()])
        described = []
        for driver, device, own in devices:
            masks = {name: DeviceAttribute(int_value=uses[driver, value]) for name, value in own.items()}
            masked = replace(device, name="", taints=(), attributes={**device.attributes, **masks})
            described.append(hash(fingerprint((driver, masked))))
        taints = tuple([device.taints for _, device, _ in devices])
        return _Class(tuple(described), taints, tuple(sorted(each for _, each in self._counter_sets)))

    @cached_property
    def _counter_sets(self) -> list[tuple[str, int]]:
        return [
            (s.spec.driver, hash(fingerprint((s.spec.driver, set_))))
            for s in self.slices
            for set_ in s.spec.shared_counters
        ]
