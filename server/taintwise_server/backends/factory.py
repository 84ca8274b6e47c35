"""Each back end is imported only when it is chosen, so that commands on files start quickly."""

from taintwise_server.backends.backend import Backend
from taintwise_server.backends.none import NoBackend
from taintwise_server.backends.simulated.backend import SimulatedBackend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock, system_clock
from taintwise_server.common.errors import InputError
from taintwise_server.config.schema import Config


def make_backend(
    config: Config, source: ClusterSource, *, read_only: bool, once: bool = False, clock: Clock = system_clock
) -> Backend:
    """`read_only`: it does no housekeeping. `once`: it reads its groups one time, or raises ClusterError."""
    if config.backend.kind == "grpc":
        from taintwise_server.backends.grpc.backend import GrpcBackend

        return GrpcBackend(config, source.store, once=once)
    if config.backend.kind == "none":
        return NoBackend(config, source)
    if config.backend.kind == "simulated":
        return SimulatedBackend(config, source, read_only=read_only, clock=clock)
    if config.backend.kubeconfig or not isinstance(source, EmbeddedCluster):
        from taintwise_server.backends.cluster_api.backend import ClusterApiBackend

        return ClusterApiBackend(config, source, once=once)
    if once:
        # Files hold no Machines, so the groups are those of the configuration and of the Nodes' labels.
        return SimulatedBackend(config, source, read_only=True)
    raise InputError("the cluster-api back end needs a live cluster; give --kubeconfig instead of files")
