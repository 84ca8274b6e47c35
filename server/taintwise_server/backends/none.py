"""The back end `none`: groups come from the configuration and the Nodes' labels, and never change."""

from collections.abc import Iterator, Sequence

from taintwise_server.backends.backend import Call, Instance
from taintwise_server.backends.simulated.backend import SimulatedBackend
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.config.schema import Config
from taintwise_simulator.reports.doctor.report import Right


class NoBackend(SimulatedBackend):
    def _set_up(self, config: Config) -> None:
        self._read_only = True
        super()._set_up(config)

    @classmethod
    def needed_rights(cls, config: Config) -> Iterator[Right]:
        return iter(())

    async def increase(self, group_id: str, count: int, call: Call) -> None:
        raise _refusal(group_id)

    async def cancel(self, group_id: str, count: int, call: Call) -> None:
        raise _refusal(group_id)

    async def delete(self, group_id: str, instances: Sequence[Instance], call: Call) -> None:
        raise _refusal(group_id)


def _refusal(group_id: str) -> Refused:
    message = f"backend.kind is none, so group {group_id} cannot change; set it to cluster-api or grpc"
    return Refused(Grounds.FAILED_PRECONDITION, message)
