"""The autoscaler's CloudProvider service. Every read is answered from memory."""

import logging
from collections.abc import Callable

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_protos.autoscaler.externalgrpc_pb2_grpc import CloudProviderServicer
from taintwise_server.backends.backend import BackendGroup, Instance, InstanceState
from taintwise_server.config.schema import GroupOptions
from taintwise_server.errors import Grounds, Refused
from taintwise_server.runtime import Runtime
from taintwise_server.scaler import NodeRef
from taintwise_server.services import group_options, prices
from taintwise_server.services.refusals import Context, may_refuse
from taintwise_server.services.template_replies import TemplateReplies

_STATES = {
    InstanceState.CREATING: pb.InstanceStatus.instanceCreating,
    InstanceState.RUNNING: pb.InstanceStatus.instanceRunning,
    InstanceState.DELETING: pb.InstanceStatus.instanceDeleting,
}
_OUT_OF_RESOURCES, _OTHER_ERROR = 1, 99
_NOT_OURS = pb.NodeGroupForNodeResponse(nodeGroup=pb.NodeGroup())
_log = logging.getLogger(__name__)


class ProviderService(CloudProviderServicer):
    def __init__(self, runtime: Runtime, check_view: Callable[[], None] | None = None) -> None:
        """`check_view` raises Refused while the autoscaler must not act. None: there is no view."""
        self._runtime, self._fleet, self._scaler = runtime, runtime.fleet, runtime.scaler
        self._check_view = check_view
        self._templates = TemplateReplies(runtime, with_view=check_view is not None)
        self._owners: dict[str, tuple[BackendGroup, pb.NodeGroupForNodeResponse]] = {}
        self._options_ignored: set[str] = set()

    @may_refuse
    async def Refresh(self, request: pb.RefreshRequest, context: Context) -> pb.RefreshResponse:
        self._runtime.note_refresh()
        if self._check_view:
            self._check_view()
        return pb.RefreshResponse()

    async def Cleanup(self, request: pb.CleanupRequest, context: Context) -> pb.CleanupResponse:
        """The autoscaler is stopping. We hold nothing on its behalf, and must serve it when it is back."""
        return pb.CleanupResponse()

    async def NodeGroups(self, request: pb.NodeGroupsRequest, context: Context) -> pb.NodeGroupsResponse:
        return pb.NodeGroupsResponse(
            nodeGroups=[_group(group) for _, group in sorted(self._fleet.groups.items())]
        )

    async def NodeGroupForNode(
        self, request: pb.NodeGroupForNodeRequest, context: Context
    ) -> pb.NodeGroupForNodeResponse:
        # The hot path: once a loop for each node, one call after another.
        node, membership = request.node, self._fleet.membership
        group_id = membership.group_of(node.providerID, node.name, node.labels)
        if group_id is None:
            return _NOT_OURS
        group, known = membership.groups[group_id], self._owners.get(group_id)
        if known is None or known[0] is not group:
            known = self._owners[group_id] = (group, pb.NodeGroupForNodeResponse(nodeGroup=_group(group)))
        return known[1]

    @may_refuse
    async def NodeGroupNodes(
        self, request: pb.NodeGroupNodesRequest, context: Context
    ) -> pb.NodeGroupNodesResponse:
        return pb.NodeGroupNodesResponse(
            instances=map(self._instance, self._scaler.group(request.id).instances)
        )

    @may_refuse
    async def NodeGroupTemplateNodeInfo(
        self, request: pb.NodeGroupTemplateNodeInfoRequest, context: Context
    ) -> pb.NodeGroupTemplateNodeInfoResponse:
        return self._templates.reply(self._scaler.group(request.id).id)

    @may_refuse
    async def NodeGroupGetOptions(
        self, request: pb.NodeGroupAutoscalingOptionsRequest, context: Context
    ) -> pb.NodeGroupAutoscalingOptionsResponse:
        group = self._scaler.group(request.id)
        if group.options == GroupOptions():
            raise Refused(Grounds.UNIMPLEMENTED, f"group {group.id} overrides no option")
        if not group_options.can_take_options(request.defaults):
            message = (
                f"the options of group {group.id} are ignored: in 1.35 and 1.36 any per-group option "
                "leaves new nodes no time to start. Use the autoscaler's flags instead"
            )
            if group.id not in self._options_ignored:
                self._options_ignored.add(group.id)
                _log.warning("%s", message)
            raise Refused(Grounds.UNIMPLEMENTED, message)
        options = group_options.override(request.defaults, group.options)
        return pb.NodeGroupAutoscalingOptionsResponse(nodeGroupAutoscalingOptions=options)

    @may_refuse
    async def NodeGroupTargetSize(
        self, request: pb.NodeGroupTargetSizeRequest, context: Context
    ) -> pb.NodeGroupTargetSizeResponse:
        return pb.NodeGroupTargetSizeResponse(targetSize=self._scaler.group(request.id).target_size)

    @may_refuse
    async def NodeGroupIncreaseSize(
        self, request: pb.NodeGroupIncreaseSizeRequest, context: Context
    ) -> pb.NodeGroupIncreaseSizeResponse:
        await self._scaler.increase(request.id, request.delta)
        return pb.NodeGroupIncreaseSizeResponse()

    @may_refuse
    async def NodeGroupDecreaseTargetSize(
        self, request: pb.NodeGroupDecreaseTargetSizeRequest, context: Context
    ) -> pb.NodeGroupDecreaseTargetSizeResponse:
        await self._scaler.decrease_target(request.id, request.delta)
        return pb.NodeGroupDecreaseTargetSizeResponse()

    @may_refuse
    async def NodeGroupDeleteNodes(
        self, request: pb.NodeGroupDeleteNodesRequest, context: Context
    ) -> pb.NodeGroupDeleteNodesResponse:
        await self._scaler.delete(request.id, [NodeRef(node.providerID, node.name) for node in request.nodes])
        return pb.NodeGroupDeleteNodesResponse()

    async def GPULabel(self, request: pb.GPULabelRequest, context: Context) -> pb.GPULabelResponse:
        """Empty unless configured: a node with this label and only DRA devices would count as unready."""
        return pb.GPULabelResponse(label=self._runtime.config.gpu_label)

    async def GetAvailableGPUTypes(
        self, request: pb.GetAvailableGPUTypesRequest, context: Context
    ) -> pb.GetAvailableGPUTypesResponse:
        response = pb.GetAvailableGPUTypesResponse()
        for template in filter(None, map(self._fleet.template, list(self._fleet.groups))):
            if gpu_type := template.machine.node.labels.get(self._runtime.config.gpu_label):
                response.gpuTypes.get_or_create(gpu_type)
        return response

    @may_refuse
    async def PricingNodePrice(
        self, request: pb.PricingNodePriceRequest, context: Context
    ) -> pb.PricingNodePriceResponse:
        return pb.PricingNodePriceResponse(price=prices.node_price(self._fleet, request))

    @may_refuse
    async def PricingPodPrice(
        self, request: pb.PricingPodPriceRequest, context: Context
    ) -> pb.PricingPodPriceResponse:
        return pb.PricingPodPriceResponse(price=prices.pod_price(self._fleet, request))

    def _instance(self, instance: Instance) -> pb.Instance:
        status = pb.InstanceStatus(instanceState=_STATES[instance.state])
        if error := instance.error:
            error_class = _OUT_OF_RESOURCES if error.out_of_resources else _OTHER_ERROR
            info = pb.InstanceErrorInfo(
                errorCode=error.code, errorMessage=error.message, instanceErrorClass=error_class
            )
            status.errorInfo.CopyFrom(info)
        # Spelt as on the Node, even if empty: the autoscaler deletes a machine whose id it finds on no Node.
        node = self._fleet.node_of(instance)
        return pb.Instance(id=node.spec.provider_id if node else instance.id, status=status)


def _group(group: BackendGroup) -> pb.NodeGroup:
    debug = f"{group.id} (min {group.min_size}, max {group.max_size})"
    return pb.NodeGroup(id=group.id, minSize=group.min_size, maxSize=group.max_size, debug=debug)
