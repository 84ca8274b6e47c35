"""The CEL functions that are written in Python, by signature (see declarations.py)."""

import operator
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial, reduce
from itertools import count
from typing import Any

from cel_expr_python import cel

from taintwise_simulator.cel import formats, network, scalars

_PRIVATE_CHARACTERS = 0xF0000


@cache
def _replacer() -> Any:
    environment = cel.NewEnv(
        config=cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}]"),
        variables=dict.fromkeys(("text", "pattern", "replacement"), cel.Type.STRING),
    )
    return environment.compile("regex.replace(text, pattern, replacement)")


def find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    """Python's own patterns have another syntax and can take exponential time, so the library's RE2 is used.

    It has no search for whole matches, but it can put a separator around each.
    """
    taken = set(text)
    separator = next(each for each in map(chr, count(_PRIVATE_CHARACTERS)) if each not in taken)
    replacement = f"{separator}\\0{separator}"
    result = _replacer().eval(data={"text": text, "pattern": pattern, "replacement": replacement})
    if result.type() == cel.Type.ERROR:
        raise ValueError(f"{pattern!r} is not a valid regular expression")
    found: list[str] = result.value().split(separator)[1::2]
    return found if most < 0 else found[:most]


def _sum(items: list[Any]) -> object:
    if len(set(map(type, items))) > 1 or (items and isinstance(items[0], bool | str | bytes | list)):
        raise ValueError("sum takes numbers or durations, all of one type")
    total = reduce(operator.add, items) if items else 0
    # The library takes no duration back from Python.
    return f"{total // timedelta(microseconds=1)}us" if isinstance(total, timedelta) else total


def _merge(maps: list[dict[object, object]]) -> dict[object, object]:
    merged = {key: value for each in maps for key, value in each.items()}
    if len(merged) < sum(map(len, maps)):
        raise ValueError("a key is added to a map twice")
    return merged


def _fail(message: str) -> bool:
    raise ValueError(message)


FUNCTIONS: dict[str, Callable[..., object]] = {
    **scalars.FUNCTIONS,
    **network.FUNCTIONS,
    **{f"format.{name} -> format": partial(formats.named, name) for name in formats.FORMATS},
    ".find string string -> string": lambda text, pattern: "".join(find_all(text, pattern, 1)),
    ".findAll string string -> list<string>": find_all,
    ".findAll string string int -> list<string>": find_all,
}
# Only the replacements of rewriting.py can call these.
INTERNAL_FUNCTIONS: dict[str, Callable[..., object]] = {
    "_sum list -> dyn": _sum,
    "_merge list -> dyn": _merge,
    "_fail string -> bool": _fail,
    "_text ip -> string": lambda value: scalars.text_of(value, "ip", "cidr"),
    "_is_format string -> bool": formats.FORMATS.__contains__,
    "_format string -> format": formats.named,
    "_problems format string -> list<string>": formats.problems,
}
