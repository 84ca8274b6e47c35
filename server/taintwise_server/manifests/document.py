"""What the JSON and YAML parsers give, the limits that they keep, and how they complain."""

import math
from typing import Any, NamedTuple

MAX_FILE_BYTES = 8 * 2**30
MAX_DEPTH = 200
MAX_ALIASED_CHARACTERS = 64 * 2**20
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"


class Document(NamedTuple):
    content: Any  # only what JSON can hold
    line: int
    items_before: int = 0  # of a long list, which comes in several parts


class TextError(Exception):
    """A fault at one line of a text. Whoever knows the file's name adds it."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.problem = problem


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def finite_float(written: str) -> float | str:
    """A number too large to hold stays text, so that the field which gets it can refuse it by name."""
    return float(written) if math.isfinite(float(written)) else written


def is_too_deep(content: Any) -> bool:
    level: list[Any] = [[content]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
