"""A real kill -9 of the server, as soon as one of its writes shows."""

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from tests.support.cluster_api import GPU
from tests.support.programs import eventually
from tests.support.server import Server


def test_an_order_and_a_deletion_each_happen_once(control_plane, capi, tmp_path):
    capi.running("a", "b", "c")
    deletion = {"id": GPU, "nodes": [{"name": "b"}]}
    config = {"backend": {"kind": "cluster-api"}}
    with Server(tmp_path, "--kubeconfig", control_plane.kubeconfig, config=config) as server:
        unanswered = server.stub.NodeGroupDeleteNodes.future(pb.NodeGroupDeleteNodesRequest(**deletion))
        eventually(lambda: capi.replicas() < 3, "the deletion", interval=0)
        server.restart().call("NodeGroupDeleteNodes", **deletion)
        capi.reconcile()
        assert (capi.replicas(), capi.machines()) == (2, ["a", "c"])

        eventually(lambda: len(server.instances(GPU)) == 2, "the Machine to go")
        unanswered = server.stub.NodeGroupIncreaseSize.future(
            pb.NodeGroupIncreaseSizeRequest(id=GPU, delta=2)
        )
        eventually(lambda: capi.replicas() > 2, "the order", interval=0)
        server.restart()
        unanswered.cancel()
        assert server.target(GPU) == capi.replicas() == 4
