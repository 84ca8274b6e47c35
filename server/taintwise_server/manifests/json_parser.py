"""JSON values, one or several in a row."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

import msgspec

from taintwise_server.manifests.document import TOO_DEEP, Document, TextError, finite_float, line_at
from taintwise_server.manifests.memory_budget import MemoryBudget

LONG_TEXT = 2**22
_ITEMS_IN_A_PART = 500
_VALUE_START = re.compile(r"[^\s\ufeff]")
_ESCAPED_COLON = re.compile(r"\\u003[aA]")


def parse_json(text: str, budget: MemoryBudget | None = None) -> Iterable[Document]:
    """Raises JSONDecodeError for text that is not JSON, and TextError for JSON that we refuse."""
    line = line_at(text, first.start()) if (first := _VALUE_START.search(text)) else 1
    if budget:  # All of it is kept, so parts would save nothing.
        budget.spend_on_json(text)
        return _parse_whole(text, line, budget)
    if len(text) > LONG_TEXT and (long_list := _split_list(text)):
        return _in_parts(*long_list, line)
    return _parse_whole(text, line)


def _parse_whole(text: str, line: int, budget: MemoryBudget | None = None) -> list[Document]:
    try:
        content = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return _parse_carefully(text, budget)
    # msgspec keeps the last of two equal keys. If it dropped one, a colon has gone with it.
    if msgspec.json.encode(content).count(b":") != text.count(":") or _ESCAPED_COLON.search(text):
        del content
        return _parse_carefully(text, budget)
    return [Document(content, line)]


def _split_list(text: str) -> tuple[dict[str, msgspec.Raw], list[msgspec.Raw]] | None:
    """A sound List's other fields and its items, all still encoded."""
    try:
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        items = msgspec.json.decode(fields.pop("items"), type=list[msgspec.Raw])
        is_list = msgspec.json.decode(fields.get("kind", b'"List"'), type=str).endswith("List")
    except (msgspec.DecodeError, RecursionError, KeyError):
        return None
    colons = sum(bytes(value).count(b":") for value in (*fields.values(), *items)) + len(fields) + 1
    return (fields, items) if is_list and colons == text.count(":") else None


def _in_parts(fields: dict[str, msgspec.Raw], items: list[msgspec.Raw], line: int) -> Iterator[Document]:
    """As plain data, all the pods of a large cluster would take many gigabytes."""
    for start in range(0, len(items), _ITEMS_IN_A_PART):
        part = msgspec.json.encode({**fields, "items": items[start : start + _ITEMS_IN_A_PART]})
        try:
            [document] = _parse_whole(part.decode(), line)
        except TextError as error:
            raise TextError(line, error.problem) from None
        yield Document(document.content, line, start)


class _RepeatedKeyError(Exception):
    pass


def _parse_carefully(text: str, budget: MemoryBudget | None) -> list[Document]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_mapping, parse_int=_integer, parse_float=finite_float, parse_constant=str
    )
    documents, line, start, end = [], 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        if budget:
            budget.spend(1)
        try:
            content, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise TextError(line, TOO_DEEP) from None
        except _RepeatedKeyError as error:
            raise TextError(line, f"in the document that starts here, {error}") from None
        documents.append(Document(content, line))
    return documents


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        # The keys keep their order up to the first that is repeated.
        key = next(name for (name, _), kept in zip_longest(pairs, mapping) if name != kept)
        values = " and ".join([json.dumps(value)[:80] for name, value in pairs if name == key][:2])
        raise _RepeatedKeyError(f"the key {json.dumps(key)} is there twice, with {values}; keep one")
    return mapping


def _integer(written: str) -> int | str:
    """Python refuses to read a very long one."""
    return int(written) if len(written) <= 40 else written
