"""A real cluster, mirrored into the store by list and watch."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice

from taintwise_server.cache.informer import Informer
from taintwise_server.cache.source import SourceFault
from taintwise_server.cache.store import Store
from taintwise_server.common.errors import ClusterError
from taintwise_server.common.tasks import Tasks
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.credentials import Credentials
from taintwise_server.kube.reflector import Reflector, Target, Tuning
from taintwise_server.kube.resources import Resource, in_layout_of
from taintwise_simulator.objects.kinds import KIND_OF, KINDS, find_kind
from taintwise_simulator.objects.meta import KubeObject, Manifest

# Templates, the view and the checks before a deletion read these. Without them we would act wrongly.
ESSENTIAL = (
    *("Node", "Pod", "DaemonSet", "NodeReadinessRule"),
    *("ResourceSlice", "ResourceClaim", "ResourceClaimTemplate", "DeviceClass", "DeviceTaintRule"),
)
_OPTIONAL = tuple(kind.name for kind in KINDS if kind.name not in ESSENTIAL)
_OBJECTS_NAMED = 20
_PROGRESS_SECONDS = 0.25

log = logging.getLogger(__name__)


class LiveCluster:
    """A ClusterSource. `progress` hears the number of objects read, while `start` runs and at its end.

    `lenient`: without `watch`, a kind that the API server refuses is a fault, however essential it is.
    """

    def __init__(
        self,
        credentials: Credentials,
        *,
        watch: bool = True,
        lenient: bool = False,
        progress: Callable[[int], None] | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        self.credentials, self.api, self.store = credentials, ApiClient(credentials), Store()
        self._watch, self._progress, self._tuning = watch, progress, tuning or Tuning()
        self._lenient = lenient
        self._informers = {kind.name: Informer(self.store, kind.model) for kind in KINDS}
        self._reflectors = {
            name: Reflector(self.api, Target(kind.group, name, kind.versions), self._informers[name], tuning)
            for name, kind in ((kind.name, kind) for kind in KINDS)
        }
        self._created_as: dict[tuple[str, str], Resource] = {}
        self.tasks = Tasks()
        self.store.unread = self._unread

    def _unread(self) -> frozenset[type[KubeObject]]:
        return frozenset(
            kind.model for kind in KINDS if not self._reflectors[kind.name].freshness.synced.is_set()
        )

    async def start(self) -> None:
        self.tasks.start(self.store.retries)
        reporter = self.tasks.supervise("progress", self._keep_reporting_progress)
        try:
            await (self._start_watches() if self._watch else self._list_once())
        except BaseException:
            await self.close()
            raise
        reporter.cancel()
        self._report_progress()

    async def close(self) -> None:
        await self.tasks.close()
        await self.api.close()

    def faults(self) -> list[SourceFault]:
        faults = []
        for name, reflector in self._reflectors.items():
            if why := reflector.freshness.fault:
                faults.append(SourceFault(name, why, stale=name in ESSENTIAL))
            undecodable = self._informers[name].undecodable
            faults += [SourceFault(name, why, False) for why in islice(undecodable.values(), _OBJECTS_NAMED)]
            if (unnamed := len(undecodable) - _OBJECTS_NAMED) > 0:
                faults.append(SourceFault(name, f"cannot decode {unnamed} more; the log names them", False))
        return faults

    def is_following(self, model: type[KubeObject]) -> bool:
        return not self._reflectors[KIND_OF[model].name].freshness.troubled

    def undecodable(self, model: type[KubeObject]) -> Mapping[str, str]:
        return self.store.undelivered(model) | self._informers[KIND_OF[model].name].undecodable

    def freshness(self) -> dict[str, float]:
        """By kind, the seconds since we last knew it current. An idle kind reaches `watch_length`."""
        return {name: reflector.freshness.age for name, reflector in self._reflectors.items()}

    def interruptions(self) -> dict[str, int]:
        return {name: reflector.freshness.interruptions for name, reflector in self._reflectors.items()}

    def report_interruptions(self, listener: Callable[[str, str], None]) -> None:
        """The listener gets the kind whose watch broke, and why."""
        for name, reflector in self._reflectors.items():
            reflector.freshness.on_interruption = partial(listener, name)

    def served(self) -> dict[str, bool]:
        """By kind, whether the cluster has its API. A kind that has not been read yet is left out."""
        synced = (item for item in self._reflectors.items() if item[1].freshness.synced.is_set())
        return {name: reflector.resource is not None for name, reflector in synced}

    def follow(self, model: type[KubeObject]) -> None:
        kind = KIND_OF[model]
        informer = self._informers[kind.name] = Informer(self.store, model)
        target = Target(kind.group, kind.name, kind.versions)
        self._reflectors[kind.name] = Reflector(self.api, target, informer, self._tuning)
        self._run([kind.name])

    async def list_unwatched(self, model: type[KubeObject]) -> tuple[list[KubeObject], list[str]]:
        kind, store = KIND_OF[model], Store()
        informer = Informer(store, model)
        await Reflector(
            self.api, Target(kind.group, kind.name, kind.versions), informer, self._tuning
        ).list_once()
        return list(store.of(model).values()), list(informer.undecodable.values())

    async def create(self, manifest: Manifest) -> Manifest:
        written_as = (manifest["apiVersion"], manifest["kind"])
        if (resource := self._created_as.get(written_as)) is None:
            resource = self._created_as[written_as] = await self._resource_to_create(*written_as)
        path = resource.collection(manifest.get("metadata", {}).get("namespace") or "default")
        body = in_layout_of(resource, manifest) | {"apiVersion": resource.api_version}
        try:
            return await self.api.request("POST", path, body)
        except ClusterError as error:
            if error.status == 404:  # perhaps the version is no longer served
                self._created_as.pop(written_as, None)
            raise

    async def patch(
        self, model: type[KubeObject], key: str, merge_patch: Manifest, subresource: str = ""
    ) -> None:
        resource = await self._resource_of(model)
        path = f"{resource.path(key)}/{subresource}" if subresource else resource.path(key)
        await self.api.request("PATCH", path, in_layout_of(resource, merge_patch))

    async def delete(self, model: type[KubeObject], key: str) -> None:
        try:
            await self.api.request("DELETE", (await self._resource_of(model)).path(key))
        except ClusterError as error:
            if error.status != 404:
                raise

    async def _start_watches(self) -> None:
        versioned = asyncio.Event()
        self.tasks.supervise("server version", partial(self._follow_version, versioned))
        for reflector in self._run(ESSENTIAL):
            await reflector.freshness.synced.wait()
        await versioned.wait()
        # Only now, with the server known to answer, does a failed first attempt say something of the kind.
        for reflector in self._run(_OPTIONAL):
            await reflector.freshness.tried.wait()

    def _run(self, names: Sequence[str]) -> list[Reflector]:
        for name in names:
            self.tasks.supervise(f"{name} watch", self._reflectors[name].run)
        return [self._reflectors[name] for name in names]

    async def _follow_version(self, known: asyncio.Event) -> None:
        """An upgrade changes what some rules mean."""
        pause = self._tuning.first_pause
        while True:
            try:
                self.store.server_version = await self.api.server_version()
                known.set()
            except ClusterError as error:
                if not known.is_set():
                    log.warning("waiting for the API server: %s", error)
            pause = min(pause * 2, self._tuning.longest_pause)
            await asyncio.sleep(self._tuning.discovery_interval if known.is_set() else pause)

    async def _list_once(self) -> None:
        self.store.server_version = await self.api.server_version()
        lists = [asyncio.create_task(self._list_kind(name)) for name in self._reflectors]
        try:
            await asyncio.gather(*lists)
        finally:
            for each in lists:
                each.cancel()
            await asyncio.gather(*lists, return_exceptions=True)

    async def _list_kind(self, name: str) -> None:
        try:
            await self._reflectors[name].list_once()
        except ClusterError as error:
            if error.status is None or (name in ESSENTIAL and (error.status == 401 or not self._lenient)):
                raise
            self._reflectors[name].freshness.fail(str(error))

    async def _keep_reporting_progress(self) -> None:
        while self._progress:
            await asyncio.sleep(_PROGRESS_SECONDS)
            self._report_progress()

    def _report_progress(self) -> None:
        if self._progress:
            self._progress(sum(len(self.store.of(kind.model)) for kind in KINDS))

    async def _resource_to_create(self, api_version: str, name: str) -> Resource:
        if resource := await self.api.resource(api_version, name):
            return resource
        if kind := find_kind(api_version, name):
            return await self._resource_of(kind.model)
        raise ClusterError(f"the cluster does not serve {name} in {api_version}", 404)

    async def _resource_of(self, model: type[KubeObject]) -> Resource:
        kind = KIND_OF[model]
        reflector = self._reflectors[kind.name]
        known = None if reflector.freshness.troubled else reflector.resource
        if resource := known or await self.api.find(kind.group, kind.name, kind.versions):
            return resource
        raise ClusterError(f"the cluster does not serve {kind.name}", 404)
