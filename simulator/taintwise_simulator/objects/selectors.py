"""Label selectors and node selectors, as objects and as text such as `pool=gpu,zone in (a,b),!spot`."""

import re
from collections.abc import Mapping

from taintwise_simulator.objects.meta import Model

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Model, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None:
                return self._orders(value)
        return False

    def _orders(self, value: str) -> bool:
        if len(self.values) != 1 or not all(_INTEGER.fullmatch(text) for text in (value, *self.values)):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == "Gt" else int(value) < bound


def has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels.items()


class LabelSelector(Model, frozen=True):
    """An empty selector matches everything. An absent one is `None`, and its owner says what that means."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return has_labels(labels, self.match_labels) and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class NodeSelectorTerm(Model, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        # Unlike an empty label selector, an empty term matches nothing.
        return (
            bool(self.match_expressions or self.match_fields)
            and all(requirement.matches(labels) for requirement in self.match_expressions)
            and all(requirement.matches({"metadata.name": name}) for requirement in self.match_fields)
        )


class NodeSelector(Model, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)


_KEY = r"[A-Za-z0-9][-A-Za-z0-9_./]*"
_VALUE = r"[-A-Za-z0-9_.]*"
_TERM = re.compile(
    rf"(?:!\s*(?P<absent>{_KEY})"
    rf"|(?P<key>{_KEY})(?:\s*(?P<sign>==|!=|=|<|>)\s*(?P<value>{_VALUE})"
    r"|\s+(?P<word>in|notin)\s*\((?P<values>[-A-Za-z0-9_.,\s]*)\))?)\s*(?:,\s*(?!$)|$)"
)
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", "<": "Lt", ">": "Gt", "in": "In", "notin": "NotIn"}


def parse_selector(text: str) -> LabelSelector:
    """Raises ValueError."""
    text, position, requirements = text.strip(), 0, []
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None:
            raise ValueError(
                f"cannot read the selector from {text[position:]!r}; write terms such as key=value"
            )
        requirements.append(_requirement(term))
        position = term.end()
    return LabelSelector(match_expressions=tuple(requirements))


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], _OPERATORS[term["sign"]], (term["value"],))
    if term["word"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        return Requirement(term["key"], _OPERATORS[term["word"]], values)
    return Requirement(term["key"], "Exists")
