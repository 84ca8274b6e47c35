"""The parameters of a list or watch request, and the response to it."""

import asyncio
import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import SupportsBytes

import msgspec
from aiohttp import web

from taintwise_server.api.view.feed import Entry, Feed, Watchers
from taintwise_server.common.clock import monotonic, share_loop
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.selectors import LabelSelector, parse_selector
from taintwise_simulator.objects.slices import ResourceSlice

_COMMON_FIELDS = ("metadata.name", "metadata.namespace")
_SELECTABLE_FIELDS: dict[type[KubeObject], tuple[str, ...]] = {
    Node: ("spec.unschedulable",),
    ResourceSlice: ("spec.nodeName", "spec.driver", "spec.pool.name"),
}
_CHUNK_BYTES = 256 * 1024
_HEARTBEAT_SECONDS = 30
_INITIAL_EVENTS_END = {"k8s.io/initial-events-end": "true"}


@dataclass(frozen=True)
class Query:
    watch: bool
    version: str
    exact_version: bool
    initial_events: bool | None
    bookmarks: bool
    timeout: int | None
    labels: LabelSelector
    fields: LabelSelector

    @property
    def is_filtered(self) -> bool:
        return bool(self.labels.match_expressions or self.fields.match_expressions)

    def selects(self, obj: KubeObject) -> bool:
        return not self.is_filtered or (
            self.labels.matches(obj.metadata.labels) and self.fields.matches(_fields(obj))
        )


def parse_query(model: type[KubeObject], parameters: Mapping[str, str]) -> Query:
    """Raises ValueError. `limit` is ignored, as a server may do, so a list never needs continuing."""
    fields = parse_selector(parameters.get("fieldSelector", ""))
    for requirement in fields.match_expressions:
        if requirement.key not in (*_COMMON_FIELDS, *_SELECTABLE_FIELDS.get(model, ())):
            raise ValueError(f"{requirement.key} is not a field that can be selected on")
    timeout = parameters.get("timeoutSeconds") or "0"
    if not (timeout.isascii() and timeout.isdigit() and len(timeout) < 10):
        raise ValueError(f"timeoutSeconds is {timeout!r}; write a whole number of seconds")
    return Query(
        watch=bool(_switch(parameters, "watch")),
        version=parameters.get("resourceVersion", ""),
        exact_version=parameters.get("resourceVersionMatch") == "Exact" or bool(parameters.get("continue")),
        initial_events=_switch(parameters, "sendInitialEvents"),
        bookmarks=bool(_switch(parameters, "allowWatchBookmarks")),
        timeout=int(timeout) or None,
        labels=parse_selector(parameters.get("labelSelector", "")),
        fields=fields,
    )


def _switch(parameters: Mapping[str, str], name: str) -> bool | None:
    return parameters[name].lower() not in ("0", "false") if name in parameters else None


def _fields(obj: KubeObject) -> dict[str, str]:
    fields = {"metadata.name": obj.name, "metadata.namespace": obj.namespace}
    if isinstance(obj, Node):
        fields["spec.unschedulable"] = str(obj.spec.unschedulable).lower()
    if isinstance(obj, ResourceSlice):
        spec = obj.spec
        fields |= {
            "spec.nodeName": spec.node_name or "",
            "spec.driver": spec.driver,
            "spec.pool.name": spec.pool.name,
        }
    return fields


class StalledError(Exception):
    """The client has stopped reading."""


def status_body(code: HTTPStatus, reason: str, message: str) -> bytes:
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
    return msgspec.json.encode({**status, "code": code, "reason": reason, "message": message})


def expired_body(version: str) -> bytes:
    return status_body(HTTPStatus.GONE, "Expired", f"too old resource version: {version}; list again")


