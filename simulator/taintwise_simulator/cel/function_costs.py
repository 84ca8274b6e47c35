"""What each CEL function can cost, and how large its result can be, given bounds on its arguments.

A function needs a rule here if it takes more than one pass over its arguments, or if its result can be more
than three times as long as they are, or an optional. For any other, a rule only tightens the estimate.
"""

import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from taintwise_simulator.cel.bounds import (
    ANY_NUMBER,
    BYTES_PER_UNIT,
    ELEMENT_COST,
    MOST_SAMPLES,
    NOTHING,
    PARSED_TEXT_FACTOR,
    SCALAR,
    Bound,
    Measured,
    either,
    list_of,
)
from taintwise_simulator.cel.syntax import INDEX, LIST, MAP

Estimate: TypeAlias = tuple[int, Bound]
Rule: TypeAlias = Callable[..., Estimate]

_LONGEST_RANGE = 1_000_000  # the library refuses more
_LONGEST_NUMBER = 1400  # as `format` can write one, with the most digits that the library allows
_REPEAT = re.compile(r"(\)?)\{(?:\d{1,4},)?(\d{1,4}),?\}")
_MOST_REPEATS = 1000  # RE2 refuses more, also as a product of nested ones
_COSTLIEST_PATTERN = 12_000_000  # RE2 gives up on a larger program
_INSTRUCTION_COST = 10
_UNICODE_CLASS_COST = 50_000


def _one_pass(*arguments: Bound) -> int:
    return sum(argument.weight for argument in arguments)


def any_function(*arguments: Bound) -> Estimate:
    result = either(*arguments).changed(
        length=3 * sum(argument.length for argument in arguments) + 32, magnitude=ANY_NUMBER
    )
    return _one_pass(*arguments, result), result


def _scalar(*arguments: Bound) -> Estimate:
    return _one_pass(*arguments), SCALAR


def _no_larger(receiver: Bound, *others: Bound) -> Estimate:
    return _one_pass(receiver, *others), receiver.changed()


def _optional(value: Bound = NOTHING) -> Bound:
    return value.changed(optionals=value.optionals + 1)


def _content(optional: Bound, otherwise: Bound = NOTHING) -> Estimate:
    return 1, either(optional.changed(optionals=max(optional.optionals - 1, 0)), otherwise)


def _index(container: Bound, index: Bound) -> Estimate:
    return index.weight, _optional(container.at(index)) if container.optionals else container.at(index)


def _map(*parts: Bound) -> Estimate:
    keys, values = parts[::2], parts[1::2]
    result = Bound(len(keys), item=either(*values), key=either(*keys))
    return 4 * ELEMENT_COST * len(parts) + _one_pass(*keys), result


def _add(left: Bound, right: Bound) -> Estimate:
    length = left.length + right.length
    lefts, rights = _texts(left) or (), _texts(right) or ()
    if length <= 1024 and 0 < len(lefts) * len(rights) <= 64:  # such as the parts of a pattern
        return length, Measured([start + end for start in lefts for end in rights])
    result = either(left, right).changed(length=length, magnitude=left.magnitude + right.magnitude)
    return length * ELEMENT_COST if result.is_list else length // BYTES_PER_UNIT, result


def _texts(bound: Bound) -> list[str] | None:
    """The strings that it can be, if they are few and known."""
    samples = bound.samples
    if samples is None or len(samples) > MOST_SAMPLES:
        return None
    return list(samples) if all(isinstance(s, str) for s in samples) else None


def _member(value: Bound, container: Bound) -> Estimate:
    compared = min(value.weight, (container.item or NOTHING).weight)
    return value.weight + (container.length * compared if container.is_list else 0), SCALAR


def _pairwise(left: Bound, right: Bound) -> Estimate:
    compared = min((left.item or NOTHING).weight, (right.item or NOTHING).weight)
    return 2 * left.length * right.length * compared, SCALAR


def _sort(items: Bound, keys: Bound | None = None) -> Estimate:
    return _one_pass(keys or items) * items.length.bit_length() + items.length * ELEMENT_COST, items.changed()


def _search(text: Bound, part: Bound = NOTHING, *_: Bound) -> Estimate:
    return max(text.weight, text.length) * part.weight, Bound(magnitude=text.length + 1)


def _replace(text: Bound, old: Bound = NOTHING, new: Bound = NOTHING, *_: Bound) -> Estimate:
    shortest = min(map(len, _texts(old) or [""]))
    matches = text.length // shortest if shortest else text.length + 1
    result = Bound(text.length + matches * max(new.length - shortest, 0))
    # The result is built in a buffer that doubles as it grows.
    return _search(text, old)[0] + 3 * result.weight, result


