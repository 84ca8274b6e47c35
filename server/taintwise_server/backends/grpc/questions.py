"""Options and prices. They depend on what the autoscaler asks, so they cannot be polled beforehand.

Each answer is remembered, and renewed in the background when it is asked for again.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import PassedOn
from taintwise_server.backends.grpc.upstream import UNANSWERED, Upstream
from taintwise_server.common.clock import monotonic
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.common.tasks import Tasks
from taintwise_simulator.objects.node import HOSTNAME_LABEL, Node

Reply = TypeVar("Reply", bound=Message)
Priced = TypeVar("Priced", pb.PricingNodePriceRequest, pb.PricingPodPriceRequest)
# How long a new question may wait, and only while the upstream has been answering within that time.
_PATIENCE_SECONDS = 0.25
_MOST_REMEMBERED = 10_000
_HOUR = 3600


@dataclass
class _Question:
    asked_at: float = 0
    asking: asyncio.Task[None] | None = None
    answer: Message | PassedOn | None = None


class Questions:
    def __init__(
        self,
        upstream: Upstream,
        lifetime: float,
        tasks: Tasks,
        template_reply: Callable[[str], pb.NodeGroupTemplateNodeInfoResponse | None],
    ) -> None:
        self.template_reply = template_reply
        self.gpu_label: pb.GPULabelResponse | None = None
        self.gpu_types: pb.GetAvailableGPUTypesResponse | None = None
        self._upstream, self._lifetime, self._tasks = upstream, lifetime, tasks
        self._known: dict[Hashable, _Question] = {}
        self._is_prompt = True

    async def options(
        self, request: pb.NodeGroupAutoscalingOptionsRequest
    ) -> pb.NodeGroupAutoscalingOptionsResponse:
        key = request.SerializeToString(deterministic=True)
        reply: pb.NodeGroupAutoscalingOptionsResponse = await self._ask("NodeGroupGetOptions", key, request)
        return reply

    async def node_price(self, request: pb.PricingNodePriceRequest) -> pb.PricingNodePriceResponse:
        request, node = _with_both_times(request), request.node
        labels = frozenset(item for item in node.labels.items() if item[0] != HOSTNAME_LABEL)
        key = (node.providerID, labels or node.name, _seconds(request))
        reply: pb.PricingNodePriceResponse = await self._ask("PricingNodePrice", key, request)
        return reply

    async def pod_price(self, request: pb.PricingPodPriceRequest) -> pb.PricingPodPriceResponse:
        request = _with_both_times(request)
        request.pod_bytes = request.pod_bytes or request.pod.SerializeToString()
        try:
            request.pod.ParseFromString(request.pod_bytes)
        except DecodeError:
            raise Refused(Grounds.INVALID_ARGUMENT, "pod_bytes is not a Pod") from None
        key = (hash(request.pod_bytes), _seconds(request))
        reply: pb.PricingPodPriceResponse = await self._ask("PricingPodPrice", key, request)
        return reply

    async def poll_gpus(self) -> None:
        """The autoscaler keeps these for good, and so do we."""
        if self.gpu_label is None:
            self.gpu_label = await self._ask_once("GPULabel", pb.GPULabelRequest(), pb.GPULabelResponse())
        if self.gpu_types is None and self.gpu_label is not None:
            request, empty = pb.GetAvailableGPUTypesRequest(), pb.GetAvailableGPUTypesResponse()
            self.gpu_types = await self._ask_once("GetAvailableGPUTypes", request, empty)

    async def _ask_once(self, method: str, request: Message, empty: Reply) -> Reply | None:
        try:
            reply: Reply = await self._upstream.call(method, request)
        except PassedOn as error:
            return empty if error.status == "UNIMPLEMENTED" else None
        return reply

    async def _ask(self, method: str, key: Hashable, request: Message) -> Any:
        question = self._known[method, key] = self._known.pop((method, key), _Question())
        if len(self._known) > _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        is_old = monotonic() - question.asked_at >= self._lifetime
        if question.asking is None or (question.asking.done() and is_old):
            question.asking = self._tasks.spawn(self._renew(question, method, request))
        if question.answer is None and self._is_prompt:
            await asyncio.wait([question.asking], timeout=_PATIENCE_SECONDS)
            self._is_prompt = question.asking.done()
        if isinstance(question.answer, PassedOn):
            raise PassedOn(question.answer.status, str(question.answer))
        if question.answer is None:
            raise PassedOn(
                "UNAVAILABLE", f"the provider at {self._upstream.address} has not answered {method}"
            )
        return question.answer

    async def _renew(self, question: _Question, method: str, request: Message) -> None:
        question.asked_at = monotonic()
        try:
            question.answer = await self._upstream.call(method, request)
        except PassedOn as error:
            if error.status not in UNANSWERED:
                question.answer = error
        self._is_prompt = monotonic() - question.asked_at < _PATIENCE_SECONDS


def price_request(node: Node) -> pb.PricingNodePriceRequest:
    """For the coming hour."""
    request = pb.PricingNodePriceRequest(node=external_node(node, node.spec.provider_id))
    request.startTimestamp.seconds = int(time.time())
    request.endTimestamp.seconds = request.startTimestamp.seconds + _HOUR
    return _with_both_times(request)


def external_node(node: Node, provider_id: str) -> pb.ExternalGrpcNode:
    return pb.ExternalGrpcNode(
        providerID=provider_id, name=node.name, labels=node.labels, annotations=node.metadata.annotations
    )


def _with_both_times(asked: Priced) -> Priced:
    request = type(asked).FromString(asked.SerializeToString())
    for old, new in ((request.startTime, request.startTimestamp), (request.endTime, request.endTimestamp)):
        old.seconds = new.seconds = new.seconds or old.seconds
    return request


def _seconds(request: Priced) -> int:
    return request.endTimestamp.seconds - request.startTimestamp.seconds
