"""An in-memory cluster, loaded from files. It has no scheduler and no controllers."""

import uuid
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

import msgspec

from taintwise_server.cache.source import SourceFault
from taintwise_server.cache.store import KEPT_WHOLE, Store
from taintwise_server.common.clock import system_clock
from taintwise_server.common.errors import ClusterError
from taintwise_server.common.tasks import Tasks
from taintwise_simulator.objects.codec import from_manifest, to_json, to_manifest
from taintwise_simulator.objects.kinds import find_kind
from taintwise_simulator.objects.meta import KubeObject, Manifest


class EmbeddedCluster:
    api = None

    def __init__(self, objects: Iterable[tuple[KubeObject, bytes]] = ()) -> None:
        """Each object comes with its whole JSON."""
        self.store, self.tasks = Store(), Tasks()
        for obj, body in objects:
            self.store.put(obj, body)

    async def start(self) -> None:
        """The store is complete from the beginning."""
        self.tasks.start(self.store.retries)

    async def close(self) -> None:
        await self.tasks.close()

    def faults(self) -> list[SourceFault]:
        return []

    def is_following(self, model: type[KubeObject]) -> bool:
        return True

    def undecodable(self, model: type[KubeObject]) -> Mapping[str, str]:
        return self.store.undelivered(model)

    def follow(self, model: type[KubeObject]) -> None:
        """The store has every kind."""

    async def list_unwatched(self, model: type[KubeObject]) -> tuple[list[KubeObject], list[str]]:
        """The store has every kind."""
        return [], []

    async def create(self, manifest: Manifest) -> Manifest:
        stamps = {"uid": str(uuid.uuid4()), "creationTimestamp": system_clock().isoformat(timespec="seconds")}
        manifest = {**manifest, "metadata": {**stamps, **manifest["metadata"]}}
        # Nobody could read back a kind that the engine does not know, such as an Event.
        if kind := find_kind(manifest["apiVersion"], manifest["kind"]):
            obj = from_manifest(kind.model, manifest)
            if obj.key in self.store.of(kind.model):
                raise ClusterError(f"{kind.name} {obj.key} already exists", HTTPStatus.CONFLICT)
            self.store.put(obj, to_json(manifest))
        return manifest

    async def patch(
        self, model: type[KubeObject], key: str, merge_patch: Manifest, subresource: str = ""
    ) -> None:
        obj = self.store.of(model).get(key)
        if obj is None:
            raise ClusterError(f"{model.__name__} {key} does not exist", HTTPStatus.NOT_FOUND)
        current = (
            msgspec.json.decode(self.store.body(model, key)) if model in KEPT_WHOLE else to_manifest(obj)
        )
        merged = _merge(current, merge_patch)
        self.store.put(from_manifest(model, merged), to_json(merged))

    async def delete(self, model: type[KubeObject], key: str) -> None:
        self.store.remove(model, key)


def _merge(target: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value)
    return merged
