"""The autoscaler's CloudProvider service. Every read is answered from memory."""

from collections.abc import Callable
from typing import TypeVar

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_protos.autoscaler.externalgrpc_pb2_grpc import (
    CloudProviderServicer,
    add_CloudProviderServicer_to_server,
)
from taintwise_server.api.services import provider_replies
from taintwise_server.api.services.group_options import OptionReplies
from taintwise_server.api.services.hosting import Context, is_probe, may_refuse
from taintwise_server.api.services.provider_replies import TemplateReplies, group_to_wire, instance_to_wire
from taintwise_server.backends.backend import Backend, BackendGroup
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.groups.leadership import Leadership
from taintwise_server.groups.order_ahead import OrderAhead
from taintwise_server.groups.registry import NodeGroupRegistry, gpu_label_of
from taintwise_server.groups.resize.guards import NodeRef
from taintwise_server.groups.resize.scaler import Scaler, group_of_placeholder, placeholders

Reply = TypeVar("Reply")
_NOT_OURS = pb.NodeGroupForNodeResponse(nodeGroup=pb.NodeGroup())


class ProviderService(CloudProviderServicer):
    descriptor = pb.DESCRIPTOR.services_by_name["CloudProvider"]
    add_to = add_CloudProviderServicer_to_server

    def __init__(
        self,
        registry: NodeGroupRegistry,
        backend: Backend,
        scaler: Scaler,
        orders: OrderAhead,
        leadership: Leadership,
        check_view: Callable[[], None] | None = None,
    ) -> None:
        """`check_view` raises Refused while the autoscaler must not act. None: there is no view."""
        self._registry, self._backend, self._scaler, self._orders = registry, backend, scaler, orders
        self._leadership, self._check_view, self._upstream = leadership, check_view, backend.upstream
        self._templates = TemplateReplies(registry, with_view=check_view is not None)
        self._owners: dict[str, tuple[BackendGroup, pb.NodeGroupForNodeResponse]] = {}
        self._options = OptionReplies(self._upstream)

    @may_refuse
    async def Refresh(self, request: pb.RefreshRequest, context: Context) -> pb.RefreshResponse:
        self._note_caller(context)
        if self._check_view:
            self._scaler.check_fresh()
            self._check_view()
        return pb.RefreshResponse()

    async def Cleanup(self, request: pb.CleanupRequest, context: Context) -> pb.CleanupResponse:
        """The autoscaler is stopping, and the other replica's may take over."""
        if not is_probe(context):
            self._leadership.resign()
        return pb.CleanupResponse()

    async def NodeGroups(self, request: pb.NodeGroupsRequest, context: Context) -> pb.NodeGroupsResponse:
        return pb.NodeGroupsResponse(
            nodeGroups=[group_to_wire(group) for _, group in sorted(self._registry.groups.items())]
        )

    async def NodeGroupForNode(
        self, request: pb.NodeGroupForNodeRequest, context: Context
    ) -> pb.NodeGroupForNodeResponse:
        # The hot path: once a loop for each node, one call after another.
        node, membership = request.node, self._registry.membership
        group_id = membership.group_of(node.providerID, node.name, node.labels)
        group_id = group_id or group_of_placeholder(node.providerID)
        if group_id is None or group_id not in membership.groups:
            return _NOT_OURS
        group, known = membership.groups[group_id], self._owners.get(group_id)
        if known is None or known[0] is not group:
            known = self._owners[group_id] = (
                group,
                pb.NodeGroupForNodeResponse(nodeGroup=group_to_wire(group)),
            )
        return known[1]

    @may_refuse
    async def NodeGroupNodes(
        self, request: pb.NodeGroupNodesRequest, context: Context
    ) -> pb.NodeGroupNodesResponse:
        group = self._scaler.group(request.id)
        instances = (*group.instances, *placeholders(group))
        return pb.NodeGroupNodesResponse(
            instances=(instance_to_wire(i, self._registry.node_of(i)) for i in instances)
        )

    @may_refuse
    async def NodeGroupTemplateNodeInfo(
        self, request: pb.NodeGroupTemplateNodeInfoRequest, context: Context
    ) -> pb.NodeGroupTemplateNodeInfoResponse:
        group_id = self._scaler.group(request.id).id
        return self._templates.reply(
            group_id, self._upstream.template_reply(group_id) if self._upstream else None
        )

    @may_refuse
    async def NodeGroupGetOptions(
        self, request: pb.NodeGroupAutoscalingOptionsRequest, context: Context
    ) -> pb.NodeGroupAutoscalingOptionsResponse:
        return await self._options.reply(self._scaler.group(request.id), request)

    @may_refuse
    async def NodeGroupTargetSize(
        self, request: pb.NodeGroupTargetSizeRequest, context: Context
    ) -> pb.NodeGroupTargetSizeResponse:
        return pb.NodeGroupTargetSizeResponse(targetSize=self._scaler.group(request.id).target_size)

    @may_refuse
    async def NodeGroupIncreaseSize(
        self, request: pb.NodeGroupIncreaseSizeRequest, context: Context
    ) -> pb.NodeGroupIncreaseSizeResponse:
        self._note_caller(context)
        await self._orders.increase(request.id, request.delta, request.SerializeToString())
        return pb.NodeGroupIncreaseSizeResponse()

    @may_refuse
    async def NodeGroupDecreaseTargetSize(
        self, request: pb.NodeGroupDecreaseTargetSizeRequest, context: Context
    ) -> pb.NodeGroupDecreaseTargetSizeResponse:
        self._note_caller(context)
        await self._scaler.decrease_target(request.id, request.delta, request.SerializeToString())
        return pb.NodeGroupDecreaseTargetSizeResponse()

    @may_refuse
    async def NodeGroupDeleteNodes(
        self, request: pb.NodeGroupDeleteNodesRequest, context: Context
    ) -> pb.NodeGroupDeleteNodesResponse:
        self._note_caller(context)
        refs = [NodeRef(node.providerID, node.name) for node in request.nodes]
        await self._scaler.delete(request.id, refs, request.SerializeToString())
        return pb.NodeGroupDeleteNodesResponse()

    @may_refuse
    async def GPULabel(self, request: pb.GPULabelRequest, context: Context) -> pb.GPULabelResponse:
        if self._upstream and self._registry.config.gpu_label is None:
            return _if_known(self._upstream.gpu_label)
        return pb.GPULabelResponse(label=gpu_label_of(self._registry, self._backend))

    @may_refuse
    async def GetAvailableGPUTypes(
        self, request: pb.GetAvailableGPUTypesRequest, context: Context
    ) -> pb.GetAvailableGPUTypesResponse:
        if self._upstream and self._registry.config.gpu_label is None:
            return _if_known(self._upstream.gpu_types)
        label, response = gpu_label_of(self._registry, self._backend), pb.GetAvailableGPUTypesResponse()
        for template in filter(None, map(self._registry.template, list(self._registry.groups))):
            if gpu_type := template.machine.node.labels.get(label):
                response.gpuTypes.get_or_create(gpu_type)
        return response

    @may_refuse
    async def PricingNodePrice(
        self, request: pb.PricingNodePriceRequest, context: Context
    ) -> pb.PricingNodePriceResponse:
        if (
            self._upstream
            and provider_replies.group_priced(self._registry, request) not in self._priced_here()
        ):
            return await self._upstream.node_price(request)
        return pb.PricingNodePriceResponse(price=provider_replies.node_price(self._registry, request))

    @may_refuse
    async def PricingPodPrice(
        self, request: pb.PricingPodPriceRequest, context: Context
    ) -> pb.PricingPodPriceResponse:
        if self._upstream and not self._priced_here():
            return await self._upstream.pod_price(request)
        return pb.PricingPodPriceResponse(price=provider_replies.pod_price(self._registry, request))

    def _note_caller(self, context: Context) -> None:
        if not is_probe(context):
            self._leadership.note_call()

    def _priced_here(self) -> set[str]:
        return {entry.id for entry in self._registry.config.node_groups if entry.hourly_price is not None}


def _if_known(reply: Reply | None) -> Reply:
    """The autoscaler would keep a guess for good, but asks again after an error."""
    if reply is None:
        raise Refused(Grounds.UNAVAILABLE, "the upstream provider has not answered this yet")
    return reply
