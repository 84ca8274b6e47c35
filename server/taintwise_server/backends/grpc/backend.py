"""The `grpc` back end. It polls the upstream, each group on its own, and answers from what it has."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from google.protobuf.message import Message

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import WHOLE_BACKEND, BackendGroup, Call, Instance, PassedOn
from taintwise_server.backends.entries import Entries
from taintwise_server.backends.grpc.group import UpstreamGroup
from taintwise_server.backends.grpc.nodes import Nodes
from taintwise_server.backends.grpc.questions import Questions
from taintwise_server.backends.grpc.upstream import Upstream
from taintwise_server.config.schema import Config
from taintwise_server.errors import ClusterError, Grounds, Refused
from taintwise_server.sources.store import Store
from taintwise_server.tasks import Tasks

Reply = TypeVar("Reply", bound=Message)
_SHORTEST_PAUSE = 0.5  # between polls that a write or a new Node brings forward


class GrpcBackend:
    writes_are_conditional = False

    def __init__(self, config: Config, store: Store, *, once: bool = False) -> None:
        self._upstream, self._entries, self._once = Upstream(config.backend), Entries(config), once
        self._interval = config.backend.poll_interval.seconds
        self.tasks, self._wake = Tasks(), asyncio.Event()
        self.questions = Questions(self._upstream, self._interval, self.tasks)
        self.gpu_label: pb.GPULabelResponse | None = None  # None: not known yet
        self.gpu_types: pb.GetAvailableGPUTypesResponse | None = None
        self._on_change: Callable[[str], None] = lambda _: None
        self._groups: dict[str, UpstreamGroup] = {}
        self._described: dict[str, BackendGroup] = {}
        self._polls: dict[str, asyncio.Task[None]] = {}
        self._fault = ""
        self._nodes = Nodes(store, self._upstream, self._changed, self._wake.set)

    async def start(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        await asyncio.gather(self._poll(), self._poll_gpus())
        await asyncio.gather(*self._polls.values())
        if self._once and self._fault:
            raise ClusterError(self._fault)
        if not self._once:
            self.tasks.spawn(self._keep_polling())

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
        return self._entries.unmatched(self._groups) | {id_: why for id_, why in problems.items() if why}

    def group_ids(self) -> Collection[str]:
        return [id_ for id_, group in self._groups.items() if group.size is not None]

    def group(self, group_id: str) -> BackendGroup | None:
        known = self._groups.get(group_id)
        if known is None or known.size is None:
            return None
        if group_id not in self._described:
            self._described[group_id] = self._describe(known, known.size)
        return self._described[group_id]

    def template_reply(self, group_id: str) -> pb.NodeGroupTemplateNodeInfoResponse | None:
        return self._groups[group_id].template if group_id in self._groups else None

    async def increase(self, group_id: str, count: int, call: Call) -> None:
        request = pb.NodeGroupIncreaseSizeRequest.FromString(call.request)
        request.id, request.delta = group_id, count
        with self._then_poll():
            await self._known(group_id).write("NodeGroupIncreaseSize", request, count, call)

    async def cancel(self, group_id: str, count: int, call: Call) -> None:
        request = pb.NodeGroupDecreaseTargetSizeRequest.FromString(call.request)
        request.id, request.delta = group_id, -count
        with self._then_poll():
            await self._known(group_id).write("NodeGroupDecreaseTargetSize", request, -count, call)

    async def delete(self, group_id: str, instances: Sequence[Instance], call: Call) -> None:
        await self._nodes.check_no_strays(group_id, instances)
        request = pb.NodeGroupDeleteNodesRequest.FromString(call.request)
        nodes = [self._nodes.naming(instance, request.nodes) for instance in instances]
        request.ClearField("nodes")
        request.MergeFrom(pb.NodeGroupDeleteNodesRequest(id=group_id, nodes=nodes))
        deleted = [instance.id for instance in instances]
        with self._then_poll():
            await self._known(group_id).write("NodeGroupDeleteNodes", request, -len(deleted), call, deleted)

    @contextmanager
    def _then_poll(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._wake.set()

    def _known(self, group_id: str) -> UpstreamGroup:
        if group_id not in self._groups:
            raise Refused(Grounds.NOT_FOUND, f"there is no node group {group_id!r}")
        return self._groups[group_id]

    def _describe(self, known: UpstreamGroup, size: int) -> BackendGroup:
        listed = known.listed
        group = BackendGroup(
            known.id,
            listed.minSize,
            listed.maxSize,
            size,
            tuple(map(self._nodes.with_node, known.instances)),
            known.machine,
            known.hourly_price,
            fault=self._fault or known.fault,
            original=listed.SerializeToString(),
        )
        group = self._entries.add_to(group)
        # Until we know what the upstream declares, an entry alone would pass for a new declaration.
        return group if known.template_asked_at else replace(group, declared=None)

    def _changed(self, group_id: str) -> None:
        self._described.pop(group_id, None)
        self._on_change(group_id)

    def _group_changed(self, group_id: str) -> None:
        known = self._groups.get(group_id)
        self._nodes.file(group_id, {instance.id for instance in known.instances} if known else set())
        self._changed(group_id)

    async def _keep_polling(self) -> None:
        pause = min(_SHORTEST_PAUSE, self._interval)
        while True:
            await asyncio.sleep(pause)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval - pause):
                    await self._wake.wait()
            self._wake.clear()
            await self._upstream.renew_certificates()
            await asyncio.gather(self._poll(), self._poll_gpus())

    async def _poll(self) -> None:
        try:
            await self._refresh()
            listed = (await self._upstream.call("NodeGroups", pb.NodeGroupsRequest())).nodeGroups
        except PassedOn as error:
            return self._set_fault(str(error))
        self._take_list({group.id: group for group in listed if group.id})
        self._set_fault("")
        for group_id, group in self._groups.items():
            if group_id not in self._polls or self._polls[group_id].done():
                self._polls[group_id] = self.tasks.spawn(group.poll())
        return None

    async def _refresh(self) -> None:
        try:
            await self._upstream.call("Refresh", pb.RefreshRequest())
        except PassedOn as error:
            if error.status != "UNIMPLEMENTED":
                raise

    def _take_list(self, listed: dict[str, pb.NodeGroup]) -> None:
        for group_id in self._groups.keys() - listed.keys():
            del self._groups[group_id]
            self._polls.pop(group_id).cancel()
            self._group_changed(group_id)
        for group_id, entry in listed.items():
            if group_id not in self._groups:
                changed = partial(self._group_changed, group_id)
                self._groups[group_id] = UpstreamGroup(self._upstream, entry, changed)
            elif self._groups[group_id].listed != entry:
                self._groups[group_id].listed = entry
                self._changed(group_id)

    def _set_fault(self, fault: str) -> None:
        if fault != self._fault:
            self._fault = fault
            for group_id in self._groups:
                self._changed(group_id)

    async def _poll_gpus(self) -> None:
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
