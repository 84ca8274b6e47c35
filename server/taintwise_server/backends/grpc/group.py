"""One group of the upstream as it was last read, and the Nodes of its instances."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import Instance, InstanceState, PassedOn
from taintwise_server.backends.grpc import replies
from taintwise_server.backends.grpc.upstream import UNANSWERED, Upstream, external_node, price_request
from taintwise_server.backends.provider_ids import NodeFinder, ending, resemble
from taintwise_server.cache.store import Store
from taintwise_server.common.clock import monotonic
from taintwise_simulator.objects.node import Node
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
            listed = {wire.id: replies.instance_of(wire) for wire in reply.instances}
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
            self.machine, self.template, self.template_problem = replies.machine_of(reply), reply, ""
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


class NodeMatcher:
    def __init__(self, store: Store, changed: Callable[[str], None], poll_soon: Callable[[], None]) -> None:
        self._changed, self._poll_soon = changed, poll_soon
        self._ids_of: dict[str, set[str]] = {}
        self._by_ending: dict[str, set[tuple[str, str]]] = defaultdict(set)  # ids, each with its group
        self._finder = NodeFinder(store, self._node_changed)

    def __contains__(self, provider_id: object) -> bool:
        return any(id_ == provider_id for id_, _ in self._by_ending.get(ending(str(provider_id)), ()))

    def index(self, group_id: str, ids: set[str]) -> None:
        before, self._ids_of[group_id] = self._ids_of.get(group_id, set()), ids
        for id_ in before ^ ids:
            alike = self._by_ending[ending(id_)]
            alike ^= {(id_, group_id)}
            for other in {group for _, group in alike} - {group_id}:
                self._changed(other)
            if not alike:
                del self._by_ending[ending(id_)]

    def with_node(self, instance: Instance) -> Instance:
        node = self._finder.find(instance.id, self)
        if node is None or (node.spec.provider_id != instance.id and len(self._ids_like(node)) > 1):
            return instance
        return replace(instance, node_name=node.name)

    def external(self, instance: Instance, asked: Iterable[pb.ExternalGrpcNode]) -> pb.ExternalGrpcNode:
        """The machine as the caller described it, with the id that the upstream knows it by."""
        node = self._finder.nodes.get(instance.node_name)
        external = external_node(node, "") if node else pb.ExternalGrpcNode(name=instance.id)
        for given in asked:
            if given.providerID == instance.id or (node and given.name == node.name):
                external.MergeFrom(given)
        external.providerID, external.name = instance.id, node.name if node else instance.id
        return external

    def _ids_like(self, node: Node) -> list[str]:
        alike = self._by_ending.get(ending(node.spec.provider_id), ())
        return [id_ for id_, _ in alike if resemble(id_, node.spec.provider_id)]

    def _node_changed(self, node: Node) -> None:
        groups = {group for _, group in self._by_ending.get(ending(node.spec.provider_id), ())}
        for group_id in groups:
            self._changed(group_id)
        if not groups:
            self._poll_soon()
