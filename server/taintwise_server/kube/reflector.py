"""Mirrors one resource into a sink, by list and watch, and tracks how current that copy is.

The server ends each watch after a time that we name, and we resume it. A healthy watch is therefore
never quiet for longer than that, however idle the resource, and one that is has gone silent.
"""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

import msgspec

from taintwise_server.common.clock import monotonic, share_loop
from taintwise_server.common.controller import Backoff, Controller
from taintwise_server.common.errors import ClusterError
from taintwise_server.kube import wire
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.freshness import Freshness
from taintwise_server.kube.resources import Resource
from taintwise_server.kube.transport import SilenceError
from taintwise_simulator.objects.meta import KubeObject, object_key

log = logging.getLogger(__name__)
_GONE = 410
_FIRST_PAGE_ITEMS = 100
_PAGE_BYTES = 2 << 20  # splitting a page into items cannot be interrupted


class Sink(Protocol):
    """Hears only of real changes. `key` is "name" or "namespace/name"."""

    def put(self, key: str, body: msgspec.Raw, api_version: str) -> None:
        """`body` may lack apiVersion and kind."""

    def remove(self, key: str) -> None: ...


@runtime_checkable
class DecodingSink(Sink, Protocol):
    """What it decodes has a name and a version, which spares us a pass over each object."""

    def decode(self, body: msgspec.Raw, api_version: str) -> KubeObject | None:
        """None to be given the body through `put`."""

    def put_decoded(self, key: str, obj: KubeObject, body: msgspec.Raw) -> None: ...


@dataclass(frozen=True)
class Target:
    group: str
    kind: str
    versions: tuple[str, ...]  # the preferred one first
    namespace: str = ""
    label_selector: str = ""


@dataclass(frozen=True)
class Tuning:
    """Times are in seconds."""

    page_items: int = 1000
    list_timeout: float = 65.0  # the API server gives up on a request after 60
    watch_length: int = 40  # at most; each is up to a quarter shorter, so that watches spread out
    silence_margin: float = 10.0
    catch_up: float = 1.0  # for a resumed watch to deliver what we missed, or to be refused
    grace: float = 10.0
    first_pause: float = 0.25
    longest_pause: float = 8.0
    discovery_interval: float = 15.0


