"""Rewrites what Kubernetes has and the library lacks, or does otherwise, in terms that the library can run.

In a replacement `_0` and `_1` are the operands. Costs are estimated before this, on the tree as written.
"""

from collections.abc import Callable, Sequence
from typing import Any

from taintwise_simulator.cel.checker import Operation
from taintwise_simulator.cel.messages import SCALAR, kind_of, operands_of
from taintwise_simulator.cel.syntax import MAP_INSERT
from taintwise_simulator.cel.types import DYN, NULL, STRING

_MOST_INCLUDED = 48  # the values that a device can have


def _with_both(body: str) -> str:
    return f"cel.bind(_a, _0, cel.bind(_b, _1, {body}))"


_FOUND_AT = "_a.transformList(_i, _v, _v == _b, _i)"
_REPLACEMENTS = {
    "min": "_0.sort()[0]",
    "max": "_0.sort().reverse()[0]",
    "isSorted": "cel.bind(_a, _0, _a == _a.sort())",
    "includes": _with_both(
        f"type(_a) != type([]) ? _a == _b : size(_a) <= {_MOST_INCLUDED} ? _b in _a :"
        f" _b in _a.slice(0, {_MOST_INCLUDED}) || _fail('includes takes at most {_MOST_INCLUDED} values')"
    ),
    "lists.range": "cel.bind(_a, _0, lists.range(_a < 0 ? 0 : _a))",
    "validate": "optional.ofNonZeroValue(_problems(_0, _1))",
    "format.named": "cel.bind(_a, _0, _is_format(_a) ? optional.of(_format(_a)) : optional.none())",
    "net.IP:type": "'ip'",
    "net.CIDR:type": "'cidr'",
}
_ON_LISTS = {
    "indexOf": _with_both(f"type(_a) == type([]) ? {_FOUND_AT}.first().orValue(-1) : _a.indexOf(_b)"),
    "lastIndexOf": _with_both(f"type(_a) == type([]) ? {_FOUND_AT}.last().orValue(-1) : _a.lastIndexOf(_b)"),
}
_ON_DOMAINS = {
    "_[_]": "_0[?_1].orValue({})",
    "_._": "_0[?_1].orValue({})",
    "_[?_]": "optional.of(_0[?_1].orValue({}))",
    "_?._": "optional.of(_0[?_1].orValue({}))",
    "has": "size(_0) >= 0",
}
# These take a value of any type, which may be one of scalars.py.
_ON_SCALARS = {
    "string": f"cel.bind(_a, _0, type(_a) == {SCALAR} ? _text(_a) : string(_a))",
    "type": f"cel.bind(_a, _0, type(_a) == {SCALAR} ? _a.kind : type(_a))",
    "_==_": _with_both(
        f"type(_a) != {SCALAR} || _b == null || type(_b) == {SCALAR} && _a.kind == _b.kind ? _a == _b :"
        " _fail('a ' + _a.kind + ' can be compared only with another ' + _a.kind)"
    ),
}
_MILLISECONDS = "cel.bind(_a, _0, _a.getSeconds() * 1000 + _a.getMilliseconds())"
_ON_DURATIONS = {"getMilliseconds": _MILLISECONDS, "int": f"{_MILLISECONDS} * 1000000"}
_SCALAR_TYPES = frozenset(("dyn", "quantity", "semver", "ip", "cidr", "url", "format"))


def rewrite(operations: Sequence[Operation], parse: Callable[[str], Any]) -> None:
    """Changes the tree in place. `parse` gives a new tree for a text."""
    for operation in operations:
        if operation.function == "loop":
            _gather_entries(operation.expr.loop, parse)
        elif text := _replacement(operation):
            operands = list(operation.operands)
            if operation.function == "_._":
                operands.append(parse(repr(operation.expr.select.field)))
            _replace(operation.expr, parse(text), operands)


def _replacement(operation: Operation) -> str | None:
    function, types = operation.function, operation.types
    if types and types[0].has_default and function in _ON_DOMAINS:
        return _ON_DOMAINS[function]
    if function in _ON_LISTS and len(types) == 2 and types[0] != STRING:
        return _ON_LISTS[function]
    if function in _ON_LISTS and len(types) == 3:
        return f"cel.bind(_a, _0, cel.bind(_b, _2, _b > size(_a) ? -1 : _a.{function}(_1, _b)))"
    if function in _ON_DURATIONS and types[0].name == "duration":
        return _ON_DURATIONS[function]
    if function == "orValue" and types[0] == DYN:  # Kubernetes lets a value that is no optional through.
        return "cel.bind(_a, _0, type(_a) == type(optional.none()) ? _a.orValue(_1) : _a)"
    if function == "sum":
        return "_sum(_0)" if operation.result.name in ("dyn", "int") else _typed_sum(operation.result.name)
    if function in _ON_SCALARS and types[0].name in _SCALAR_TYPES and NULL not in types:
        return _ON_SCALARS[function] if function != "_==_" or DYN in types else None
    return _REPLACEMENTS.get(function)


def _typed_sum(type_: str) -> str:
    return "duration(_sum([duration('0s')] + _0))" if type_ == "duration" else f"{type_}(_sum(_0))"


def _gather_entries(loop: Any, parse: Callable[[str], Any]) -> None:
    """The library parses transformMap, but cannot add to a map. So the loop lists maps, to be merged."""
    step = loop.step.call.arguments[1] if loop.step.call.function == "_?_:_" else loop.step
    if step.call.function == MAP_INSERT:
        operands = list(step.call.arguments)
        _replace(step, parse("_0 + [{_1: _2}]" if len(operands) == 3 else "_0 + [_1]"), operands)
        _replace(loop.initial, parse("[]"), [])
        _replace(loop.result, parse("_merge(_0)"), [loop.result])


def _replace(expr: Any, replacement: Any, operands: Sequence[Any]) -> None:
    _fill(replacement, operands)
    expr.CopyFrom(replacement)


def _fill(expr: Any, operands: Sequence[Any]) -> None:
    """Puts in the operands, and renames the replacement's variables so that they hide none of the user's."""
    kind, body = kind_of(expr)
    parts = []
    if kind == "name" and body.text[1:].isdigit():
        expr.CopyFrom(operands[int(body.text[1:])])
    elif kind == "name":
        body.text = _hidden(body.text)
    elif kind == "select":
        parts = [body.operand]
    elif kind == "call":
        parts = operands_of(body)
    elif kind == "list":
        parts = list(body.items)
    elif kind == "struct":
        parts = [part for entry in body.entries for part in (entry.key, entry.value)]
    elif kind == "loop":
        for field in ("variable", "second_variable", "accumulator"):
            setattr(body, field, _hidden(getattr(body, field)))
        parts = [body.over, body.initial, body.condition, body.step, body.result]
    for part in parts:
        _fill(part, operands)


def _hidden(name: str) -> str:
    return f"@{name}" if name.startswith("_") else name
