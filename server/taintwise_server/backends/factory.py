from taintwise_server.backends.backend import Backend
from taintwise_server.backends.simulated.backend import SimulatedBackend
from taintwise_server.config.schema import Config
from taintwise_server.sources.source import ClusterSource


def make_backend(config: Config, source: ClusterSource, *, read_only: bool) -> Backend:
    return SimulatedBackend(config, source, read_only=read_only)
