"""The syntax tree of a parsed expression, which the CEL library gives only as a serialized ParsedExpr."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from google.protobuf import any_pb2, empty_pb2
from google.protobuf.unknown_fields import UnknownFieldSet

from taintwise_simulator.cel.bounds import Measured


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


def read_tree(serialized: bytes, functions: frozenset[str]) -> Expr:
    """`functions` names those with a namespace, such as `sets.contains`, which parse as member calls."""
    return _expr(_Message(any_pb2.Any.FromString(serialized).value).child(2), functions)


def walk(expr: Expr) -> Iterator[Expr]:
    pending = [expr]
    while pending:
        yield (expr := pending.pop())
        if isinstance(expr, Call):
            pending += expr.arguments
        elif isinstance(expr, Comprehension):
            pending += expr[2:]


class _Message:
    """A message's fields by number, as in cel/expr/syntax.proto."""

    def __init__(self, data: bytes) -> None:
        self.fields: dict[int, list[Any]] = {}
        for field in UnknownFieldSet(empty_pb2.Empty.FromString(data)):  # type: ignore[attr-defined]
            self.fields.setdefault(field.field_number, []).append(field.data)

    def children(self, number: int) -> list["_Message"]:
        return [_Message(data) for data in self.fields.get(number, ())]

    def child(self, number: int) -> "_Message":
        return _Message(self.fields[number][0])

    def text(self, number: int) -> str:
        return str(self.fields.get(number, [b""])[0], "utf-8")


def _expr(message: _Message, functions: frozenset[str]) -> Expr:
    def parts(parent: _Message, *numbers: int) -> tuple[Expr, ...]:
        return tuple([_expr(part, functions) for number in numbers for part in parent.children(number)])

    kind = max(message.fields)  # beside the id, which is 2
    body = message.child(kind)
    match kind:
        case 3:
            return _constant(_value(body))
        case 4:
            return Name(body.text(1))
        case 5:
            return Call(INDEX, (*parts(body, 1), _constant(body.text(2))))
        case 6:
            receiver, function = parts(body, 1), body.text(2).lstrip(".")
            namespace = receiver[0].name.lstrip(".") if receiver and isinstance(receiver[0], Name) else ""
            if f"{namespace}.{function}" in functions:
                receiver, function = (), f"{namespace}.{function}"
            return Call(function, receiver + parts(body, 3))
        case 7:
            items = parts(body, 1)
            values = [item.bound.samples[0] for item in items if isinstance(item, Constant)]
            return _constant(values) if values and len(values) == len(items) else Call(LIST, items)
        case 8:
            pairs = [(parts(entry, 3) or (_constant(None),)) + parts(entry, 4) for entry in body.children(2)]
            # A message such as google.protobuf.StringValue{value: x} stands for what it wraps.
            return Call(body.text(1) or MAP, tuple(part for pair in pairs for part in pair))
    variables = tuple(filter(None, (body.text(1), body.text(8))))
    return Comprehension(variables, body.text(3), *parts(body, 2, 4, 5, 6, 7))


def _constant(value: object) -> Constant:
    return Constant(Measured([value]))


def _value(body: _Message) -> object:
    """None for the kinds of constant whose value says nothing about cost."""
    [(kind, [value])] = body.fields.items()
    if kind in (3, 4):
        return min(value, 2**64 - value) if kind == 3 else value  # the magnitude
    return value.decode() if kind == 6 else value if kind == 7 else None
