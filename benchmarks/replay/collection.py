"""The objects of one kind, encoded, with the watches that follow them."""

import asyncio
from bisect import bisect_right
from collections import deque

import msgspec

from taintwise_simulator.objects.meta import Manifest, object_key

_REMEMBERED_EVENTS = 20_000


class Collection:
    def __init__(self, api_version: str, kind: str) -> None:
        self.type = {"apiVersion": api_version, "kind": kind}
        self.bodies: dict[str, bytes] = {}
        self.version = 1
        self.changed = asyncio.Event()
        self._events: deque[bytes] = deque(maxlen=_REMEMBERED_EVENTS)  # one for each of the latest versions
        self._sorted: list[str] | None = None

    def put(self, obj: Manifest) -> bytes:
        key, body = self._stamp(obj)
        is_new, self.bodies[key] = key not in self.bodies, body
        self._announce("ADDED" if is_new else "MODIFIED", body)
        return body

    def remove(self, key: str) -> bytes:
        _, body = self._stamp(msgspec.json.decode(self.bodies.pop(key)))
        self._announce("DELETED", body)
        return body

    def compact(self) -> None:
        """Every watch is told that it has expired."""
        self.version += 1
        self._events.clear()
        self._wake()

    def events_after(self, version: int) -> list[bytes] | None:
        missed = self.version - version
        return [self._events[-back] for back in range(missed, 0, -1)] if missed <= len(self._events) else None

    def page(self, after: str, limit: int | None) -> tuple[list[bytes], str]:
        """In the order of their keys, with the key to continue after, if there are more."""
        keys = self._sorted = self._sorted or sorted(self.bodies)
        start = bisect_right(keys, after)
        end = start + (limit or len(keys))
        return [self.bodies[key] for key in keys[start:end]], keys[end - 1] if end < len(keys) else ""

    def _stamp(self, obj: Manifest) -> tuple[str, bytes]:
        self.version += 1
        metadata = obj["metadata"]
        metadata["resourceVersion"] = str(self.version)
        return object_key(metadata.get("namespace", ""), metadata["name"]), msgspec.json.encode(
            self.type | obj
        )

    def _announce(self, type_: str, body: bytes) -> None:
        self._sorted = self._sorted if type_ == "MODIFIED" else None
        self._events.append(event(type_, body))
        self._wake()

    def _wake(self) -> None:
        self.changed.set()
        self.changed.clear()


def event(type_: str, body: bytes) -> bytes:
    return b'{"type":"%b","object":%b}\n' % (type_.encode(), body)
