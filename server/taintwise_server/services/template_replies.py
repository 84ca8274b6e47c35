"""A template as the autoscaler reads it, in the fields of every release at once."""

from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupTemplateNodeInfoResponse as Reply
from taintwise_server.errors import Grounds, Refused
from taintwise_server.runtime import Runtime
from taintwise_server.wire.kubernetes import node_to_wire, slice_to_wire
from taintwise_simulator.templates.machine import Machine
from taintwise_simulator.templates.report import no_template_message


class TemplateReplies:
    def __init__(self, runtime: Runtime, *, with_view: bool) -> None:
        self._runtime, self._with_view = runtime, with_view
        self._encoded: dict[str, tuple[Machine, Reply]] = {}

    def reply(self, group_id: str) -> Reply:
        template = self._runtime.fleet.template(group_id)
        if template is None:
            # The one status that every release takes quietly, falling back on a node of the group.
            raise Refused(Grounds.UNIMPLEMENTED, no_template_message(group_id))
        machine = template.machine
        known = self._encoded.get(group_id)
        if known is None or known[0] != machine:
            known = self._encoded[group_id] = (machine, _encode(machine))
        return known[1]


def _encode(machine: Machine) -> Reply:
    node = node_to_wire(machine.node)
    slices = [slice_to_wire(slice_).SerializeToString() for slice_ in machine.slices]
    return Reply(nodeInfo=node, nodeBytes=node.SerializeToString(), resourceSliceBytes=slices)
