"""A syntax tree reduced to what decides its cost."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeAlias

from taintwise_simulator.cel.bounds import Measured
from taintwise_simulator.cel.messages import dotted_name, kind_of, operands_of


class Constant(NamedTuple):
    """A literal, or a list of them."""

    bound: Measured


class Name(NamedTuple):
    name: str


class Call(NamedTuple):
    """The receiver is the first argument. Field selection and literals of lists and maps are calls too."""

    function: str
    arguments: tuple["Expr", ...]


class Comprehension(NamedTuple):
    """What every macro expands to, `cel.bind` included."""

    variables: tuple[str, ...]
    accumulator: str
    over: "Expr"
    initial: "Expr"
    condition: "Expr"
    step: "Expr"
    result: "Expr"


Expr: TypeAlias = Constant | Name | Call | Comprehension
INDEX, LIST, MAP = "_[_]", "[]", "{}"
MAP_INSERT = "cel.@mapInsert"  # the step of transformMap and transformMapEntry


def walk(expr: Expr) -> Iterator[Expr]:
    pending = [expr]
    while pending:
        yield (expr := pending.pop())
        if isinstance(expr, Call):
            pending += expr.arguments
        elif isinstance(expr, Comprehension):
            pending += expr[2:]


def resolve(call: Any, functions: Collection[str]) -> tuple[str, list[Any], bool]:
    """The function, its operands, and whether the first is a receiver.

    A function with a namespace, such as `sets.contains`, parses as a member call.
    """
    is_member = call.HasField("receiver")
    if is_member and (name := f"{dotted_name(call.receiver)}.{call.function}".lstrip(".")) in functions:
        return name, list(call.arguments), False
    return call.function.lstrip("."), operands_of(call), is_member


def read_tree(expr: Any, functions: Collection[str]) -> Expr:
    def read(*parts: Any) -> tuple[Expr, ...]:
        return tuple([read_tree(part, functions) for part in parts])

    kind, body = kind_of(expr)
    match kind:
        case "constant":
            return _constant(kind_of(body)[1])
        case "name":
            return Name(body.text)
        case "select":
            return Call(INDEX, (*read(body.operand), _constant(body.field)))
        case "call":
            function, operands, _ = resolve(body, functions)
            return Call(function, read(*operands))
        case "list":
            items = read(*body.items)
            values = [item.bound.samples[0] for item in items if isinstance(item, Constant)]
            return _constant(values) if values and len(values) == len(items) else Call(LIST, items)
        case "struct":
            pairs = [
                (*(read(entry.key) if entry.HasField("key") else [_constant(None)]), *read(entry.value))
                for entry in body.entries
            ]
            # A message such as google.protobuf.StringValue{value: x} stands for what it wraps.
            return Call(body.message or MAP, tuple(part for pair in pairs for part in pair))
    variables = tuple(filter(None, (body.variable, body.second_variable)))
    parts = read(body.over, body.initial, body.condition, body.step, body.result)
    return Comprehension(variables, body.accumulator, *parts)


def _constant(value: object) -> Constant:
    return Constant(Measured([value]))
