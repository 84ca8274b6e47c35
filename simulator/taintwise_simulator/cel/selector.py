"""Device selectors. A result is remembered by the values that the expression can read."""

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.failure import CelFailure, over_cost_limit
from taintwise_simulator.cel.semver import parse_semver
from taintwise_simulator.objects.claims import DeviceSelector
from taintwise_simulator.objects.slices import Device, DeviceAttribute

if TYPE_CHECKING:
    from taintwise_simulator.cel.library import Program

T = TypeVar("T")
# The names, without their domains, of attributes and capacities. None stands for all.
Reads: TypeAlias = frozenset[str] | None

_PLAIN_ACCESS = re.compile(
    r"""\bdevice\.(?:driver\b|allowMultipleAllocations\b|(?:attributes|capacity)\[(["'])[\w.-]*\1\]"""
    r"""(?:\.\??(\w+)\b(?!\s*\()|\[\??(["'])(\w+)\3\]))"""
)
_REMEMBERED = 50_000
_LONGEST_MESSAGE = 500  # it can quote a value that the expression has built
_OVER_BUDGET = over_cost_limit("evaluating this and other costly selectors on every device")


class Selector:
    def __init__(self, expression: str) -> None:
        self.expression = expression
        self.reads = _reads(expression)
        self._results: dict[Hashable, bool | CelFailure] = {}

    def matches(self, driver: str, device: Device, budget: CostBudget | None = None) -> bool | CelFailure:
        if problem := malformed_attribute(device):
            return CelFailure(problem, certain=True)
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

    @property
    def is_invalid(self) -> bool:
        """Whether Kubernetes cannot compile it either."""
        return isinstance(self._program, CelFailure) and self._program.certain

    def calls(self, function: str) -> bool:
        return not isinstance(self._program, CelFailure) and function in self._program.functions

    @cached_property
    def _program(self) -> "Program | CelFailure":
        from taintwise_simulator.cel.library import compile_program

        program = compile_program(self.expression, "device", "device")
        return _shortened(program) if isinstance(program, CelFailure) else program

    def _evaluate(self, driver: str, device: Device, budget: CostBudget) -> bool | CelFailure:
        if isinstance(self._program, CelFailure):
            return self._program
        variables = {"device": _fields_of(driver, device, self.reads)}
        cost = self._program.cost(variables)
        if isinstance(cost, CelFailure):
            return budget.refuse(self.expression, cost)
        if not budget.spend(self.expression, cost):
            return budget.refuse(self.expression, _OVER_BUDGET)
        result = self._program.run(variables)
        return _shortened(result) if isinstance(result, CelFailure) else result


def _shortened(failure: CelFailure) -> CelFailure:
    return failure._replace(message=failure.message[:_LONGEST_MESSAGE])


def malformed_attribute(device: Device) -> str | None:
    """Kubernetes converts every attribute before it runs a selector, so a bad one fails them all."""
    for name, attribute in device.attributes.items():
        if not attribute.string and (problem := _problem_of(attribute)):
            return f"attribute {name} {problem}"
    return None


@lru_cache(maxsize=4096)
def _problem_of(attribute: DeviceAttribute) -> str | None:
    try:
        for text in attribute.versions if attribute.version is None else (attribute.version,):
            parse_semver(text)
    except ValueError as error:
        return f"is invalid: {error}"
    return "has no value" if attribute == DeviceAttribute() else None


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
