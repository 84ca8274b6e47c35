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
from taintwise_simulator.cel.syntax import INDEX, LIST, MAP, MAP_INSERT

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
    compiling = _COSTLIEST_PATTERN if known is None else max(map(pattern_cost, known), default=0)
    return compiling + text.weight * (1 + compiling // (16 * _INSTRUCTION_COST)), SCALAR


def _find_all(text: Bound, pattern: Bound, *_: Bound) -> Estimate:
    """Each search may read on to the end of the text."""
    cost, pieces = _split(text)
    compiling = _matches(NOTHING, pattern)[0]
    return cost + compiling + (_matches(text, pattern)[0] - compiling) * pieces.length, pieces


def _index_of(within: Bound, part: Bound = NOTHING, *_: Bound) -> Estimate:
    cost, result = _search(within, part)
    # On a list it becomes a loop, which copies its results at each step.
    return cost + (within.length**2 * ELEMENT_COST // 2 if within.is_list else 0), result


def _insert(_: Bound, *entry: Bound) -> Estimate:
    """What one step of a loop adds to its map."""
    return _map(*entry) if len(entry) == 2 else (entry[0].weight, entry[0].changed())


def _unwrap(items: Bound) -> Estimate:
    return items.length * ELEMENT_COST, list_of(items.length, _content(items.item or NOTHING)[1])


def _parsed(text: Bound, *_: Bound) -> Estimate:
    return text.length * PARSED_TEXT_FACTOR, Bound((text.length + 16) * PARSED_TEXT_FACTOR)


def _part_of_parsed(value: Bound) -> Bound:
    """Escaping can make it three times as long as the text that was parsed."""
    return Bound(3 * value.length // PARSED_TEXT_FACTOR + 1)


def _query(url: Bound) -> Estimate:
    text = _part_of_parsed(url)
    return url.length, Bound(text.length, key=text, item=list_of(text.length, text))


def pattern_cost(pattern: str) -> int:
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
    "int uint double bool duration timestamp sum quantity isQuantity isSemver": _scalar,
    "sign add sub isInteger asInteger asApproximateFloat major minor patch": _scalar,
    "compareTo isGreaterThan isLessThan": _scalar,
    "semver ip cidr url isIP isCIDR isURL ip.isCanonical": _parsed,
    "containsIP containsCIDR": lambda cidr, other: (cidr.weight + _parsed(other)[0], SCALAR),
    "getScheme getHost getHostname getPort getEscapedPath": lambda url: (url.weight, _part_of_parsed(url)),
    "getQuery": _query,
    "format.named": lambda name: (name.weight, _optional(_parsed(name)[1])),
    "validate": lambda _, text: (_parsed(text)[0], _optional(list_of(1, Bound(64)))),
    "unwrapOpt optional.unwrap": _unwrap,
    MAP_INSERT: _insert,
    "bytes charAt lowerAscii upperAscii substring trim reverse slice": _no_larger,
    "min max": lambda items: (_sort(items)[0], items.item or NOTHING),
    "isSorted": lambda items: (_sort(items)[0], SCALAR),
    "includes": lambda within, value: (_member(value, within)[0] + within.weight, SCALAR),
    "@in": _member,
    "sets.contains sets.intersects sets.equivalent": _pairwise,
    "distinct": lambda items: (_pairwise(items, items)[0], items.changed()),
    "sort @sortByAssociatedKeys": _sort,
    "contains": _search,
    "indexOf lastIndexOf": _index_of,
    "replace": _replace,
    "split": _split,
    "join": _join,
    "format": _format,
    "flatten": _flatten,
    "lists.range": _range,
    "matches": _matches,
    "find": lambda text, pattern: (_find_all(text, pattern)[0], Bound(text.length)),
    "findAll": _find_all,
}
RULES: dict[str, Rule] = {name: rule for names, rule in _RULES.items() for name in names.split()}
