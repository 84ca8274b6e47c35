import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from taintwise_protos.taintwise.v1 import engine_pb2, engine_pb2_grpc
from taintwise_server.api.services.engine import LARGEST_REQUEST
from tests.server.app.observed import ObservedServer, grpc_health
from tests.support.programs import free_port
from tests.support.server import Provider


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    address = f"127.0.0.1:{free_port()}"
    with ObservedServer(tmp_path_factory.mktemp("engine"), "--example", "--engine-listen", address) as server:
        server.apart = Provider(address)
        yield server


def test_both_listeners_answer_and_count_the_engines_calls(server):
    for channel in (server.channel, server.apart.channel):
        reply = engine_pb2_grpc.EngineStub(channel).ListNodeGroups(
            engine_pb2.ListNodeGroupsRequest(), timeout=60
        )
        assert [group.id for group in reply.node_groups] == ["cpu", "gpu"]
        assert grpc_health(channel, "taintwise.v1.Engine") == "SERVING"

    assert server.metric("calls_total", service="Engine", method="ListNodeGroups", code="OK") == 2


def test_its_own_listener_has_nothing_that_changes_a_group(server):
    services = set(ProtoReflectionDescriptorDatabase(server.apart.channel).get_services())
    code, _ = server.apart.refusal("NodeGroupDeleteNodes", id="gpu", nodes=[{"name": "gpu-a"}])

    assert services == {
        "taintwise.v1.Engine",
        "grpc.health.v1.Health",
        "grpc.reflection.v1alpha.ServerReflection",
    }
    assert (code, server.target()) == (grpc.StatusCode.UNIMPLEMENTED, 1)


def test_its_own_listener_does_not_buffer_what_only_the_expander_needs(server):
    with pytest.raises(grpc.RpcError) as refusal:
        server.apart.channel.unary_unary("/taintwise.v1.Engine/ListNodeGroups")(
            bytes(3 * LARGEST_REQUEST), timeout=60
        )

    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
