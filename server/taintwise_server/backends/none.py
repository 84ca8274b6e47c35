"""The back end `none`: groups come from the configuration and the Nodes' labels, and never change."""

from collections.abc import Sequence

from taintwise_server.backends.backend import Call, Instance
from taintwise_server.backends.simulated.backend import SimulatedBackend
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.config.schema import Config


class NoBackend(SimulatedBackend):
    def __init__(self, config: Config, source: ClusterSource) -> None:
        super().__init__(config, source, read_only=True)

    async def increase(self, group_id: str, count: int, call: Call) -> None:
        raise _refusal(group_id)

    async def cancel(self, group_id: str, count: int, call: Call) -> None:
        raise _refusal(group_id)

    async def delete(self, group_id: str, instances: Sequence[Instance], call: Call) -> None:
        raise _refusal(group_id)


def _refusal(group_id: str) -> Refused:
    message = f"backend.kind is none, so group {group_id} cannot change; set it to what runs the machines"
    return Refused(Grounds.FAILED_PRECONDITION, message)
