"""Runs and ends the pods of simulated nodes, so that workloads and disruption budgets see them as healthy."""

from http import HTTPStatus

from taintwise_server.backends.simulated.machines import is_simulated
from taintwise_server.cache.live import LiveCluster
from taintwise_server.common.clock import Clock, system_clock
from taintwise_server.common.controller import Controller
from taintwise_server.common.errors import ClusterError
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod

# The pod has changed or gone, and its next event brings it here again.
_OVERTAKEN = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


class SimulatedKubelet:
    def __init__(self, cluster: LiveCluster, clock: Clock = system_clock) -> None:
        self._api, self._store, self._clock = cluster.api, cluster.store, clock
        self.controller = Controller("simulated kubelet", self._reconcile)
        self._store.subscribe(Pod, self._pod_changed)

    def _pod_changed(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and pod.spec.node_name and (pod.status.phase == "Pending" or pod.metadata.deletion_timestamp):
            self.controller.enqueue(pod.key)

    async def _reconcile(self, key: str) -> None:
        try:
            await self._advance(key)
        except ClusterError as error:
            if error.status not in _OVERTAKEN:
                raise

    async def _advance(self, key: str) -> None:
        pod = self._store.of(Pod).get(key)
        if pod is None:
            return
        node = self._store.of(Node).get(pod.spec.node_name)
        if node is None:
            # The scheduler's watch may be ahead of ours.
            self.controller.enqueue_after(key, 1)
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
            "lastTransitionTime": self._clock().replace(microsecond=0),
        }
        patch = {
            "metadata": {"resourceVersion": pod.metadata.resource_version},
            "status": {"phase": "Running", "conditions": [ready]},
        }
        await self._api.request(
            "PATCH", f"{path}/status", patch, content_type="application/strategic-merge-patch+json"
        )
