"""Label selectors as they are written in a URL, such as `pool=gpu,zone in (a,b),!spot`."""

import re

from taintwise_simulator.objects.selectors import LabelSelector, Requirement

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
