"""Asks the API server for what is not watched, when a question needs it."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError
from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.kinds import KIND_OF, KINDS
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.workloads.adapters import referred_kinds

_PATIENCE_SECONDS = 5
_RULE_VERSION_OF_FILES = "v1beta2"  # files follow Kubernetes 1.36


class OnDemand(NamedTuple):
    objects: list[KubeObject]
    faults: dict[type[KubeObject], str]  # why some or all of a kind are missing

    def under(self, cluster: Cluster) -> Cluster:
        """An object that a request brought wins over the cluster's."""
        absent = [obj for obj in self.objects if obj.key not in cluster.snapshot.of(type(obj))]
        return cluster.with_objects(absent) if absent else cluster


async def read_on_demand(
    source: ClusterSource, models: Iterable[type[KubeObject]], assumed: Sequence[KubeObject]
) -> OnDemand:
    """Those kinds, and the ones that their objects or the assumed ones take pod templates from."""
    found = OnDemand([], {})

    async def read(model: type[KubeObject]) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                objects, undecodable = await source.list_unwatched(model)
        except (ClusterError, TimeoutError) as error:
            found.faults[model] = str(error) or "the API server did not list them in time"
        else:
            found.objects.extend(objects)
            if undecodable:
                found.faults[model] = undecodable[0]

    first = {model for model in models if KIND_OF[model] not in KINDS}
    await asyncio.gather(*map(read, first))
    referred = {model for obj in (*assumed, *found.objects) for model in referred_kinds(obj)}
    await asyncio.gather(*map(read, referred - first))
    return found


async def rule_version(source: ClusterSource, given: str) -> tuple[str, tuple[str, ...]]:
    """The apiVersion to write DeviceTaintRules in, and a warning if that is a guess."""
    kind = KIND_OF[DeviceTaintRule]
    if given:
        return given if "/" in given else kind.api_version(given), ()
    why = "files do not say which version the cluster serves"
    if source.api:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                if resource := await source.api.find(kind.group, kind.name, kind.versions):
                    return resource.api_version, ()
            why = (
                "the cluster serves no DeviceTaintRules, and will refuse them; `taintwise doctor` has the fix"
            )
        except (ClusterError, TimeoutError):
            why = "the API server did not say which version it serves"
    version = kind.api_version(_RULE_VERSION_OF_FILES)
    return version, (f"the rules are written for Kubernetes 1.36, in {version}: {why}",)
