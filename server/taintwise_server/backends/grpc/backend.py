"""The `grpc` back end. It polls the upstream, each group on its own, and answers from what it has."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from google.protobuf.message import Message

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import (
    WHOLE_BACKEND,
    Backend,
    BackendGroup,
    Call,
    Instance,
    InstanceState,
    OutcomeUnknown,
    PassedOn,
)
from taintwise_server.backends.entries import Entries
from taintwise_server.backends.grpc.group import NodeMatcher, UpstreamGroup
from taintwise_server.backends.grpc.upstream import UNANSWERED, AnswerCache, Upstream, external_node
from taintwise_server.common.clock import monotonic
from taintwise_server.common.controller import Backoff, Controller, Resync
from taintwise_server.common.errors import ClusterError, Grounds, Refused
from taintwise_server.config.backends import GrpcConfig
from taintwise_server.config.schema import Config
from taintwise_simulator.objects.node import Node

_GROUP_LIST = ""  # the key of the poll that finds the groups; the others are their ids
_GROUPS_AT_ONCE = 64
_SHORTEST_PAUSE = 0.5  # before a poll that a write or a new Node brings forward
_MOST_INTERVALS_BACKED_OFF = 6


class GrpcBackend(Backend):
    writes_are_conditional = False
    picks_victims = True

    def _set_up(self, config: Config) -> None:
        assert isinstance(config.backend, GrpcConfig)
        self._upstream, self._entries = Upstream(config.backend), Entries(config)
        self._interval, self.max_lag = config.backend.poll_interval.seconds, config.backend.max_lag.span
        self.longest_call = config.backend.timeout.span
        # Storing the change, then a refresh, the fresh reading, who owns unmatched Nodes, and the write.
        self.longest_write = timedelta(seconds=5) + 4 * self.longest_call
        self.upstream = self._answers = AnswerCache(
            self._upstream, self._interval, self.tasks, self._template_reply
        )
        self._groups: dict[str, UpstreamGroup] = {}
        self._omitted: dict[str, tuple[UpstreamGroup, float]] = {}  # in case a later list has them again
        self._described: dict[str, BackendGroup] = {}
        self._polls = Controller(
            "provider polls",
            self._poll,
            resync=Resync(self._interval, lambda: [_GROUP_LIST]),
            workers=_GROUPS_AT_ONCE,
            backoff=Backoff(self._interval, self._interval * _MOST_INTERVALS_BACKED_OFF),
        )
        self._early_poll_from = 0.0
        self._fault = ""
        self._nodes = NodeMatcher(self._source.store, self._changed, self._poll_early)

    async def start(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._polls.enqueue(_GROUP_LIST)
        await self._polls.process_queued()
        await self._polls.process_queued()  # the groups that it has found
        if self._once and self._fault:
            raise ClusterError(self._fault)
        if not self._once:
            self.tasks.supervise(self._polls.name, self._polls.run)  # `faults` has the failed polls

    async def close(self) -> None:
        await self.tasks.close()
        await self._upstream.close()

    def reconfigure(self, config: Config) -> None:
        self._entries = Entries(config)
        for group_id in self._groups:
            self._changed(group_id)

    def faults(self) -> Mapping[str, str]:
        if self._fault:
            return {WHOLE_BACKEND: self._fault}
        problems = {id_: group.fault or group.template_problem for id_, group in self._groups.items()}
        known = self._entries.unmatched(self._groups) | {id_: why for id_, why in problems.items() if why}
        return self._polls.faults | known

    def gpu_label(self, uses_dra: Callable[[], bool]) -> str:
        return self._answers.gpu_label.label if self._answers.gpu_label else ""

    def group_ids(self) -> Collection[str]:
        return [id_ for id_, group in self._groups.items() if group.size is not None]

    def group(self, group_id: str) -> BackendGroup | None:
        known = self._groups.get(group_id)
        if known is None or known.size is None:
            return None
        if group_id not in self._described:
            self._described[group_id] = self._describe(known, known.size)
        return self._described[group_id]

    def _template_reply(self, group_id: str) -> pb.NodeGroupTemplateNodeInfoResponse | None:
        return self._groups[group_id].template if group_id in self._groups else None

    async def refresh(self, group_id: str, *, bypass_cache: bool) -> None:
        try:
            if bypass_cache or self._fault:
                await self._read_list()
            if group := self._groups.get(group_id):
                await group.read()
        except PassedOn as error:
            raise Refused(Grounds.UNAVAILABLE, f"group {group_id} cannot be changed: {error}") from None

    async def owner_of(self, node: Node) -> str | None:
        request = pb.NodeGroupForNodeRequest(node=external_node(node, node.spec.provider_id))
        try:
            owner: str = (await self._upstream.call("NodeGroupForNode", request)).nodeGroup.id
        except PassedOn as error:
            if error.status in UNANSWERED:
                raise
            return None
        # Most providers go by the providerID alone.
        return owner if owner or node.spec.provider_id else None

    async def increase(self, group_id: str, count: int, call: Call) -> None:
        request = pb.NodeGroupIncreaseSizeRequest.FromString(call.request)
        request.id, request.delta = group_id, count
        await self._write(group_id, "NodeGroupIncreaseSize", request)

    async def cancel(self, group_id: str, count: int, call: Call) -> None:
        request = pb.NodeGroupDecreaseTargetSizeRequest.FromString(call.request)
        request.id, request.delta = group_id, -count
        await self._write(group_id, "NodeGroupDecreaseTargetSize", request)

    async def delete(self, group_id: str, instances: Sequence[Instance], call: Call) -> None:
        request = pb.NodeGroupDeleteNodesRequest.FromString(call.request)
        nodes = [self._nodes.external(instance, request.nodes) for instance in instances]
        request.ClearField("nodes")
        request.MergeFrom(pb.NodeGroupDeleteNodesRequest(id=group_id, nodes=nodes))
        await self._write(group_id, "NodeGroupDeleteNodes", request)

    async def _write(self, group_id: str, method: str, request: Message) -> None:
        try:
            await self._upstream.call(method, request)
        except PassedOn as error:
            if error.status in UNANSWERED:
                raise OutcomeUnknown(f"group {group_id} may or may not have been resized: {error}") from None
            raise
        finally:
            self._polls.enqueue_after(group_id, min(_SHORTEST_PAUSE, self._interval))

    def _describe(self, known: UpstreamGroup, size: int) -> BackendGroup:
        listed = known.listed
        group = BackendGroup(
            known.id,
            max(0, listed.minSize),
            max(0, listed.maxSize),
            size,
            tuple(map(self._nodes.with_node, known.instances)),
            known.machine,
            known.hourly_price,
            fault=self._fault or known.fault,
            missing=tuple(
                self._nodes.with_node(Instance(id_, InstanceState.UNKNOWN)) for id_ in known.missing
            ),
            original=listed.SerializeToString(),
        )
        group = self._entries.add_to(group)
        # Until we know what the upstream declares, an entry alone would pass for a new declaration.
        return group if known.template_asked_at is not None else replace(group, declared=None)

    def _changed(self, group_id: str) -> None:
        self._described.pop(group_id, None)
        self._on_change(group_id)

    def _group_changed(self, group_id: str) -> None:
        known = self._groups.get(group_id)
        self._nodes.index(group_id, {instance.id for instance in known.instances} if known else set())
        self._changed(group_id)

    def _may_still_exist(self, instance_id: str, unlisted_since: float) -> bool:
        has_node = self._nodes.with_node(Instance(instance_id, InstanceState.UNKNOWN)).node_name
        return bool(has_node) or monotonic() - unlisted_since < self.max_lag.total_seconds()

    def _poll_early(self) -> None:
        """At most once in an interval: some providers call their cloud for each poll."""
        if self._groups and not self._fault and monotonic() >= self._early_poll_from:
            self._early_poll_from = monotonic() + self._interval
            self._polls.enqueue_after(_GROUP_LIST, _SHORTEST_PAUSE)

    async def _poll(self, key: str) -> None:
        if key == _GROUP_LIST:
            await self._upstream.renew_certificates()
            await self._read_list()
            for group_id in self._groups.keys() - self._polls.faults.keys():
                self._polls.enqueue(group_id)
            await self._answers.poll_gpus()
        elif group := self._groups.get(key):
            await group.poll()

    async def _read_list(self) -> None:
        try:
            await self._refresh()
            listed = (await self._upstream.call("NodeGroups", pb.NodeGroupsRequest())).nodeGroups
        except PassedOn as error:
            self._set_fault(str(error))
            raise
        self._take_list({group.id: group for group in listed if group.id})
        self._set_fault("")

    async def _refresh(self) -> None:
        try:
            await self._upstream.call("Refresh", pb.RefreshRequest())
        except PassedOn as error:
            if error.status != "UNIMPLEMENTED":
                raise

    def _take_list(self, listed: dict[str, pb.NodeGroup]) -> None:
        now = monotonic()
        self._omitted = {
            id_: kept for id_, kept in self._omitted.items() if now - kept[1] < self.max_lag.total_seconds()
        }
        for group_id in self._groups.keys() - listed.keys():
            self._omitted[group_id] = (self._groups.pop(group_id), now)
            self._group_changed(group_id)
        for group_id, entry in listed.items():
            changed = partial(self._group_changed, group_id)
            if group_id in self._omitted:
                self._groups[group_id] = self._omitted.pop(group_id)[0]
                changed()
            if group_id not in self._groups:
                self._groups[group_id] = UpstreamGroup(self._upstream, entry, changed, self._may_still_exist)
            elif self._groups[group_id].listed != entry:
                self._groups[group_id].listed = entry
                self._changed(group_id)

    def _set_fault(self, fault: str) -> None:
        if fault != self._fault:
            self._fault = fault
            for group_id in self._groups:
                self._changed(group_id)