def _split(text: Bound, separator: Bound = NOTHING, *_: Bound) -> Estimate:
    pieces = text.length + 1
    return _search(text, separator)[0] + 2 * ELEMENT_COST * pieces, list_of(pieces, Bound(text.length))


def _join(items: Bound, separator: Bound = NOTHING) -> Estimate:
    result = Bound(items.length * ((items.item or NOTHING).length + separator.length))
    return items.length + 3 * result.weight, result


def _format(text: Bound, values: Bound) -> Estimate:
    # Each unit of weight is a few escaped bytes, or at worst a double with 300 digits.
    result = Bound(text.length + values.length * _LONGEST_NUMBER + values.weight * 64)
    return 3 * result.weight, result


def _flatten(items: Bound, *_: Bound) -> Estimate:
    length, levels, level = 1, [], items
    while level.is_list and level.item:
        length *= max(level.length, 1)
        level = level.item
        levels.append(level)
    return items.weight, list_of(length, either(*levels))


def _range(count: Bound) -> Estimate:
    length = min(count.magnitude, _LONGEST_RANGE)
    return length * ELEMENT_COST, list_of(length, Bound(magnitude=length))


def _matches(text: Bound, pattern: Bound) -> Estimate:
    """The library compiles the pattern at every call."""
    known = _texts(pattern)
    compiling = _COSTLIEST_PATTERN if known is None else max(map(_pattern_cost, known), default=0)
    return compiling + text.weight * (1 + compiling // (16 * _INSTRUCTION_COST)), SCALAR


def _pattern_cost(pattern: str) -> int:
    repeats = [(bool(group), max(int(count), 1)) for group, count in _REPEAT.findall(pattern)]
    of_atoms = [count for is_group, count in repeats if not is_group]
    once = _INSTRUCTION_COST * (24 + len(pattern) + 12 * sum(of_atoms))
    once += _UNICODE_CLASS_COST * pattern.lower().count("\\p") * max(of_atoms, default=1)
    of_groups = min(math.prod(count for is_group, count in repeats if is_group), _MOST_REPEATS)
    return min(once * of_groups, _COSTLIEST_PATTERN)


# The functions that share a rule share a key.
_RULES: dict[str, Any] = {
    LIST: lambda *items: (ELEMENT_COST * (len(items) + 2), list_of(len(items), either(*items))),
    MAP: _map,
    INDEX: _index,
    "_[?_] _?._": lambda container, index: (index.weight, _optional(container.at(index))),
    "first last": lambda items: (1, _optional(items.item or NOTHING)),
    "optional.of optional.ofNonZeroValue optional.none": lambda *value: (1, _optional(*value)),
    "dyn or": lambda *values: (1, either(*values)),
    "value orValue": _content,
    "_?_:_": lambda _, *branches: (1, either(*branches)),
    "_&&_ _||_ !_ @not_strictly_false hasValue type": lambda *_: (0, SCALAR),
    "_==_ _!=_ _<_ _<=_ _>_ _>=_ startsWith endsWith": lambda a, b: (min(a.weight, b.weight), SCALAR),
    "_+_": _add,
    "_-_": lambda a, b: (0, Bound(magnitude=a.magnitude + b.magnitude)),
    "_*_": lambda a, b: (0, Bound(magnitude=a.magnitude * b.magnitude)),
    "_/_ _%_ -_": lambda a, *_: (0, Bound(magnitude=a.magnitude)),
    "size": lambda value: (value.length // BYTES_PER_UNIT, Bound(magnitude=value.length)),
    "string": lambda value: (value.weight + 8, Bound(max(value.length, 32))),
    "int uint double bool duration timestamp sum isSorted quantity isQuantity isSemver": _scalar,
    "sign add sub isInteger asInteger asApproximateFloat major minor patch": _scalar,
    "compareTo isGreaterThan isLessThan": _scalar,
    "semver": lambda text, *_: (text.length, Bound((text.length + 16) * PARSED_TEXT_FACTOR)),
    "bytes charAt lowerAscii upperAscii substring trim reverse slice": _no_larger,
    "min max": lambda items: (items.weight, items.item or NOTHING),
    "@in": _member,
    "sets.contains sets.intersects sets.equivalent": _pairwise,
    "distinct": lambda items: (_pairwise(items, items)[0], items.changed()),
    "sort @sortByAssociatedKeys": _sort,
    "contains indexOf lastIndexOf": _search,
    "replace": _replace,
    "split": _split,
    "join": _join,
    "format": _format,
    "flatten": _flatten,
    "lists.range": _range,
    "matches": _matches,
}
RULES: dict[str, Rule] = {name: rule for names, rule in _RULES.items() for name in names.split()}
