"""Calls to the upstream, and the cache of those answers that cannot be polled."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_protos.autoscaler.externalgrpc_pb2_grpc import CloudProviderStub
from taintwise_server.backends.backend import PassedOn
from taintwise_server.common.clock import monotonic
from taintwise_server.common.errors import Grounds, InputError, Refused
from taintwise_server.common.tasks import Tasks
from taintwise_server.config.backends import GrpcConfig
from taintwise_simulator.objects.node import HOSTNAME_LABEL, Node

# With these, the upstream itself may have said nothing.
UNANSWERED = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")
_OPTIONS = (
    ("grpc.max_receive_message_length", 256 << 20),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_retries", 0),  # not even where a service config in DNS asks for them
    ("grpc.enable_http_proxy", 0),
)
_log = logging.getLogger(__name__)
Reply = TypeVar("Reply", bound=Message)
Priced = TypeVar("Priced", pb.PricingNodePriceRequest, pb.PricingPodPriceRequest)
# How long a new question may wait, and only while the upstream has been answering within that time.
_FIRST_WAIT_SECONDS = 0.25
_MOST_REMEMBERED = 10_000
_HOUR = 3600


class Upstream:
    def __init__(self, config: GrpcConfig) -> None:
        """Raises InputError."""
        self.address, self._config = config.address, config
        self._pems = self._read_pems()
        self._connect()

    async def call(self, method: str, request: Message) -> Any:
        """Raises PassedOn."""
        try:
            reply = await getattr(self._stub, method)(request, timeout=self._config.timeout.seconds)
        except grpc.aio.AioRpcError as error:
            message = f"{method} of the provider at {self.address}: {error.details() or error.code().name}"
            raise PassedOn(error.code().name, message) from None
        if reply is None:
            raise PassedOn("INTERNAL", f"{method} of the provider at {self.address}: its reply is unreadable")
        return reply

    async def renew_certificates(self) -> None:
        try:
            pems = self._read_pems()
        except InputError as error:
            _log.debug("keeping the old certificates: %s", error)
            return
        if pems != self._pems:
            self._pems, old = pems, self._channel
            self._connect()
            await old.close(self._config.timeout.seconds)

    async def close(self) -> None:
        await self._channel.close()

    def _connect(self) -> None:
        if any(self._pems):
            credentials = grpc.ssl_channel_credentials(*self._pems)
            self._channel = grpc.aio.secure_channel(self.address, credentials, _OPTIONS)
        else:
            self._channel = grpc.aio.insecure_channel(self.address, _OPTIONS)
        self._stub = CloudProviderStub(self._channel)

    def _read_pems(self) -> tuple[bytes | None, bytes | None, bytes | None]:
        """gRPC would take bad files quietly, and fail each connection without naming them."""
        config, trial = self._config, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        what = f"backend.cacert {config.cacert}"
        try:
            if config.cacert:
                trial.load_verify_locations(config.cacert)
            what = f"backend.cert {config.cert} and backend.key {config.key}"
            if config.cert:
                trial.load_cert_chain(config.cert, config.key, password="")
            return _read(config.cacert), _read(config.key), _read(config.cert)
        except ssl.SSLError:
            raise InputError(f"cannot use {what}: not matching, unencrypted PEM") from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {what}: {error}") from None


def _read(path: str) -> bytes | None:
    return Path(path).read_bytes() if path else None


@dataclass
class _CachedAnswer:
    asked_at: float = 0
    asking: asyncio.Task[None] | None = None
    answer: Message | PassedOn | None = None


class AnswerCache:
    """Options and prices depend on what the autoscaler asks. Each is renewed when it is asked for again."""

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
        self._known: dict[Hashable, _CachedAnswer] = {}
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
        question = self._known[method, key] = self._known.pop((method, key), _CachedAnswer())
        if len(self._known) > _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        is_old = monotonic() - question.asked_at >= self._lifetime
        if question.asking is None or (question.asking.done() and is_old):
            question.asking = self._tasks.spawn(self._renew(question, method, request))
        if question.answer is None and self._is_prompt:
            await asyncio.wait([question.asking], timeout=_FIRST_WAIT_SECONDS)
            self._is_prompt = question.asking.done()
        if isinstance(question.answer, PassedOn):
            raise PassedOn(question.answer.status, str(question.answer))
        if question.answer is None:
            raise PassedOn(
                "UNAVAILABLE", f"the provider at {self._upstream.address} has not answered {method}"
            )
        return question.answer

    async def _renew(self, question: _CachedAnswer, method: str, request: Message) -> None:
        question.asked_at = monotonic()
        try:
            question.answer = await self._upstream.call(method, request)
        except PassedOn as error:
            if error.status not in UNANSWERED:
                question.answer = error
        self._is_prompt = monotonic() - question.asked_at < _FIRST_WAIT_SECONDS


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
