"""A steady stream of changes that leaves the cluster the same size."""

import asyncio
import time
from collections.abc import Iterator
from itertools import count
from random import Random

from benchmarks.generator import nodes, pods
from benchmarks.generator.cluster import Generated
from benchmarks.generator.meta import time_at
from benchmarks.replay.collection import Collection

_HEARTBEAT_SECONDS = 300  # a kubelet rewrites its Node's status this often


class Churn:
    def __init__(self, cluster: Generated, pod_objects: Collection, node_objects: Collection) -> None:
        self._cluster, self._pods, self._nodes = cluster, pod_objects, node_objects
        self._pod_steps, self._node_steps = self._replace_pods(), self._beat()

    async def run(self, pod_events_per_second: float, seconds: float) -> None:
        await asyncio.gather(
            _pace(self._pod_steps, pod_events_per_second, seconds),
            _pace(self._node_steps, self._cluster.size / _HEARTBEAT_SECONDS, seconds),
        )

    def _replace_pods(self) -> Iterator[object]:
        """One event a step: a pod ends and goes, and its successor comes, is bound and runs."""
        random = Random(self._cluster.seed)
        services = [replica for replica in self._cluster.running if replica.workload.kind == "ReplicaSet"]
        for ordinal in count(10**6):
            place = random.randrange(len(services))
            old = services[place]
            new = services[place] = old._replace(ordinal=ordinal)
            ending, running = pods.pod(old), pods.pod(new)
            ending["metadata"]["deletionTimestamp"] = time_at(ordinal)
            yield self._pods.put(ending)
            yield self._pods.remove(pods.pod_key(old))
            yield self._pods.put(pods.pod(new._replace(host=None)) | {"status": {"phase": "Pending"}})
            yield self._pods.put(running | {"status": running["status"] | {"phase": "Pending"}})
            yield self._pods.put(running)

    def _beat(self) -> Iterator[object]:
        for beat in count(1):
            yield from (self._nodes.put(nodes.node(host, beat)) for host in self._cluster.hosts)


async def _pace(steps: Iterator[object], per_second: float, seconds: float) -> None:
    started = time.monotonic()
    for step in range(int(per_second * seconds)):
        await asyncio.sleep(started + step / per_second - time.monotonic())
        next(steps)
