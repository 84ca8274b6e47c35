from types import SimpleNamespace

from taintwise_protos.autoscaler.externalgrpc_pb2 import RefreshRequest
from taintwise_server.app.ports import provider_service
from taintwise_server.app.runtime import open_runtime
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.config import example
from taintwise_server.config.schema import Config


async def test_only_the_autoscalers_refresh_makes_a_replica_the_writer():
    async with open_runtime(Config(), ClusterOrigin(files=(example.CLUSTER,)), serving=True) as runtime:
        is_writer = []
        for metadata in ([("taintwise-probe", "true")], [("user-agent", "grpc-go")]):
            await provider_service(runtime).Refresh(
                RefreshRequest(), SimpleNamespace(invocation_metadata=metadata.copy)
            )
            is_writer.append(runtime.leadership.is_leader)

    assert is_writer == [False, True]
