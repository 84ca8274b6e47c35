"""YAML documents as plain JSON data, built from libyaml's events.

PyYAML's own loaders would accept a key twice, make dates of timestamps, expand aliases without bound
and overflow the C stack on deep nesting.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml

from taintwise_server.manifests.document import (
    MAX_ALIASED_CHARACTERS,
    MAX_DEPTH,
    TOO_DEEP,
    Document,
    TextError,
    finite_float,
)
from taintwise_server.manifests.memory_budget import MemoryBudget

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
