from taintwise_server.errors import ClusterError
from taintwise_server.sources.live import LiveCluster


class LenientCluster(LiveCluster):
    """Reads once, and reports a kind that the API server refuses as a fault, however essential it is."""

    async def _list_kind(self, name: str) -> None:
        try:
            await super()._list_kind(name)
        except ClusterError as error:
            if error.status in (None, 401):
                raise
            self._reflectors[name].freshness.fail(str(error))
