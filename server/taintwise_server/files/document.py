"""What the JSON and YAML parsers give, the limits that they keep, and how they complain."""

from typing import Any, NamedTuple

MAX_FILE_BYTES = 8 * 2**30
MAX_DEPTH = 200
MAX_ALIASED_CHARACTERS = 64 * 2**20
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"


class Document(NamedTuple):
    content: Any  # only what JSON can hold
    line: int


class TextError(Exception):
    """A fault at one line of a text. Whoever knows the file's name adds it."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def check_depth(document: Document) -> None:
    level: list[Any] = [[document.content]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise TextError(document.line, TOO_DEEP)
