"""JSON values, one or several in a row."""

import json
import re
from collections import Counter
from typing import Any

import msgspec

from taintwise_server.files.document import TOO_DEEP, Document, TextError, finite_float, line_at

_VALUE_START = re.compile(r"[^\s\ufeff]")
_ESCAPED_COLON = re.compile(r"\\u003[aA]")


def parse_json(text: str) -> list[Document]:
    """Raises JSONDecodeError for text that is not JSON, and TextError for JSON that we refuse."""
    try:
        content = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return _parse_carefully(text)
    # msgspec keeps the last of two equal keys. If it dropped one, a colon has gone with it.
    if msgspec.json.encode(content).count(b":") != text.count(":") or _ESCAPED_COLON.search(text):
        return _parse_carefully(text)
    return [Document(content, line_at(text, len(text) - len(text.lstrip())))]


class _RepeatedKeyError(Exception):
    pass


def _parse_carefully(text: str) -> list[Document]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_mapping, parse_int=_integer, parse_float=finite_float, parse_constant=str
    )
    documents, line, start, end = [], 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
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
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        values = " and ".join([json.dumps(value)[:80] for name, value in pairs if name == key][:2])
        raise _RepeatedKeyError(f"the key {json.dumps(key)} is there twice, with {values}; keep one")
    return mapping


def _integer(written: str) -> int | str:
    """Python refuses to read a very long one."""
    return int(written) if len(written) <= 40 else written
