"""What the JSON and YAML parsers give, how they complain, and the limits that they keep."""

import math
import re
from collections.abc import Iterator, Sized
from typing import Any, NamedTuple

MAX_FILE_BYTES = 8 * 2**30
MAX_DEPTH = 200
MAX_ALIASED_CHARACTERS = 64 * 2**20
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"
MAX_VALUES = 1_800_000
MAX_COLLECTIONS = 600_000
# Decoding copies an object several times. An API server stores none larger than 1.5 MiB.
MAX_VALUES_IN_OBJECT = 200_000
MAX_OBJECTS = 75_000
MAX_ALIASED_TEXT = 8 * 2**20
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([,:])', re.DOTALL)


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


class TooLargeError(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(f"more than {what}, which is the limit; send less at once")


class MemoryBudget:
    """For all of one request. Parsed, a few bytes of text can take a hundred. Raises TooLargeError."""

    def __init__(self) -> None:
        self.values = self.collections = self._aliased = 0

    def spend(self, values: int, collections: int = 0) -> None:
        """Keys are values too, and lists and mappings count as both."""
        self.values += values
        self.collections += collections
        if self.values > MAX_VALUES:
            raise TooLargeError(f"{MAX_VALUES:,} keys and values")
        if self.collections > MAX_COLLECTIONS:
            raise TooLargeError(f"{MAX_COLLECTIONS:,} lists and mappings")

    def spend_on_json(self, text: str) -> None:
        """Before it is parsed. Each value follows a comma, a colon or an opening bracket, or stands alone."""
        for token in _JSON_TOKEN.finditer(text):
            if token.lastindex:
                self.spend(1, 1 if token[1] else 0)

    def spend_on_copy(self, value: Any, length: int) -> None:
        """What an alias stands for is written out later."""
        self._aliased += length
        if self._aliased > MAX_ALIASED_TEXT:
            raise TooLargeError(f"{MAX_ALIASED_TEXT >> 20} MiB of text in aliases")
        self.spend(1)
        for collection in _collections(value):
            self.spend(len(collection) * (2 if isinstance(collection, dict) else 1), 1)


def check_object(number: int, manifest: Any) -> None:
    if number > MAX_OBJECTS:
        raise TooLargeError(f"{MAX_OBJECTS:,} objects")
    if sum(map(len, _collections(manifest))) > MAX_VALUES_IN_OBJECT:
        raise TooLargeError(f"{MAX_VALUES_IN_OBJECT:,} values")


def _collections(value: Any) -> Iterator[Sized]:
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), dict | list):
            yield value
            pending += value.values() if isinstance(value, dict) else value
