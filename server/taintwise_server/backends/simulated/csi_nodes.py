"""The CSINode that a kubelet makes for its Node. Autoscaler 1.37 fails its loop on a Node without one."""

import logging
from collections.abc import Awaitable, Iterable
from http import HTTPStatus

from taintwise_server.backends.simulated.identity import SIMULATED_LABEL
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError
from taintwise_server.config.schema import SimulatedCsiDriver
from taintwise_simulator.objects.storage import CSINode

_log = logging.getLogger(__name__)


class CsiNodes:
    """Nodes do without where the API server forbids these, as the roles of earlier releases do."""

    def __init__(self, source: ClusterSource) -> None:
        self._source = source
        self._has_warned = False

    async def create(self, node_name: str, drivers: Iterable[SimulatedCsiDriver]) -> None:
        entries = [{"name": d.name, "nodeID": node_name, "topologyKeys": sorted(d.topology)} for d in drivers]
        manifest = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSINode",
            "metadata": {"name": node_name, "labels": {SIMULATED_LABEL: "true"}},
            "spec": {"drivers": entries},
        }
        await self._write(self._source.create(manifest))

    async def delete(self, node_name: str) -> None:
        await self._write(self._source.delete(CSINode, node_name))

    async def _write(self, write: Awaitable[object]) -> None:
        try:
            await write
        except ClusterError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.FORBIDDEN):
                raise
            if error.status == HTTPStatus.FORBIDDEN and not self._has_warned:
                self._has_warned = True
                _log.warning("simulated nodes go without the CSINodes that autoscaler 1.37 needs: %s", error)
