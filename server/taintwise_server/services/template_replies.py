"""A template as the autoscaler reads it, in the fields of every release at once."""

from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupTemplateNodeInfoResponse as Reply
from taintwise_server.backends.grpc import unknown_fields
from taintwise_server.errors import Grounds, Refused
from taintwise_server.runtime import Runtime
from taintwise_server.wire.kubernetes import node_to_wire, slice_to_wire
from taintwise_simulator.devices.extended import with_usable_extended_resources
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.templates.report import no_template_message
from taintwise_simulator.templates.template import Template, less_room


class TemplateReplies:
    def __init__(self, runtime: Runtime, *, with_view: bool) -> None:
        self._runtime, self._with_view = runtime, with_view
        self._encoded: dict[str, tuple[object, Reply]] = {}

    def reply(self, group_id: str, upstream: Reply | None = None) -> Reply:
        """`upstream` is the reply of the provider that we stand in front of."""
        template = self._runtime.registry.template(group_id)
        if template is None:
            # The one status that every release takes quietly, falling back on a node of the group.
            raise Refused(Grounds.UNIMPLEMENTED, no_template_message(group_id))
        # An autoscaler that sees the template's slices counts their devices itself.
        classes = {} if self._with_view else dict(self._runtime.source.store.of(DeviceClass))
        inputs, known = (template.machine, template.daemons, classes, upstream), self._encoded.get(group_id)
        if known is None or known[0] != inputs:
            reply = _encode(template, classes)
            reply = reply if upstream is None else unknown_fields.restore(reply, upstream)
            known = self._encoded[group_id] = (inputs, reply)
        return known[1]


def _encode(template: Template, classes: dict[str, DeviceClass]) -> Reply:
    # The autoscaler charges each DaemonSet what its spec asks for, and no more.
    node = node_to_wire(less_room(with_usable_extended_resources(template, classes), template.daemons.excess))
    slices = [slice_to_wire(slice_).SerializeToString() for slice_ in template.machine.slices]
    return Reply(nodeInfo=node, nodeBytes=node.SerializeToString(), resourceSliceBytes=slices)
