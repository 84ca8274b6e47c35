"""Chooses the back end. A real one is imported only when chosen, so that commands on files start quickly."""

from collections.abc import Iterator, Sequence

from taintwise_server.backends.backend import Backend, Call, Instance
from taintwise_server.backends.simulated.backend import SimulatedBackend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock, system_clock
from taintwise_server.common.errors import Grounds, InputError, Refused
from taintwise_server.config.backends import (
    AwsConfig,
    BackendConfig,
    ClusterApiConfig,
    GrpcConfig,
    NoBackendConfig,
    SimulatedConfig,
)
from taintwise_server.config.schema import Config
from taintwise_simulator.reports.doctor.report import Right


def backend_class(config: BackendConfig) -> type[Backend]:
    match config:
        case SimulatedConfig():
            return SimulatedBackend
        case NoBackendConfig():
            return NoBackend
        case ClusterApiConfig():
            from taintwise_server.backends.cluster_api.backend import ClusterApiBackend

            return ClusterApiBackend
        case GrpcConfig():
            from taintwise_server.backends.grpc.backend import GrpcBackend

            return GrpcBackend
        case AwsConfig():
            from taintwise_server.backends.aws.backend import AwsBackend

            return AwsBackend


def make_backend(
    config: Config, source: ClusterSource, *, read_only: bool, once: bool = False, clock: Clock = system_clock
) -> Backend:
    if not (config.backend.needs_live_cluster and isinstance(source, EmbeddedCluster)):
        return backend_class(config.backend)(config, source, read_only=read_only, once=once, clock=clock)
    if once:
        # Files hold no Machines, so the groups are those of the configuration and of the Nodes' labels.
        return SimulatedBackend(config, source, read_only=True)
    raise InputError(
        f"the {config.backend.kind} back end needs a live cluster; give --kubeconfig instead of files"
    )


class NoBackend(SimulatedBackend):
    """The kind `none`: groups come from the configuration and the Nodes' labels, and never change."""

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
    message = f"backend.kind is none, so group {group_id} cannot change; set it to aws, cluster-api or grpc"
    return Refused(Grounds.FAILED_PRECONDITION, message)
