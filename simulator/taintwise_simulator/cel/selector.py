"""Device selectors. A result is remembered by the values that the expression can read."""

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.failure import CelFailure, over_cost_limit
from taintwise_simulator.objects.claims import DeviceSelector
from taintwise_simulator.objects.slices import Device, DeviceAttribute

if TYPE_CHECKING:
    from taintwise_simulator.cel.library import Program

T = TypeVar("T")
# The names, without their domains, of attributes and capacities. None stands for all.
Reads: TypeAlias = frozenset[str] | None

_FIELDS = {
    "device.driver": "string",
    "device.attributes": "domains",
    "device.capacity": "domains",
    "device.allowMultipleAllocations": "bool",
}
_PLAIN_ACCESS = re.compile(
    r"""\bdevice\.(?:driver\b|allowMultipleAllocations\b|(?:attributes|capacity)\[(["'])[\w.-]*\1\]"""
    r"""(?:\.\??(\w+)\b(?!\s*\()|\[\??(["'])(\w+)\3\]))"""
)
_MISSING_KEY = re.compile(r'Key not found in map : "(.*)"')
_REMEMBERED = 50_000
_LONGEST_MESSAGE = 500  # it can quote a value that the expression has built
_OVER_BUDGET = over_cost_limit("evaluating this and other costly selectors on every device")


class Selector:
    def __init__(self, expression: str) -> None:
        self.expression = expression
        self.reads = _reads(expression)
        self._results: dict[Hashable, bool | CelFailure] = {}

    def matches(self, driver: str, device: Device, budget: CostBudget | None = None) -> bool | CelFailure:
        attributes, capacity = readable(device.attributes, self.reads), readable(device.capacity, self.reads)
        amounts = tuple((name, amount.value.text) for name, amount in capacity)
        key = (driver, device.allow_multiple_allocations, attributes, amounts)
        result = self._results.get(key)
        if result is None:
            budget = budget or CostBudget()
            if refusal := budget.refused.get(self.expression):
                return refusal
            result = self._evaluate(driver, device, budget)
            if len(self._results) >= _REMEMBERED:
                self._results.clear()
            if result is not _OVER_BUDGET:
                self._results[key] = result
        return result

    @property
    def compile_error(self) -> str | None:
        return self._program.message if isinstance(self._program, CelFailure) else None

    @cached_property
    def _takes_whole_device(self) -> bool:
        return re.search(r"\(\s*\w+\s*,\s*device\s*,", self.expression) is not None

    @cached_property
    def _program(self) -> "Program | CelFailure":
        from taintwise_simulator.cel.library import compile_program

        # Typed fields catch a misspelt one, but only a map can be passed to `cel.bind`.
        return compile_program(self.expression, {"device": "dyn"} if self._takes_whole_device else _FIELDS)

    def _evaluate(self, driver: str, device: Device, budget: CostBudget) -> bool | CelFailure:
        if isinstance(self._program, CelFailure):
            return self._program
        try:
            fields = _fields_of(driver, device, self.reads)
        except ValueError as error:
            return CelFailure(str(error), certain=True)
        dotted = {f"device.{name}": value for name, value in fields.items()}
        added: set[str] = set()
        spent = 0
        while True:
            cost = self._program.cost({"device": fields})
            if isinstance(cost, CelFailure):
                return budget.refuse(self.expression, cost)
            if not budget.spend(self.expression, cost, spent):
                return budget.refuse(self.expression, _OVER_BUDGET)
            spent += cost
            result = self._program.run({"device": fields} if self._takes_whole_device else dotted)
            if not isinstance(result, CelFailure):
                return result
            missing = _MISSING_KEY.fullmatch(result.message)
            if missing is None or missing[1] in added:
                return result._replace(message=result.message[:_LONGEST_MESSAGE])
            # In Kubernetes an unknown domain is an empty map. A key that is missing twice was no domain.
            added.add(missing[1])
            fields["attributes"].setdefault(missing[1], {})
            fields["capacity"].setdefault(missing[1], {})


@lru_cache(maxsize=4096)
def selector_for(expression: str) -> Selector:
    return Selector(expression)


def selectors_of(written: Iterable[DeviceSelector]) -> tuple[Selector, ...]:
    return tuple(selector_for(selector.cel.expression if selector.cel else "") for selector in written)


def all_match(
    selectors: Iterable[Selector], driver: str, device: Device, budget: CostBudget | None = None
) -> bool | CelFailure:
    """Stops at the first selector that is false or fails."""
    for selector in selectors:
        if (result := selector.matches(driver, device, budget)) is not True:
            return result
    return True


def readable(values: Mapping[str, T], reads: Reads) -> tuple[tuple[str, T], ...]:
    if reads is None:
        return tuple(values.items())
    return tuple([item for item in values.items() if item[0].rpartition("/")[2] in reads]) if reads else ()


def _reads(expression: str) -> Reads:
    """Known only if every mention of `device` spells out a field, or a domain and a name."""
    if re.search(r"\bdevice\b", _PLAIN_ACCESS.sub(" ", expression)):
        return None
    return frozenset(
        name for access in _PLAIN_ACCESS.finditer(expression) if (name := access[2] or access[4])
    )


def _fields_of(driver: str, device: Device, reads: Reads) -> dict[str, Any]:
    from taintwise_simulator.cel.scalars import quantity

    attributes = {name: _value_of(attribute) for name, attribute in readable(device.attributes, reads)}
    capacity = {name: quantity(amount.value.value) for name, amount in readable(device.capacity, reads)}
    return {
        "driver": driver,
        "allowMultipleAllocations": device.allow_multiple_allocations,
        "attributes": _by_domain(driver, attributes),
        "capacity": _by_domain(driver, capacity),
    }


def _by_domain(driver: str, values: Mapping[str, object]) -> dict[str, dict[str, object]]:
    domains: dict[str, dict[str, object]] = {}
    for qualified, value in values.items():
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    return domains


def _value_of(attribute: DeviceAttribute) -> object:
    from taintwise_simulator.cel.scalars import version

    if attribute.version is not None:
        return version(attribute.version)
    for value in (attribute.int_value, attribute.bool_value, attribute.string):
        if value is not None:
            return value
    return [*attribute.ints, *attribute.bools, *attribute.strings, *map(version, attribute.versions)]
