"""One group of the upstream: its last known state, and the writes to it."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from google.protobuf.message import Message

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import Call, Instance, InstanceState, OutcomeUnknown, PassedOn
from taintwise_server.backends.grpc import readings
from taintwise_server.backends.grpc.questions import price_request
from taintwise_server.backends.grpc.upstream import UNANSWERED, Upstream
from taintwise_server.errors import Grounds, Refused
from taintwise_simulator.templates.machine import Machine

_TEMPLATE_SECONDS = 60
# Many providers answer from a cache, which shows a change only after their next refresh of it.
_CACHE_SECONDS = 120


class UpstreamGroup:
    def __init__(self, upstream: Upstream, listed: pb.NodeGroup, changed: Callable[[], None]) -> None:
        self.id, self.listed = listed.id, listed
        self.size: int | None = None
        self.fault = ""
        self.template: pb.NodeGroupTemplateNodeInfoResponse | None = None
        self.machine: Machine | None = None
        self.template_problem = ""
        self.hourly_price: float | None = None
        self.template_asked_at: float | None = None  # None: the upstream has not answered that yet
        self._upstream, self._changed = upstream, changed
        self._nodes_reply: pb.NodeGroupNodesResponse | None = None
        self._instances: tuple[Instance, ...] = ()
        self._writes = 0  # odd while one is under way
        self._outdated_sizes: dict[int, float] = {}  # each with the time up to which we disbelieve it
        self._deleted: dict[str, float] = {}

    @property
    def instances(self) -> list[Instance]:
        gone = InstanceState.DELETING
        return [replace(i, state=gone) if i.id in self._deleted else i for i in self._instances]

    async def poll(self) -> None:
        before = self._state()
        writes = self._writes
        size, nodes, template = await asyncio.gather(
            self._ask_size(),
            self._upstream.call("NodeGroupNodes", pb.NodeGroupNodesRequest(id=self.id)),
            self._poll_template(),
            return_exceptions=True,
        )
        failures = [answer for answer in (size, nodes, template) if isinstance(answer, BaseException)]
        self.fault = str(failures[0]) if failures else ""
        # An answer that crossed a write may show the group before it or after it.
        if writes == self._writes and writes % 2 == 0:
            if isinstance(size, int):
                self._take_size(size)
            if isinstance(nodes, pb.NodeGroupNodesResponse):
                self._take_nodes(nodes)
        if self._state() != before:
            self._changed()

    async def write(
        self, method: str, request: Message, delta: int, call: Call, deleted: Collection[str] = ()
    ) -> None:
        self._writes += 1
        try:
            seen = self.size
            self._take_size(await self._ask_size())
            if seen is None or self.size != seen:
                message = (
                    f"group {self.id} was not resized: its size has just gone from {seen} to {self.size}"
                )
                raise Refused(Grounds.UNAVAILABLE, message)
            call.confirm()
            await self._send(method, request)
            until = time.monotonic() + _CACHE_SECONDS
            self.size, self._outdated_sizes[seen] = seen + delta, until
            self._deleted |= dict.fromkeys(deleted, until)
        finally:
            self._writes += 1
            self._changed()

    async def _send(self, method: str, request: Message) -> None:
        try:
            await self._upstream.call(method, request)
        except PassedOn as error:
            if error.status in UNANSWERED:
                raise OutcomeUnknown(f"group {self.id} may or may not have been resized: {error}") from None
            raise

    async def _ask_size(self) -> int:
        reply = await self._upstream.call("NodeGroupTargetSize", pb.NodeGroupTargetSizeRequest(id=self.id))
        return int(reply.targetSize)

    def _take_size(self, size: int) -> None:
        if size == self.size or time.monotonic() >= self._outdated_sizes.get(size, 0):
            self.size = size
            self._outdated_sizes.clear()

    def _take_nodes(self, reply: pb.NodeGroupNodesResponse) -> None:
        if reply != self._nodes_reply:
            self._nodes_reply = reply
            self._instances = tuple(map(readings.instance_of, reply.instances))
        if self._deleted:
            now, listed = time.monotonic(), {instance.id for instance in self._instances}
            self._deleted = {id_: end for id_, end in self._deleted.items() if id_ in listed and now < end}

    async def _poll_template(self) -> None:
        """Trouble here leaves the last template in place, and stops no write."""
        if self.template_asked_at and time.monotonic() - self.template_asked_at < _TEMPLATE_SECONDS:
            return
        try:
            request = pb.NodeGroupTemplateNodeInfoRequest(id=self.id)
            reply = await self._upstream.call("NodeGroupTemplateNodeInfo", request)
            self.machine, self.template, self.template_problem = readings.machine_of(reply), reply, ""
        except ValueError as error:
            self.template_problem = f"the provider's template is unusable: {error}"
        except PassedOn as error:
            self.template_problem = "" if error.status == "UNIMPLEMENTED" else str(error)
            if error.status in UNANSWERED:
                return
        self.template_asked_at = time.monotonic()
        if self.machine:
            with suppress(PassedOn):
                priced = await self._upstream.call("PricingNodePrice", price_request(self.machine.node))
                self.hourly_price = priced.price if 0 <= priced.price < float("inf") else None

    def _state(self) -> tuple[object, ...]:
        template = (self.machine, self.template_asked_at is None, self.hourly_price)
        return self.size, self.fault, self._instances, len(self._deleted), template