class Reflector:
    def __init__(self, api: ApiClient, target: Target, sink: Sink, tuning: Tuning | None = None) -> None:
        self._api, self._target, self._sink, self._tuning = api, target, sink, tuning or Tuning()
        self._decoding_sink = sink if isinstance(sink, DecodingSink) else None
        self.freshness = Freshness(target.kind, self._tuning.grace)
        self.resource: Resource | None = None  # None: not served, as far as we know
        self.resource_version = ""  # where the next watch resumes; empty when a list is needed
        self._known: dict[str, str] = {}  # the resourceVersion of each object that the sink has
        self._selector = {"labelSelector": target.label_selector} if target.label_selector else {}
        self._pause = self._tuning.first_pause
        self._unapplied: dict[str, Callable[[], None]] = {}  # the latest change of each key that failed
        backoff = Backoff(self._tuning.first_pause, self._tuning.longest_pause)
        self._retries = Controller(f"{target.kind} updates", self._apply_again, backoff=backoff)

    async def run(self) -> None:
        """Until cancelled. Failures show in `freshness`."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._retries.run())
            await self._keep_following()

    async def _keep_following(self) -> None:
        while True:
            try:
                await self._follow()
            except Exception as error:
                self._note(error)
                await asyncio.sleep(self._pause * random.uniform(0.5, 1))
                self._pause = min(self._pause * 2, self._tuning.longest_pause)

    async def list_once(self) -> None:
        """Instead of `run`. Raises ClusterError."""
        await self._relist()
        self.freshness.confirm()

    async def _follow(self) -> None:
        if self.resource and self.resource_version:
            if self.freshness.troubled:
                await self._check_history(self.resource)
            await self._watch(self.resource, just_listed=False)
        elif resource := await self._relist():
            await self._watch(resource, just_listed=True)
        else:
            self.freshness.confirm()
            await asyncio.sleep(self._tuning.discovery_interval * random.uniform(0.75, 1))
        self._pause = self._tuning.first_pause

    def _note(self, error: Exception) -> None:
        status = error.status if isinstance(error, ClusterError) else None
        if status in (404, _GONE) or not isinstance(error, ClusterError):
            self.resource_version = ""
        if status == _GONE:
            log.info("%s: listing again: %s", self._target.kind, error)
            self.freshness.fall_behind(f"listing again: {error}")
        else:
            why = str(error) if isinstance(error, ClusterError) else f"unreadable answer: {error!r}"
            self.freshness.fail(why, long_ago=isinstance(error, SilenceError))

    async def _relist(self) -> Resource | None:
        resource = await self._discover()
        if resource != self.resource:
            # The same resourceVersion reads differently in another API version.
            self._known = dict.fromkeys(self._known, "")
            self.resource = resource
        vanished, version = await self._list(resource) if resource else (self._known.copy(), "")
        for key in vanished:
            self._remove(key)
            await share_loop()
        self.resource_version = version
        return resource

    async def _list(self, resource: Resource) -> tuple[dict[str, str], str]:
        """Feeds the sink, and returns the known objects that were not listed, and the version."""
        unlisted = self._known.copy()
        # A later list finds most objects unchanged, and their names and versions are enough to tell.
        is_first = not self._known
        try:
            async with aclosing(self._pages(resource)) as pages:
                async for page in pages:
                    await self._put_page(page, resource, unlisted, likely_new=is_first)
        except ClusterError as error:
            if error.status != _GONE:
                raise
            # Paging again could outlast the next compaction too.
            log.info("%s: listing without pagination: %s", self._target.kind, error)
            page = await self._page(resource, limit=0)
            unlisted = self._known.copy()
            await self._put_page(page, resource, unlisted, likely_new=False)
        return unlisted, page.metadata.resource_version

    async def _put_page(
        self, page: wire.Page, resource: Resource, unlisted: dict[str, str], *, likely_new: bool
    ) -> None:
        for body in page.items or ():
            key, _ = self._put(body, resource, likely_new=likely_new)
            unlisted.pop(key, None)
            await share_loop()

    async def _discover(self) -> Resource | None:
        found = await self._api.find(self._target.group, self._target.kind, self._target.versions)
        if found is None and not self._target.group:
            raise ClusterError("the server does not serve Kubernetes' core API; check its URL", 404)
        if found or self.resource is None:
            return found
        # Discovery lags while an API server starts. So check with a list before dropping objects.
        try:
            await self._page(self.resource, 1)
        except ClusterError as error:
            if error.status in (403, 404):
                return None
            raise
        return self.resource

    async def _pages(self, resource: Resource) -> AsyncGenerator[wire.Page]:
        """The server prepares the next page while we work through this one."""
        most = self._tuning.page_items
        page = await self._page(resource, min(most, _FIRST_PAGE_ITEMS))
        while token := page.metadata.continue_token:
            sizes = [len(item) for item in page.items or ()]
            limit = min(most, _PAGE_BYTES * len(sizes) // sum(sizes) + 1) if sizes else most
            following = asyncio.create_task(self._page(resource, limit, token))
            try:
                yield page
                page = await following
            finally:
                following.cancel()
                await asyncio.gather(following, return_exceptions=True)
        yield page

    async def _page(self, resource: Resource, limit: int, token: str = "") -> wire.Page:
        path = resource.collection(self._target.namespace)
        paging = {"limit": str(limit or ""), "continue": token}
        params = self._selector | {name: value for name, value in paging.items() if value}
        async with self._api.transport.open(
            "GET", path, params, idle_timeout=self._tuning.list_timeout
        ) as response:
            body = await response.read()
        await share_loop()
        try:
            return wire.PAGE.read(body)
        except msgspec.DecodeError as error:
            raise ClusterError(f"GET {path}: the answer is not a list: {error}") from None

    async def _check_history(self, resource: Resource) -> None:
        """After etcd is restored from a backup, a watch from our newer version would just stay quiet."""
        theirs, ours = (await self._page(resource, 1)).metadata.resource_version, self.resource_version
        if theirs.isdecimal() and ours.isdecimal() and int(theirs) < int(ours):
            raise ClusterError(f"the cluster went back from version {ours} to {theirs}", _GONE)

    async def _watch(self, resource: Resource, *, just_listed: bool) -> None:
        tuning, path = self._tuning, resource.collection(self._target.namespace)
        length = random.randint(tuning.watch_length - tuning.watch_length // 4, tuning.watch_length)
        params = {**self._selector, "watch": "true", "allowWatchBookmarks": "true"}
        params |= {"resourceVersion": self.resource_version, "timeoutSeconds": str(length)}
        idle_timeout = tuning.watch_length + tuning.silence_margin
        async with self._api.transport.open(
            "GET", path, params, idle_timeout=idle_timeout, delayed=self.freshness.fall_behind
        ) as response:
            opened = monotonic()
            if just_listed:
                self.freshness.confirm()
            self.freshness.heard()
            caught_up = asyncio.get_running_loop().call_later(tuning.catch_up, self.freshness.recover)
            try:
                async for line in wire.lines(response.content):
                    if line:
                        self._apply(line, resource)
                    self.freshness.heard()
                    await share_loop()
            finally:
                caught_up.cancel()
        if monotonic() - opened < min(tuning.catch_up, length / 2):
            raise ClusterError(f"the server ended the watch of {path} at once")
        self.freshness.confirm()

    def _apply(self, line: bytes, resource: Resource) -> None:
        event = wire.EVENT.read(line)
        if event.type == "ERROR":
            status = wire.STATUS.read(event.object)
            raise ClusterError(f"the watch ended with {status.code}: {status.message}", status.code)
        if event.type not in ("DELETED", "BOOKMARK"):
            _, self.resource_version = self._put(event.object, resource, likely_new=True)
            return
        identity = wire.ITEM.read(event.object).metadata
        if event.type == "DELETED":
            self._remove(identity.key)
        self.resource_version = identity.resource_version

    def _put(self, body: msgspec.Raw, resource: Resource, *, likely_new: bool) -> tuple[str, str]:
        """Returns the object's key and version."""
        sink = self._decoding_sink if likely_new else None
        obj = sink.decode(body, resource.api_version) if sink else None
        metadata = obj.metadata if obj else wire.ITEM.read(body).metadata
        key, version = object_key(metadata.namespace, metadata.name), metadata.resource_version
        if self._known.get(key) != version:
            self._known[key] = version
            body = body.copy()  # or a change that fails would keep the whole page that this is a view of
            if sink and obj:
                self._change(key, partial(sink.put_decoded, key, obj, body))
            else:
                self._change(key, partial(self._sink.put, key, body, resource.api_version))
        return key, version

    def _remove(self, key: str) -> None:
        if self._known.pop(key, None) is not None:
            self._change(key, partial(self._sink.remove, key))

    def _change(self, key: str, change: Callable[[], None]) -> None:
        try:
            change()
        except Exception as error:
            self._unapplied[key] = change
            self.freshness.unapplied[key] = f"cannot apply a change of {self._target.kind} {key}: {error!r}"
            self._retries.retry(key, error)
        else:
            self._applied(key)

    def _applied(self, key: str) -> None:
        if self._unapplied.pop(key, None):
            del self.freshness.unapplied[key]

    async def _apply_again(self, key: str) -> None:
        if change := self._unapplied.get(key):
            change()
            self._applied(key)
