"""The writes of a repair. Each is confirmed against our newest copy, and conditional on what we saw."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import ClusterError, Grounds, Refused
from taintwise_server.controllers.repair.recorder import RepairRecorder
from taintwise_server.groups.resize.guards import NodeRef
from taintwise_server.groups.resize.operations import Purpose
from taintwise_server.groups.resize.scaler import Scaler
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.repair.plan import Command
from taintwise_simulator.repair.report import RepairStep
from taintwise_simulator.repair.situation import CORDONED_FOR

# The object has changed or gone, and the next plan starts from that.
_OVERTAKEN = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
# A budget that is not up to date asks for a retry in 10 s, which the client would send unconfirmed.
_EVICTION_SECONDS = 8


class Steps:
    def __init__(self, source: ClusterSource, scaler: Scaler, recorder: RepairRecorder) -> None:
        self._source, self._scaler, self._recorder = source, scaler, recorder

    async def take(self, group_id: str, command: Command, confirm: Callable[[], None]) -> None:
        """Raises Refused or ClusterError."""
        confirm()
        purpose = Purpose(f"for the repair of {command.node}", confirm)
        evicted: list[str] = []
        if command.step is RepairStep.ORDER:
            # From here on, the scaler itself refuses if the group grows.
            if self._scaler.group(group_id).target_size >= command.size:
                raise Refused(Grounds.UNAVAILABLE, "the group has grown meanwhile")
            await self._scaler.increase(group_id, 1, purpose=purpose)
        elif command.step is RepairStep.EVICT:
            if not (evicted := await self._evict_all(command, confirm)):
                return
        else:
            node = self._source.store.of(Node)[command.node]
            ref = NodeRef(node.spec.provider_id, node.name)
            if command.step is RepairStep.DELETE:
                await self._scaler.delete(group_id, [ref], purpose=purpose)
            elif command.step is RepairStep.REPLACE:
                await self._scaler.replace(group_id, ref, purpose=purpose)
            elif not await self._set_cordon(node, True):
                return
        self._recorder.note_step(group_id, command, evicted)

    async def uncordon(self, node: Node) -> None:
        await self._set_cordon(node, None)

    async def _set_cordon(self, node: Node, cordon: bool | None) -> bool:
        marks = {CORDONED_FOR: "repair" if cordon else None}
        metadata = {"resourceVersion": node.metadata.resource_version, "annotations": marks}
        try:
            await self._source.patch(
                Node, node.key, {"metadata": metadata, "spec": {"unschedulable": cordon}}
            )
        except ClusterError as error:
            if error.status not in _OVERTAKEN:
                raise
            return False
        return True

    async def _evict_all(self, command: Command, confirm: Callable[[], None]) -> list[str]:
        evicted = []
        try:
            for pod in command.pods:
                confirm()
                if await self._evict(pod):
                    evicted.append(pod.key)
        except (Refused, ClusterError):
            # After the first, we have most likely used up a budget ourselves.
            if not evicted:
                raise
        return evicted

    async def _evict(self, pod: Pod) -> bool:
        if self._source.api is None:
            await self._source.delete(Pod, pod.key)
            return True
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}},
        }
        try:
            async with asyncio.timeout(_EVICTION_SECONDS):
                await self._source.api.request(
                    "POST", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction", eviction
                )
        except TimeoutError:
            raise ClusterError(f"the eviction of pod {pod.key} was put off, or not answered") from None
        except ClusterError as error:
            if error.status not in _OVERTAKEN:
                raise
            return False
        return True
