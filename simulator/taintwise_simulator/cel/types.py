"""CEL's static types, and when one can stand for another."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, TypeAlias


class Type(NamedTuple):
    """A name that starts with a capital letter is a type variable."""

    name: str
    parameters: tuple["Type", ...] = ()
    has_default: bool = False  # of a map of domains, which gives an empty map for a key that it lacks

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})" if self.parameters else self.name

    @property
    def is_variable(self) -> bool:
        return self.name[0].isupper()

    def walk(self) -> Iterator["Type"]:
        yield self
        for parameter in self.parameters:
            yield from parameter.walk()

    def renamed(self, suffix: int) -> "Type":
        """With variables of its own."""
        if self.is_variable:
            return Type(f"{self.name}{suffix}")
        return self._replace(parameters=tuple(each.renamed(suffix) for each in self.parameters))


Bindings: TypeAlias = dict[str, Type]
DYN, BOOL, INT, STRING, NULL = map(Type, ("dyn", "bool", "int", "string", "null_type"))
_NEVER_NULL = frozenset(("bool", "int", "uint", "double", "string", "bytes", "list", "map", "type"))


@cache
def parse_type(text: str) -> Type:
    """Such as `map<string,list<A>>`."""
    levels: list[list[Type]] = [[]]
    for token in re.findall(r"\w+|[<>]", text):
        if token == "<":
            levels.append([])
        elif token == ">":
            parameters = tuple(levels.pop())
            levels[-1][-1] = Type(levels[-1][-1].name, parameters)
        else:
            levels[-1].append(Type(token))
    return levels[0][0]


def substitute(type_: Type, bindings: Bindings, unbound: Type | None = None) -> Type:
    if type_.is_variable:
        known = bindings.get(type_.name)
        return substitute(known, bindings, unbound) if known else unbound or type_
    return type_._replace(parameters=tuple(substitute(each, bindings, unbound) for each in type_.parameters))


def unify(left: Type, right: Type, bindings: Bindings) -> bool:
    """Whether a value can have both types. Adds to `bindings`, even if it cannot."""
    if left == right:
        return True
    for variable, other in ((right, left), (left, right)):
        if variable.is_variable and _bind(variable, other, bindings):
            return True
        if variable.is_variable and variable.name in bindings:
            return False
    if DYN in (left, right):
        return True
    if NULL in (left, right):
        return _NEVER_NULL.isdisjoint((left.name, right.name))
    if left.name != right.name:
        return False
    pairs = zip(left.parameters, right.parameters, strict=True)
    return left.name == "type" or all(unify(*pair, bindings) for pair in pairs)


def _bind(variable: Type, type_: Type, bindings: Bindings) -> bool:
    known = bindings.get(variable.name)
    if known and not unify(type_, known, bindings):
        return False
    type_ = more_general(type_, known) if known else type_
    if variable not in substitute(type_, bindings).walk():
        bindings[variable.name] = type_
        return True
    return known is not None


def more_general(left: Type, right: Type) -> Type:
    return left if _covers(left, right) else right


def _covers(general: Type, special: Type) -> bool:
    if general == DYN or general.is_variable:
        return True
    return general.name == special.name and (
        general.name == "type" or all(map(_covers, general.parameters, special.parameters))
    )
