"""What the rest of the server needs from a cluster, real or embedded."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from taintwise_server.cache.store import Store
from taintwise_server.common.tasks import Tasks
from taintwise_simulator.objects.meta import KubeObject, Manifest

if TYPE_CHECKING:
    from taintwise_server.kube.client import ApiClient


class SourceFault(NamedTuple):
    kind: str
    message: str
    # True: our copy of the whole kind may be out of date. False: single objects could not be decoded.
    stale: bool


class ClusterSource(Protocol):
    """Writes raise ClusterError. They reach the store later, as anyone else's do."""

    store: Store
    tasks: Tasks

    @property
    def api(self) -> "ApiClient | None":
        """None for a cluster in files."""

    async def start(self) -> None:
        """Returns once the store is complete, and keeps it up to date from then on."""

    async def close(self) -> None: ...

    def faults(self) -> list[SourceFault]:
        """What is wrong right now. Cheap, and without I/O."""

    def is_following(self, model: type[KubeObject]) -> bool:
        """False from the moment that the kind's watch breaks, which is a fault only after a grace period."""

    def undecodable(self, model: type[KubeObject]) -> Mapping[str, str]:
        """By key, why an object could not be decoded or indexed. The store has its last good copy, if any."""

    def follow(self, model: type[KubeObject]) -> None:
        """From now on, the store also has this kind, which is not watched otherwise."""

    async def list_unwatched(self, model: type[KubeObject]) -> tuple[list[KubeObject], list[str]]:
        """The objects of a kind that the store does not follow, and why any could not be decoded."""

    async def create(self, manifest: Manifest) -> Manifest:
        """Takes any kind, Events too, and returns the object as created. Status 409 if it exists."""

    async def patch(
        self, model: type[KubeObject], key: str, merge_patch: Manifest, subresource: str = ""
    ) -> None:
        """A JSON merge patch. With `metadata.resourceVersion` in it, status 409 if the object has changed."""

    async def delete(self, model: type[KubeObject], key: str) -> None:
        """An object that is already gone is no error."""
