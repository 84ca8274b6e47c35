"""Runs and ends the pods of simulated nodes, so that workloads and disruption budgets see them as healthy."""

import asyncio
import logging
from http import HTTPStatus

from taintwise_server.backends.simulated.identity import is_simulated
from taintwise_server.clock import system_clock
from taintwise_server.errors import ClusterError
from taintwise_server.sources.live import LiveCluster
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod

_RETRY_SECONDS = 5
# The pod has changed or gone, and its next event brings it here again.
_OVERTAKEN = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
_log = logging.getLogger(__name__)


class SimulatedKubelet:
    def __init__(self, cluster: LiveCluster) -> None:
        self._api, self._store = cluster.api, cluster.store
        self._due: asyncio.Queue[str] = asyncio.Queue()

    async def run(self) -> None:
        self._store.subscribe(Pod, self._pod_changed)
        while True:
            key = await self._due.get()
            try:
                await self._advance(key)
            except ClusterError as error:
                if error.status not in _OVERTAKEN:
                    _log.warning("the simulated kubelet cannot update pod %s: %s", key, error)
                    self._due.put_nowait(key)
                    await asyncio.sleep(_RETRY_SECONDS)

    def _pod_changed(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and pod.spec.node_name and (pod.status.phase == "Pending" or pod.metadata.deletion_timestamp):
            self._due.put_nowait(pod.key)

    async def _advance(self, key: str) -> None:
        pod = self._store.of(Pod).get(key)
        if pod is None:
            return
        node = self._store.of(Node).get(pod.spec.node_name)
        if node is None:
            # The scheduler's watch may be ahead of ours.
            asyncio.get_running_loop().call_later(1, self._due.put_nowait, key)
        elif is_simulated(node):
            path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
            if pod.metadata.deletion_timestamp:
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata.uid}}
                await self._api.request("DELETE", path, options)
            elif pod.status.phase == "Pending":
                await self._start(path, pod)

    async def _start(self, path: str, pod: Pod) -> None:
        ready = {
            "type": "Ready",
            "status": "True",
            "lastTransitionTime": system_clock().replace(microsecond=0),
        }
        patch = {
            "metadata": {"resourceVersion": pod.metadata.resource_version},
            "status": {"phase": "Running", "conditions": [ready]},
        }
        await self._api.request(
            "PATCH", f"{path}/status", patch, content_type="application/strategic-merge-patch+json"
        )
