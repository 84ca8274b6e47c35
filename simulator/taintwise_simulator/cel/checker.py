"""Checks types by the rules of the API server's CEL.

The library's own checker has other rules and other functions, so its refusal would prove nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from itertools import count
from typing import Any, NamedTuple

from taintwise_simulator.cel.declarations import DEVICE_FIELDS, OVERLOADS, TYPE_NAMES
from taintwise_simulator.cel.messages import dotted_name, kind_of
from taintwise_simulator.cel.syntax import resolve
from taintwise_simulator.cel.types import (
    BOOL,
    DYN,
    INT,
    Bindings,
    Type,
    more_general,
    parse_type,
    substitute,
    unify,
)

_OTHER_TYPE_NAMES = ("google.protobuf.", "kubernetes.")


class InvalidError(Exception):
    """Kubernetes does not compile the expression."""


class UnsupportedError(Exception):
    """Kubernetes may compile the expression, but we cannot."""


class Operation(NamedTuple):
    """A call, a field selection or a loop, with the types that the check found."""

    expr: Any
    function: str
    operands: Sequence[Any]
    types: Sequence[Type]
    result: Type


class Checker:
    """Checks one expression."""

    def __init__(self, *, mixed_literals: bool) -> None:
        """`mixed_literals` allows a list or map to be written with values of several types."""
        self._operations: list[Operation] = []
        self._mixed_literals = mixed_literals
        self._bindings: Bindings = {}
        self._fresh = count()
        self._literals: list[list[Type]] = []

    def check(self, expr: Any, variables: Mapping[str, Type]) -> tuple[Type, list[Operation]]:
        """The expression's type, and its operations, each after those that it contains."""
        result = self._visit(expr, {dot + name: t for name, t in variables.items() for dot in ("", ".")})
        for types in () if self._mixed_literals else self._literals:
            if len(names := dict.fromkeys(str(self._final(each)) for each in types)) > 1:
                raise InvalidError(f"a list or map is written with mixed types: {' and '.join(names)}")
        return self._final(result), [
            each._replace(types=list(map(self._final, each.types)), result=self._final(each.result))
            for each in self._operations
        ]

    def _visit(self, expr: Any, scope: Mapping[str, Type]) -> Type:
        kind, body = kind_of(expr)
        if (name := dotted_name(expr)) and not any(f"{name}.".startswith(f"{known}.") for known in scope):
            return self._type_name(expr, name.lstrip("."), scope)
        match kind:
            case "constant":
                return Type(kind_of(body)[0])
            case "name":
                return scope[body.text]
            case "select":
                operand = self._visit(body.operand, scope)
                field = self._field(operand, body.field)
                function, result = ("has", BOOL) if body.is_test else ("_._", field)
                return self._record(expr, function, [body.operand], [operand], result)
            case "call":
                return self._call(expr, scope)
            case "list":
                return Type("list", (self._joined(body.items, body.optional_indexes, scope),))
            case "struct":
                return self._struct(body, scope)
        return self._loop(expr, scope)

    def _type_name(self, expr: Any, name: str, scope: Mapping[str, Type]) -> Type:
        if name in TYPE_NAMES:
            return self._record(expr, name + ":type", [], [], Type("type", (parse_type(TYPE_NAMES[name]),)))
        if name.startswith(_OTHER_TYPE_NAMES):
            raise UnsupportedError(f"the name {name} is not supported")
        first = name.partition(".")[0]
        raise InvalidError(f"undeclared reference to '{first}'{_hint(first, scope)}")

    def _field(self, operand: Type, field: str, optional: bool = False) -> Type:
        operand = substitute(operand, self._bindings)
        if operand.name == "optional":
            operand, optional = operand.parameters[0], True
        if operand.name == "map":
            result = operand.parameters[1]
        elif operand.name == "device":
            if field not in DEVICE_FIELDS:
                raise InvalidError(f"undefined field '{field}'{_hint(field, DEVICE_FIELDS)}")
            result = DEVICE_FIELDS[field]
        elif self._fits([operand], [DYN]) and (operand == DYN or operand.is_variable):
            result = DYN
        else:
            raise InvalidError(f"a value of type {operand} has no field '{field}'")
        return Type("optional", (result,)) if optional else result

    def _call(self, expr: Any, scope: Mapping[str, Type]) -> Type:
        function, operands, is_member = resolve(expr.call, OVERLOADS)
        literals = len(self._literals)
        types = [self._visit(operand, scope) for operand in operands]
        if function == "format":  # Its arguments may be of any types.
            del self._literals[literals:]
        if function == "_?._":
            result = self._field(types[0], operands[1].constant.string, optional=True)
        elif function in ("_&&_", "_||_"):
            if not self._fits(types, [BOOL] * len(types)):
                raise self._no_overload(function, types)
            result = BOOL
        else:
            result = self._overloaded(function, types, is_member)
        return self._record(expr, function, operands, types, result)

    def _overloaded(self, function: str, types: list[Type], is_member: bool) -> Type:
        if function not in OVERLOADS:
            raise InvalidError(f"undeclared function '{function}'{_hint(function, OVERLOADS)}")
        results = []
        for overload in OVERLOADS[function]:
            if overload.is_member == is_member and len(overload.parameters) == len(types):
                suffix = next(self._fresh)
                if self._fits(types, [each.renamed(suffix) for each in overload.parameters]):
                    results.append(substitute(overload.result.renamed(suffix), self._bindings))
        if not results:
            raise self._no_overload(function, types)
        return results[0] if len(set(results)) == 1 else DYN

    def _struct(self, body: Any, scope: Mapping[str, Type]) -> Type:
        values = [entry.value for entry in body.entries]
        if not body.message:
            optional = [index for index, entry in enumerate(body.entries) if entry.is_optional]
            key = self._joined([entry.key for entry in body.entries], (), scope)
            return Type("map", (key, self._joined(values, optional, scope)))
        if not body.message.lstrip(".").startswith(_OTHER_TYPE_NAMES):
            raise InvalidError(f"undeclared reference to '{body.message}'")
        for value in values:
            self._visit(value, scope)
        if self._mixed_literals:
            return DYN
        raise UnsupportedError(f"building a {body.message} is not supported")

    def _joined(self, items: Sequence[Any], optional: Collection[int], scope: Mapping[str, Type]) -> Type:
        types = [self._visit(item, scope) for item in items]
        for index in optional:
            if types[index].name == "optional":
                types[index] = types[index].parameters[0]
            elif types[index] != DYN:
                raise InvalidError(
                    f"an entry marked with ? must be optional, not {self._final(types[index])}"
                )
        self._literals.append(types)
        joined = types[0] if types else Type(f"A{next(self._fresh)}")
        for type_ in types[1:]:
            joined = more_general(joined, type_) if self._fits([joined], [type_]) else DYN
        return joined

    def _loop(self, expr: Any, scope: Mapping[str, Type]) -> Type:
        loop = expr.loop
        over = substitute(self._visit(loop.over, scope), self._bindings)
        accumulator = self._visit(loop.initial, scope)
        if over.name == "list":
            types = (INT, *over.parameters) if loop.second_variable else over.parameters
        elif over.name == "map":
            types = over.parameters
        elif self._fits([over], [DYN]) and (over == DYN or over.is_variable):
            types = (DYN, DYN)
        else:
            raise InvalidError(f"a value of type {over} is no list or map, so nothing can loop over it")
        outer = {**scope, loop.accumulator: accumulator}
        inner = outer | dict(zip(filter(None, (loop.variable, loop.second_variable)), types, strict=False))
        self._visit(loop.condition, inner)
        if not self._fits([step := self._visit(loop.step, inner)], [accumulator]):
            raise InvalidError(f"a loop gives {self._final(step)} where {self._final(accumulator)} is needed")
        result = substitute(self._visit(loop.result, outer), self._bindings)
        return self._record(expr, "loop", [], [over], result)

    def _fits(self, types: Sequence[Type], parameters: Sequence[Type]) -> bool:
        bindings = dict(self._bindings)
        if fits := all(unify(*pair, bindings) for pair in zip(types, parameters, strict=True)):
            self._bindings = bindings
        return fits

    def _record(self, expr: Any, function: str, operands: list[Any], types: list[Type], result: Type) -> Type:
        self._operations.append(Operation(expr, function, operands, types, result))
        return result

    def _final(self, type_: Type) -> Type:
        return substitute(type_, self._bindings, DYN)

    def _no_overload(self, function: str, types: list[Type]) -> InvalidError:
        names = ", ".join(str(self._final(each)) for each in types)
        return InvalidError(f"no matching overload for '{function.strip('_@')}' applied to ({names})")


def _hint(name: str, known: Collection[str]) -> str:
    nearest = get_close_matches(name, [each for each in known if each[0].isalpha()], n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""
