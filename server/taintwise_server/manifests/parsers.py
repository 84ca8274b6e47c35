"""JSON values and YAML documents as plain data. YAML is built from libyaml's events.

PyYAML's own loaders would accept a key twice, make dates of timestamps, expand aliases without bound
and overflow the C stack on deep nesting.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import msgspec
import yaml

from taintwise_server.manifests.limits import (
    MAX_ALIASED_CHARACTERS,
    MAX_DEPTH,
    TOO_DEEP,
    Document,
    MemoryBudget,
    TextError,
    finite_float,
    line_at,
)

LONG_TEXT = 2**22
_ITEMS_IN_A_PART = 500
_VALUE_START = re.compile(r"[^\s\ufeff]")
_ESCAPED_COLON = re.compile(r"\\u003[aA]")
_WORDS = {
    spelling: value
    for value, words in ((None, ",~,null"), (True, "true,yes,on"), (False, "false,no,off"))
    for word in words.split(",")
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[+-]?(?:(0[0-7]{1,40})|0|[1-9](?:_?[0-9]){0,39}|0x[0-9a-fA-F]{1,32}|0o[0-7]{1,40})")
_FRACTION = re.compile(r"[+-]?(?:[0-9]{1,40}\.[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_TEXT_TAGS = {"!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "binary", "timestamp"))}
_OTHER_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")}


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


def parse_yaml(text: str, budget: MemoryBudget | None = None) -> Iterator[Document]:
    """Raises TextError, or TooLargeError."""
    try:
        yield from _Builder(text, budget).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and can meet its own limit first
            raise TextError(line, TOO_DEEP) from None
        context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise TextError(line, f"not valid YAML: {error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise TextError(line, f"not YAML or JSON text: it holds the character {error.character:#x}") from None


class _Builder:
    def __init__(self, text: str, budget: MemoryBudget | None) -> None:
        self._budget = budget
        self._next_event: Any = yaml.CSafeLoader(text).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}  # a value, and its length with aliases written out
        self._aliased = 0
        self._last_end: Any = None  # the event that closed the latest list or mapping

    def documents(self) -> Iterator[Document]:
        while event := self._next_event():
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                first = self._next_event()
                yield Document(self._value(first, 1), first.start_mark.line + 1)

    def _value(self, event: Any, depth: int) -> Any:
        kind, aliased_before = type(event), self._aliased
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if self._budget:
            self._budget.spend(1, kind is not yaml.ScalarEvent)
        if event.tag and event.tag not in _TEXT_TAGS and event.tag not in _OTHER_TAGS:
            raise _fault(event, f"the tag {event.tag} means nothing here; remove it or quote the value")
        if kind is yaml.ScalarEvent:
            is_text = event.tag in _TEXT_TAGS if event.tag else event.style
            value = event.value if is_text else _scalar(event.value)
        elif depth > MAX_DEPTH:
            raise _fault(event, TOO_DEEP)
        else:
            value = self._mapping(depth) if kind is yaml.MappingStartEvent else self._list(depth)
        if event.anchor:
            last = event if kind is yaml.ScalarEvent else self._last_end
            length = last.end_mark.index - event.start_mark.index
            self._anchors[event.anchor] = (value, length + self._aliased - aliased_before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _fault(event, f"the alias *{event.anchor} has no complete anchor before it")
        value, length = self._anchors[event.anchor]
        self._aliased += length
        if self._aliased > MAX_ALIASED_CHARACTERS:
            limit = f"{MAX_ALIASED_CHARACTERS // 2**20} MiB"
            raise _fault(event, f"aliases stand for more than {limit} of text, which is the limit")
        if self._budget:
            self._budget.spend_on_copy(value, length)
        return value

    def _list(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth + 1))
        self._last_end = event
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            is_simple = type(event) is yaml.ScalarEvent and not event.anchor
            key = event.value if is_simple else self._value(event, depth + 1)
            if is_simple and self._budget:
                self._budget.spend(1)
            if type(key) is not str:
                raise _fault(event, "a key is not text; if this is a template, render it first")
            if key in entries:
                fix = (
                    "put --- between objects" if depth == 1 and key in ("apiVersion", "kind") else "keep one"
                )
                raise _fault(event, f"the key {json.dumps(key)} is there twice; {fix}")
            value = self._value(self._next_event(), depth + 1)
            if key == "<<" and is_simple and not event.style:
                merged |= _merged(value, event)
            else:
                entries[key] = value
        self._last_end = event
        return merged | entries if merged else entries


def _merged(value: Any, event: Any) -> dict[str, Any]:
    mappings = value if isinstance(value, list) else [value]
    if not all(isinstance(mapping, dict) for mapping in mappings):
        raise _fault(event, "<< takes a mapping or a list of mappings")
    return {key: entry for mapping in reversed(mappings) for key, entry in mapping.items()}


def _scalar(text: str) -> Any:
    """Long ones are not remembered, or a server would keep the text of old requests."""
    return _plain_scalar(text) if len(text) <= 256 else _plain_scalar.__wrapped__(text)


@lru_cache(maxsize=65536)
def _plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if integer := _INTEGER.fullmatch(text):
        return int(text, 8 if integer[1] else 0)
    return finite_float(text) if _FRACTION.fullmatch(text) else text


def _fault(event: Any, problem: str) -> TextError:
    return TextError(event.start_mark.line + 1, problem)
