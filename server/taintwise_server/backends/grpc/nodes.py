"""Ties the upstream's instances to the cluster's Nodes."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import Instance, PassedOn
from taintwise_server.backends.grpc.questions import external_node
from taintwise_server.backends.grpc.upstream import UNANSWERED, Upstream
from taintwise_server.backends.provider_ids import NodeFinder, ending, resemble
from taintwise_server.errors import Grounds, Refused
from taintwise_server.sources.store import Store
from taintwise_simulator.objects.node import Node

_CALLS_AT_ONCE = 16


class Nodes:
    def __init__(
        self, store: Store, upstream: Upstream, changed: Callable[[str], None], poll_soon: Callable[[], None]
    ) -> None:
        self._upstream, self._changed, self._poll_soon = upstream, changed, poll_soon
        self._ids_of: dict[str, set[str]] = {}
        self._by_ending: dict[str, set[tuple[str, str]]] = defaultdict(set)  # ids, each with its group
        self._finder = NodeFinder(store, self._node_changed)

    def __contains__(self, provider_id: object) -> bool:
        return any(id_ == provider_id for id_, _ in self._by_ending.get(ending(str(provider_id)), ()))

    def file(self, group_id: str, ids: set[str]) -> None:
        before, self._ids_of[group_id] = self._ids_of.get(group_id, set()), ids
        for id_ in before ^ ids:
            shelf = self._by_ending[ending(id_)]
            shelf ^= {(id_, group_id)}
            for other in {group for _, group in shelf} - {group_id}:
                self._changed(other)
            if not shelf:
                del self._by_ending[ending(id_)]

    def with_node(self, instance: Instance) -> Instance:
        node = self._finder.find(instance.id, self)
        if node is None or (node.spec.provider_id != instance.id and len(self._ids_like(node)) > 1):
            return instance
        return replace(instance, node_name=node.name)

    def naming(self, instance: Instance, asked: Iterable[pb.ExternalGrpcNode]) -> pb.ExternalGrpcNode:
        """The caller's own words for the machine, with the id that the upstream knows it by."""
        node = self._finder.nodes.get(instance.node_name)
        naming = external_node(node, "") if node else pb.ExternalGrpcNode(name=instance.id)
        for words in asked:
            if words.providerID == instance.id or (node and words.name == node.name):
                naming.MergeFrom(words)
        naming.providerID, naming.name = instance.id, node.name if node else instance.id
        return naming

    async def check_no_strays(self, group_id: str, instances: Sequence[Instance]) -> None:
        """A Node of the group that has none of its ids could be any of the machines that lack a Node."""
        nameless = [i for i in instances if not (i.node_name or (i.error and i.error.out_of_resources))]
        if not nameless:
            return
        unmatched = [node for node in self._finder.nodes.values() if len(self._ids_like(node)) != 1]
        unmatched = [node for node in unmatched if node.spec.provider_id not in self and node.is_ready]
        for start in range(0, len(unmatched), _CALLS_AT_ONCE):
            batch = unmatched[start : start + _CALLS_AT_ONCE]
            for node, owner in zip(batch, await asyncio.gather(*map(self._owner, batch)), strict=True):
                if owner == group_id:
                    raise Refused(
                        Grounds.FAILED_PRECONDITION,
                        f"providerID mismatch: Node {node.name} with {node.spec.provider_id!r} is in group "
                        f"{group_id} but is none of its instances, so it may be {nameless[0].id!r}",
                    )

    async def _owner(self, node: Node) -> str:
        request = pb.NodeGroupForNodeRequest(node=external_node(node, node.spec.provider_id))
        try:
            return str((await self._upstream.call("NodeGroupForNode", request)).nodeGroup.id)
        except PassedOn as error:
            if error.status in UNANSWERED:
                raise
            return ""  # Many providers answer a foreign providerID with an error.

    def _ids_like(self, node: Node) -> list[str]:
        alike = self._by_ending.get(ending(node.spec.provider_id), ())
        return [id_ for id_, _ in alike if resemble(id_, node.spec.provider_id)]

    def _node_changed(self, node: Node) -> None:
        groups = {group for _, group in self._by_ending.get(ending(node.spec.provider_id), ())}
        for group_id in groups:
            self._changed(group_id)
        if not groups:
            self._poll_soon()