class Stream:
    def __init__(self, response: web.StreamResponse, feed: Feed, query: Query, stall_seconds: float) -> None:
        self._response, self._feed, self._query, self._stall_seconds = response, feed, query, stall_seconds
        self._type = {"apiVersion": feed.kind.api_version(), "kind": feed.kind.name}
        self._selected: set[str] = set()  # what a filtered watcher holds

    async def send_list(self) -> None:
        head = {
            **self._type,
            "kind": f"{self._feed.kind.name}List",
            "metadata": {"resourceVersion": str(self._feed.version)},
        }
        items = [entry.body for entry in self._feed.current() if self._query.selects(entry.obj)]
        await self._write([msgspec.json.encode(head)[:-1], b',"items":['])
        await self._write((b"," if index else b"") + bytes(item) for index, item in enumerate(items))
        await self._write([b"]}"])

    async def send_watch(self, watchers: Watchers) -> None:
        ends = monotonic() + (self._query.timeout or math.inf)
        version = await self._open()
        if version is None:
            return
        # A filtered watch is a person's, and says nothing about the autoscaler.
        watchers = Watchers() if self._query.is_filtered else watchers
        watchers.joined()
        try:
            while version is not None and (remaining := ends - monotonic()) > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(remaining, _HEARTBEAT_SECONDS)):
                        await self._feed.wait_past(version)
                version = await self._catch_up(version)
        finally:
            watchers.left(timed_out=monotonic() >= ends)

    async def _open(self) -> int | None:
        """Sends what the client lacks. Returns its new version, or None if it must list again."""
        query, version = self._query, self._feed.version
        entries = [entry for entry in self._feed.current() if query.selects(entry.obj)]
        self._selected = {entry.obj.key for entry in entries} if query.is_filtered else set()
        if not query.initial_events and query.version not in ("", "0"):
            digits = query.version.isascii() and query.version.isdigit() and len(query.version) < 30
            return await self._catch_up(int(query.version) if digits else 0, resuming=True)
        if query.initial_events is not False:
            await self._write(_event("ADDED", entry.body) for entry in entries)
        await self._bookmark(version, _INITIAL_EVENTS_END if query.initial_events else {})
        return version

    async def _catch_up(self, since: int, *, resuming: bool = False) -> int | None:
        version, changes = self._feed.version, self._feed.changes_after(since)
        if changes is None:
            await self._write(
                [_event("ERROR", expired_body(self._query.version if resuming else str(since)))]
            )
            return None
        if resuming and self._query.is_filtered:
            self._selected.update(entry.obj.key for entry in changes)  # it may have held any of them
        await self._write(self._events(changes, since))
        # Objects keep their real versions, which we cannot resume from. This gives one that we can.
        await self._bookmark(version, {})
        return version

    def _events(self, changes: list[Entry], since: int) -> Iterator[bytes]:
        for entry in changes:
            present = not entry.deleted and self._query.selects(entry.obj)
            held = entry.born <= since or entry.deleted
            if self._query.is_filtered:
                held = entry.obj.key in self._selected
                (self._selected.add if present else self._selected.discard)(entry.obj.key)
            if present or held:
                yield _event(("MODIFIED" if held else "ADDED") if present else "DELETED", entry.body)

    async def _bookmark(self, version: int, annotations: dict[str, str]) -> None:
        if self._query.bookmarks or annotations:
            metadata = {
                "resourceVersion": str(version),
                **({"annotations": annotations} if annotations else {}),
            }
            await self._write([_event("BOOKMARK", msgspec.json.encode({**self._type, "metadata": metadata}))])

    async def _write(self, pieces: Iterable[bytes]) -> None:
        chunk = bytearray()
        for piece in pieces:
            chunk += piece
            if len(chunk) >= _CHUNK_BYTES:
                await self._flush(bytes(chunk))
                chunk.clear()
        if chunk:
            await self._flush(bytes(chunk))

    async def _flush(self, chunk: bytes) -> None:
        try:
            async with asyncio.timeout(self._stall_seconds):
                await self._response.write(chunk)
        except TimeoutError:
            raise StalledError from None
        # A write to a fast reader never waits, and a long list would hold the event loop.
        await share_loop()


def _event(type_: str, body: SupportsBytes) -> bytes:
    return b'{"type":"%b","object":%b}\n' % (type_.encode(), bytes(body))
