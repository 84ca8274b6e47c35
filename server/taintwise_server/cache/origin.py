"""Chooses and opens the cluster that the user named."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from taintwise_server.cache.files import FileCluster
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import InputError
from taintwise_server.manifests.left_out import LeftOut
from taintwise_server.manifests.objects import read_objects

if TYPE_CHECKING:
    from taintwise_server.kube.reflector import Tuning


def default_kubeconfigs() -> tuple[str, ...]:
    """The files that kubectl would merge: those of $KUBECONFIG that exist, or else ~/.kube/config."""
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    paths = dict.fromkeys(listed.split(os.pathsep))
    return tuple(path for path in paths if path != os.devnull and os.path.exists(path))


@dataclass(frozen=True)
class ClusterOrigin:
    """With no kubeconfig and no files: the pod's service account, or outside a pod an empty cluster."""

    kubeconfig: str | tuple[str, ...] | None = None  # several are merged
    files: tuple[str, ...] = ()
    on_progress: Callable[[str], None] | None = None
    lenient: bool = False  # a kind that cannot be read is a fault, not a failure
    tuning: "Tuning | None" = None
    # Gets the source before its first sync, so that probes can say what it waits for.
    on_connect: Callable[[ClusterSource], None] | None = None
    context: str = ""  # empty for the current one

    @property
    def is_live(self) -> bool:
        return self.kubeconfig is not None or (not self.files and "KUBERNETES_SERVICE_HOST" in os.environ)

    async def connect(self, *, watch: bool) -> ClusterSource:
        source = await self._open(watch)
        if self.on_connect:
            self.on_connect(source)
        return source

    async def _open(self, watch: bool) -> ClusterSource:
        if self.kubeconfig is not None and self.files:
            raise InputError("--kubeconfig and -f each name a cluster; give only one of them")
        if not self.is_live:
            left_out = LeftOut()
            return FileCluster(read_objects(self.files, self.on_progress, left_out), left_out)
        # Imported here, so that commands on files do not pay for an HTTP client.
        from taintwise_server.cache.live import LiveCluster
        from taintwise_server.kube.credentials import load_credentials

        credentials = await load_credentials(self.kubeconfig, self.context)
        progress = self._tell_count if self.on_progress else None
        return LiveCluster(
            credentials, watch=watch, lenient=self.lenient, tuning=self.tuning, progress=progress
        )

    def _tell_count(self, objects: int) -> None:
        if self.on_progress:
            self.on_progress(f"Reading the cluster: {objects:,} objects")
