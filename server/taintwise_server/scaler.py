"""Every change of size passes through here, and is checked in full before any of it is carried out."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from taintwise_server.backends.backend import Backend, BackendGroup, Instance, InstanceState
from taintwise_server.errors import Grounds, Refused
from taintwise_server.fleet.fleet import Fleet
from taintwise_server.sources.source import ClusterSource
from taintwise_simulator.objects.node import Node

_log = logging.getLogger(__name__)


class NodeRef(NamedTuple):
    """How the autoscaler names a node. For a machine without a Node, both hold the instance's id."""

    provider_id: str
    name: str


class Scaler:
    def __init__(self, fleet: Fleet, backend: Backend, source: ClusterSource) -> None:
        self._fleet, self._backend, self._source = fleet, backend, source
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def group(self, group_id: str) -> BackendGroup:
        group = self._fleet.groups.get(group_id)
        if group is None:
            raise Refused(Grounds.NOT_FOUND, f"there is no node group {group_id!r}")
        return group

    async def increase(self, group_id: str, delta: int) -> None:
        async def order(group: BackendGroup) -> None:
            if delta <= 0:
                raise Refused(Grounds.INVALID_ARGUMENT, f"an increase must be positive, not {delta}")
            _check_bounds(group, delta)
            await self._backend.increase(group_id, delta)
            _log.info("group %s: ordered %d, for a target of %d", group_id, delta, group.target_size + delta)

        await self._change(group_id, order)

    async def decrease_target(self, group_id: str, delta: int) -> None:
        async def withdraw(group: BackendGroup) -> None:
            if delta >= 0:
                raise Refused(Grounds.INVALID_ARGUMENT, f"a decrease must be negative, not {delta}")
            _check_bounds(group, delta)
            staying = [i for i in group.instances if i.state is not InstanceState.DELETING]
            registered = sum(self._fleet.node_of(instance) is not None for instance in staying)
            if group.target_size + delta < registered:
                message = (
                    f"group {group_id} has {registered} nodes, and lowering its target removes none of them"
                )
                raise Refused(Grounds.FAILED_PRECONDITION, message)
            await self._backend.cancel(group_id, -delta)
            _log.info(
                "group %s: withdrew %d, for a target of %d", group_id, -delta, group.target_size + delta
            )

        await self._change(group_id, withdraw)

    async def delete(self, group_id: str, refs: Sequence[NodeRef]) -> None:
        async def remove(group: BackendGroup) -> None:
            named = dict.fromkeys(self._deletable(group_id, ref) for ref in refs)
            if instances := [i for i in named if i.state is not InstanceState.DELETING]:
                _check_bounds(group, -len(instances))
                await self._backend.delete(group_id, instances)
                _log.info("group %s: deleted %s", group_id, ", ".join(i.node_name or i.id for i in instances))

        await self._change(group_id, remove)

    async def _change(self, group_id: str, change: Callable[[BackendGroup], Awaitable[None]]) -> None:
        self.group(group_id)

        async def alone() -> None:
            async with self._locks[group_id]:
                self.check_fresh()
                await change(self.group(group_id))

        # A caller that gives up must not leave a change half made.
        await asyncio.shield(alone())

    def check_fresh(self) -> None:
        for fault in self._source.faults():
            if fault.stale:
                raise Refused(Grounds.UNAVAILABLE, f"our copy of the cluster is out of date: {fault.message}")

    def _deletable(self, group_id: str, ref: NodeRef) -> Instance:
        found = self._fleet.membership.instance_of(*ref)
        if found is None or found[0] != group_id:
            raise Refused(
                Grounds.INVALID_ARGUMENT, f"{ref.name or ref.provider_id!r} is not in group {group_id}"
            )
        instance = found[1]
        if instance.state is not InstanceState.DELETING and (node := self._fleet.node_of(instance)):
            self._check_identity(ref, node)
            self._check_drained(node)
        return instance

    def _check_identity(self, ref: NodeRef, node: Node) -> None:
        """The autoscaler deletes, undrained, a machine whose id it finds on no Node."""
        if ref.provider_id not in ("", node.spec.provider_id) or ref.name not in (
            "",
            node.name,
            ref.provider_id,
        ):
            message = (
                f"providerID mismatch: the request names {ref.name!r} with {ref.provider_id!r}, "
                f"but that machine is Node {node.name} with {node.spec.provider_id!r}"
            )
            raise Refused(Grounds.FAILED_PRECONDITION, message)

    def _check_drained(self, node: Node) -> None:
        running = [
            pod
            for pod in self._fleet.index.workload_pods_on(node.name)
            if not pod.metadata.deletion_timestamp
        ]
        if running and node.is_ready and not node.is_being_deleted:
            pods = f"{len(running)} pods, such as {running[0].key}"
            message = f"Node {node.name} is ready, was not drained by the autoscaler, and runs {pods}"
            raise Refused(Grounds.FAILED_PRECONDITION, message)


def _check_bounds(group: BackendGroup, delta: int) -> None:
    """Only the bound that the change moves toward counts, so a group outside its bounds can return."""
    size = group.target_size + delta
    if size > group.max_size if delta > 0 else size < group.min_size:
        bounds = f"{group.min_size} to {group.max_size}"
        message = f"group {group.id} would have {size} nodes, outside its bounds of {bounds}"
        raise Refused(Grounds.FAILED_PRECONDITION, message)
