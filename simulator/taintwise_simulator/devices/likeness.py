"""Finds the devices that no claim can tell apart, so that selectors and searches run once for all of them."""

from collections import defaultdict, deque
from collections.abc import Hashable
from itertools import count
from operator import attrgetter

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.failure import CelFailure
from taintwise_simulator.cel.selector import Reads, Selector, all_match
from taintwise_simulator.devices.stock import Stock
from taintwise_simulator.objects.slices import ResourceSliceSpec

_FIXED_PARTS = attrgetter("capacity", "consumes_counters", "allow_multiple_allocations")
# Dicts cannot be hashed, so layouts that look alike at a glance are compared. Forgetting one only costs time.
_LAYOUTS_COMPARED = 16


class Likenesses:
    """Gives the same number to supplies that are alike for a claim that reads only some attributes."""

    def __init__(self) -> None:
        self._fresh = count()
        self._budget = CostBudget()
        self._numbers: dict[Hashable, int] = {}
        self._layouts: dict[Hashable, deque[tuple[object, int]]] = defaultdict(
            lambda: deque(maxlen=_LAYOUTS_COMPARED)
        )
        self._fixed: dict[Stock, tuple[int, list[int]]] = {}
        self._read: dict[tuple[Stock, Reads], tuple[int, list[int]]] = {}
        self._attributes: dict[tuple[int, Reads], list[str]] = {}
        self._attribute_names: dict[int, tuple[str, ...]] = {}  # by layout
        self._verdicts: dict[tuple[tuple[Selector, ...], int], list[bool | CelFailure]] = {}

    def number(self, stocks: list[Stock], reached: Hashable, reads: Reads) -> int:
        return self._number((*[self._as_read(stock, reads)[0] for stock in stocks], reached))

    def verdicts(
        self, stock: Stock, selectors: tuple[Selector, ...], reads: Reads
    ) -> list[bool | CelFailure]:
        """For each of the stock's devices. `reads` covers the selectors."""
        verdicts: list[bool | CelFailure] = []
        for spec, number in zip(stock.specs, self._as_read(stock, reads)[1], strict=True):
            known = self._verdicts.get((selectors, number))
            if known is None:
                known = [all_match(selectors, spec.driver, device, self._budget) for device in spec.devices]
                self._verdicts[selectors, number] = known
            verdicts += known
        return verdicts

    def _as_read(self, stock: Stock, reads: Reads) -> tuple[int, list[int]]:
        """The numbers of the stock, and of each of its slices without their taints."""
        known = self._read.get((stock, reads))
        if known is None:
            condition, layouts = self._fixed.get(stock) or self._fix(stock)
            slices = [
                self._number((layout, reads, self._values(spec, layout, reads)))
                for spec, layout in zip(stock.specs, layouts, strict=True)
            ]
            known = self._read[stock, reads] = self._number((condition, *slices)), slices
        return known

    def _fix(self, stock: Stock) -> tuple[int, list[int]]:
        taints = [
            (index, str(mark.taint), mark.source, mark.certain)
            for index, marks in enumerate(stock.marks)
            for mark in marks
        ]
        self._fixed[stock] = self._number((stock.problem, *taints)), list(map(self._layout, stock.specs))
        return self._fixed[stock]

    def _layout(self, spec: ResourceSliceSpec) -> int:
        """Stands for all of a slice but its taints, its reach and the values of its attributes."""
        devices = spec.devices
        names = tuple(sorted(set[str]().union(*[device.attributes for device in devices])))
        amounts = [amount.value.milli for device in devices[:1] for amount in device.capacity.values()]
        candidates = self._layouts[spec.driver, names, *amounts, *[device.name for device in devices]]
        parts = (spec.shared_counters, list(map(_FIXED_PARTS, devices)))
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
