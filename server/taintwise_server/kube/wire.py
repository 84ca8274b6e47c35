"""The pages of a list and the events of a watch, decoded no further than each object's identity."""

import re
import sys
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

import msgspec
from aiohttp import StreamReader

from taintwise_simulator.objects.meta import Model, object_key

T = TypeVar("T")


class Identity(Model, frozen=True):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)


class Item(Model, frozen=True):
    metadata: Identity


class PageMeta(Model, frozen=True):
    resource_version: str
    continue_token: str = msgspec.field(default="", name="continue")


class Page(Model, frozen=True):
    metadata: PageMeta
    items: list[msgspec.Raw] | None


class Event(Model, frozen=True):
    type: str
    object: msgspec.Raw


class Status(Model, frozen=True):
    code: int = 500
    message: str = ""


class Reader(Generic[T]):
    """Opaque driver parameters are stored as their author wrote them, and one must not spoil a whole page."""

    def __init__(self, type_: type[T]) -> None:
        self._decoder = msgspec.json.Decoder(type_)

    def read(self, body: bytes | bytearray | msgspec.Raw) -> T:
        try:
            return self._decoder.decode(body)
        except (RecursionError, msgspec.DecodeError, UnicodeError):
            return self._decoder.decode(_sanitized(bytes(body)))


PAGE, EVENT, ITEM, STATUS = Reader(Page), Reader(Event), Reader(Item), Reader(Status)

_DEEPEST = 100
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])')
_ESCAPE = re.compile(rb"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)")


def _sanitized(body: bytes) -> bytes:
    """Without what Go accepts and msgspec does not: half a surrogate pair, bad UTF-8, very deep nesting."""
    body = body.decode(errors="replace").encode()
    body = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], body)
    kept, depth, start, position = [], 0, 0, 0
    while bracket := _UP_TO_BRACKET.match(body, position):
        opens, position = bracket[1] in b"[{", bracket.end()
        depth += 1 if opens else -1
        if opens and depth == _DEEPEST + 1:
            kept += [body[start : position - 1], b"null"]
        elif not opens and depth == _DEEPEST:
            start = position
    return b"".join([*kept, body[start:]])


async def lines(stream: StreamReader) -> AsyncIterator[bytes]:
    """Of any length. A last line that was cut short is dropped."""
    while (line := await stream.readline(max_line_length=sys.maxsize)).endswith(b"\n"):
        yield line[:-1]
