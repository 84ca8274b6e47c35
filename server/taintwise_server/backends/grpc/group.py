"""One group of the upstream, as it was last read."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import Instance, InstanceState, PassedOn
from taintwise_server.backends.grpc import readings
from taintwise_server.backends.grpc.questions import price_request
from taintwise_server.backends.grpc.upstream import UNANSWERED, Upstream
from taintwise_server.common.clock import monotonic
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

_TEMPLATE_SECONDS = 60


class UpstreamGroup:
    def __init__(
        self,
        upstream: Upstream,
        listed: pb.NodeGroup,
        changed: Callable[[], None],
        may_still_exist: Callable[[str, float], bool],
    ) -> None:
        """`may_still_exist` gets the id of a machine that is no longer listed, and since when."""
        self.id, self.listed = listed.id, listed
        self.size: int | None = None
        self.instances: tuple[Instance, ...] = ()
        self.missing: dict[str, float] = {}
        self.fault = ""
        self.template: pb.NodeGroupTemplateNodeInfoResponse | None = None
        self.machine: NodeWithSlices | None = None
        self.template_problem = ""
        self.hourly_price: float | None = None
        self.template_asked_at: float | None = None  # None: the upstream has not answered that yet
        self._upstream, self._changed, self._may_still_exist = upstream, changed, may_still_exist
        self._nodes_reply: pb.NodeGroupNodesResponse | None = None
        self._reads_begun = self._read_taken = 0

    async def poll(self) -> None:
        """Raises PassedOn."""
        for failure in await asyncio.gather(self.read(), self._poll_template(), return_exceptions=True):
            if failure:
                raise failure

    async def read(self) -> None:
        """Its size and its instances. Raises PassedOn."""
        self._reads_begun = serial = self._reads_begun + 1
        size, nodes = await asyncio.gather(
            self._upstream.call("NodeGroupTargetSize", pb.NodeGroupTargetSizeRequest(id=self.id)),
            self._upstream.call("NodeGroupNodes", pb.NodeGroupNodesRequest(id=self.id)),
            return_exceptions=True,
        )
        failure = next((answer for answer in (size, nodes) if isinstance(answer, BaseException)), None)
        # A slow answer must not replace a later one.
        if serial > self._read_taken:
            before, self._read_taken = self._state(), serial
            self.fault = str(failure or "")
            if isinstance(size, pb.NodeGroupTargetSizeResponse):
                self.size = size.targetSize
            if isinstance(nodes, pb.NodeGroupNodesResponse):
                self._take_nodes(nodes)
            if self._state() != before:
                self._changed()
        if failure:
            raise failure

    def _take_nodes(self, reply: pb.NodeGroupNodesResponse) -> None:
        if reply != self._nodes_reply:
            had = (i.id for i in self.instances if i.state is not InstanceState.DELETING and not i.error)
            missing = dict.fromkeys(had, monotonic()) | self.missing
            # A machine that is listed twice would count twice.
            listed = {wire.id: readings.instance_of(wire) for wire in reply.instances}
            self._nodes_reply, self.instances = reply, tuple(listed.values())
            self.missing = {id_: since for id_, since in missing.items() if id_ not in listed}
        self.missing = {
            id_: since for id_, since in self.missing.items() if self._may_still_exist(id_, since)
        }

    async def _poll_template(self) -> None:
        """Trouble here leaves the last template in place, and stops no write."""
        if self.template_asked_at is not None and monotonic() - self.template_asked_at < _TEMPLATE_SECONDS:
            return
        before = self._state()
        await self._read_template()
        if self._state() != before:
            self._changed()

    async def _read_template(self) -> None:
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
        self.template_asked_at = monotonic()
        if self.machine:
            with suppress(PassedOn):
                priced = await self._upstream.call("PricingNodePrice", price_request(self.machine.node))
                self.hourly_price = priced.price if 0 <= priced.price < float("inf") else None

    def _state(self) -> tuple[object, ...]:
        template = (self.machine, self.template_asked_at is None, self.hourly_price)
        return self.size, self.fault, self.instances, self.missing, template
