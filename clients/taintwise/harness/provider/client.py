"""The provider as its checks call it."""

import uuid
from functools import cached_property
from typing import Any

from taintwise.harness.checks import CheckFailed, CheckSkipped
from taintwise.harness.grpcurl import Service
from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.kube.protobuf import node_from_wire
from taintwise_simulator.objects.node import Node

SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"]
# No real group or node has this name.
MADE_UP = f"taintwise-harness-{uuid.uuid4()}"
FOREIGN_NODE = {"providerID": f"made-up://{MADE_UP}", "name": MADE_UP}


class Provider(Service):
    @cached_property
    def groups(self) -> list[pb.NodeGroup]:
        return list(self.call("NodeGroups").nodeGroups)

    def target_size(self, group_id: str) -> int:
        return int(self.call("NodeGroupTargetSize", id=group_id).targetSize)

    def instances(self, group_id: str) -> list[pb.Instance]:
        return list(self.call("NodeGroupNodes", id=group_id).instances)

    def owner(self, node: dict[str, Any]) -> str:
        return str(self.call("NodeGroupForNode", node=node).nodeGroup.id)

    def template(self, group_id: str) -> tuple[Node, pb.NodeGroupTemplateNodeInfoResponse]:
        reply = self.call_if_implemented("NodeGroupTemplateNodeInfo", id=group_id)
        if reply is None:
            raise CheckSkipped("the group has no template yet")
        try:
            return node_from_wire(reply.nodeBytes), reply
        except ValueError as error:
            raise CheckFailed(f"nodeBytes is {error}") from None
