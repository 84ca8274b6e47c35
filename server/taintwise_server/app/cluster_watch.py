"""The live cluster as a server reads it: on the operator's timings, and open to inspection."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from taintwise_server.cache.live import LiveCluster
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.cache.source import ClusterSource
from taintwise_server.events.journal import Journal
from taintwise_server.kube.credentials import Credentials, load_credentials
from taintwise_server.kube.freshness import Freshness
from taintwise_server.kube.reflector import Tuning


class ObservedCluster(LiveCluster):
    def __init__(self, credentials: Credentials, tuning: Tuning, journal: Journal) -> None:
        super().__init__(credentials, tuning=tuning)
        self.interruptions: Counter[str] = Counter()  # by kind, even those that end within the grace
        self._journal = journal
        for kind, reflector in self._reflectors.items():
            reflector.freshness = _TellingFreshness(kind, tuning.grace, partial(self._interrupted, kind))

    def served(self) -> dict[str, bool]:
        """By kind, whether the cluster has its API. A kind that has not been read yet is left out."""
        return {
            kind: reflector.resource is not None
            for kind, reflector in self._reflectors.items()
            if reflector.freshness.synced.is_set()
        }

    def _interrupted(self, kind: str, why: str) -> None:
        self.interruptions[kind] += 1
        self._journal.note("cluster", kind, why)


class _TellingFreshness(Freshness):
    def __init__(self, kind: str, grace: float, tell: Callable[[str], None]) -> None:
        super().__init__(kind, grace)
        self._tell = tell

    def fall_behind(self, why: str) -> None:
        if not self.troubled:
            self._tell(why)
        super().fall_behind(why)


@dataclass(frozen=True, kw_only=True)
class ObservedOrigin(ClusterOrigin):
    """`connected` gets the source before its first sync, so that probes can say what it waits for."""

    tuning: Tuning
    journal: Journal
    connected: Callable[[ClusterSource], None]

    async def connect(self, *, watch: bool) -> ClusterSource:
        source: ClusterSource
        if self.is_live and not self.files:
            source = ObservedCluster(await load_credentials(self.kubeconfig), self.tuning, self.journal)
        else:
            source = await super().connect(watch=watch)
        self.connected(source)
        return source
