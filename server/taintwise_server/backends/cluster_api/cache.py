"""Our copy of the management cluster's objects."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import msgspec

from taintwise_server.backends.cluster_api import objects
from taintwise_server.backends.cluster_api.objects import DEPLOYMENT, MACHINE, POOL, SET, Machine, Scalable
from taintwise_server.common.errors import ClusterError
from taintwise_server.common.tasks import Tasks
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.reflector import Reflector, Target
from taintwise_server.kube.resources import Resource
from taintwise_simulator.objects.codec import from_json
from taintwise_simulator.objects.meta import KubeObject

Object = TypeVar("Object", bound=KubeObject)
_log = logging.getLogger(__name__)


class Collection(Generic[Object]):
    """The objects of one kind, filed by their owners. It is a reflector's sink."""

    def __init__(self, kind: str, model: type[Object], owner_kind: str) -> None:
        self.kind = kind
        self.objects: dict[str, Object] = {}
        self.undecodable: dict[str, str] = {}  # `objects` has their metadata and their last good rest
        self.on_change: Callable[[Object | None, Object | None], None] = lambda *_: None
        self.reflectors: list[Reflector] = []
        self._model, self._owner_kind = model, owner_kind
        self._owned: dict[str, dict[str, Object]] = defaultdict(dict)

    @property
    def resource(self) -> Resource | None:
        return next((reflector.resource for reflector in self.reflectors if reflector.resource), None)

    def owned_by(self, owner_id: str) -> list[Object]:
        return list(self._owned.get(owner_id, {}).values())

    def put(self, key: str, body: msgspec.Raw, api_version: str) -> None:
        self.undecodable.pop(key, None)
        try:
            new = from_json(self._model, body)
        except Exception as error:
            self.undecodable[key] = f"cannot decode {self.kind} {key}: {error}"
            _log.warning("%s", self.undecodable[key])
            metadata = from_json(KubeObject, body).metadata
            new = msgspec.structs.replace(self.objects.get(key) or self._model(), metadata=metadata)
        self._replace(key, new)

    def remove(self, key: str) -> None:
        self.undecodable.pop(key, None)
        self._replace(key, None)

    def _replace(self, key: str, new: Object | None) -> None:
        if old := self.objects.pop(key, None):
            owner = objects.owner_id(old, self._owner_kind)
            del self._owned[owner][key]
            if not self._owned[owner]:
                del self._owned[owner]
        if new:
            self.objects[key] = self._owned[objects.owner_id(new, self._owner_kind)][key] = new
        self.on_change(old, new)


class ManagementCache:
    def __init__(self) -> None:
        self.deployments = Collection(DEPLOYMENT, Scalable, "")
        self.sets = Collection(SET, Scalable, DEPLOYMENT)
        self.pools = Collection(POOL, Scalable, "")
        self.machines = Collection(MACHINE, Machine, SET)
        self._essential: list[Reflector] = []

    async def open(self, api: ApiClient, group: str, namespaces: Sequence[str], tasks: Tasks | None) -> None:
        """Returns after one attempt. Without `tasks` that is the only one, and it raises ClusterError."""
        for kind in (self.deployments, self.sets, self.pools, self.machines):
            targets = (Target(group, kind.kind, objects.VERSIONS, namespace) for namespace in namespaces)
            kind.reflectors = [Reflector(api, target, kind) for target in targets]
        self._essential = [*self.deployments.reflectors, *self.sets.reflectors, *self.machines.reflectors]
        for reflector in self.pools.reflectors:
            await self._look_for_pools(reflector, tasks)
        if tasks is None:
            for reflector in self._essential:
                await reflector.list_once()
            return
        for reflector in self._essential:
            tasks.supervise("Cluster API watch", reflector.run)
        await asyncio.gather(*(reflector.freshness.tried.wait() for reflector in self._essential))

    @property
    def is_complete(self) -> bool:
        return bool(self._essential) and all(r.freshness.synced.is_set() for r in self._essential)

    @property
    def fault(self) -> str:
        if why := next(filter(None, (reflector.freshness.fault for reflector in self._essential)), None):
            return f"the cached Cluster API objects are out of date: {why}"
        return "" if self.machines.resource else "the cluster does not serve Cluster API v1beta1 or v1beta2"

    def collection_of(self, group_id: str) -> Collection[Scalable]:
        return {DEPLOYMENT: self.deployments, SET: self.sets}.get(group_id.partition("/")[0], self.pools)

    def scalable(self, group_id: str) -> Scalable | None:
        return self.collection_of(group_id).objects.get(group_id.partition("/")[2])

    def machines_of(self, group_id: str) -> list[Machine]:
        set_ids = [group_id, *(objects.id_of(SET, set_) for set_ in self.sets.owned_by(group_id))]
        return [machine for set_id in set_ids for machine in self.machines.owned_by(set_id)]

    def group_of(self, machine: Machine) -> str:
        set_id = objects.owner_id(machine, SET)
        set_ = self.scalable(set_id)
        return (objects.owner_id(set_, DEPLOYMENT) if set_ else "") or set_id

    def undecodable_in(self, group_id: str) -> str:
        if why := self.collection_of(group_id).undecodable.get(group_id.partition("/")[2]):
            return why
        parts = [self.sets.undecodable.get(set_.key) for set_ in self.sets.owned_by(group_id)]
        if self.machines.undecodable:
            parts += [self.machines.undecodable.get(machine.key) for machine in self.machines_of(group_id)]
        return next(filter(None, parts), "")

    async def _look_for_pools(self, reflector: Reflector, tasks: Tasks | None) -> None:
        """They are only reported, so we do without them if we must."""
        if tasks:
            tasks.supervise("Cluster API watch", reflector.run)
            return
        try:
            await reflector.list_once()
        except ClusterError as error:
            _log.info("cannot look for MachinePools: %s", error)
