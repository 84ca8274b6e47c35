"""Each back end is imported only when it is chosen, so that commands on files start quickly."""

from taintwise_server.backends.backend import Backend
from taintwise_server.backends.none import NoBackend
from taintwise_server.backends.simulated.backend import SimulatedBackend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock, system_clock
from taintwise_server.common.errors import InputError
from taintwise_server.config.backends import (
    BackendConfig,
    ClusterApiConfig,
    GrpcConfig,
    NoBackendConfig,
    SimulatedConfig,
)
from taintwise_server.config.schema import Config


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
