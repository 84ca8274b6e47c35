"""Ties the upstream's instances to the cluster's Nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.backends.backend import Instance
from taintwise_server.backends.grpc.questions import external_node
from taintwise_server.backends.provider_ids import NodeFinder, ending, resemble
from taintwise_server.cache.store import Store
from taintwise_simulator.objects.node import Node


class Nodes:
    def __init__(self, store: Store, changed: Callable[[str], None], poll_soon: Callable[[], None]) -> None:
        self._changed, self._poll_soon = changed, poll_soon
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

    def _ids_like(self, node: Node) -> list[str]:
        alike = self._by_ending.get(ending(node.spec.provider_id), ())
        return [id_ for id_, _ in alike if resemble(id_, node.spec.provider_id)]

    def _node_changed(self, node: Node) -> None:
        groups = {group for _, group in self._by_ending.get(ending(node.spec.provider_id), ())}
        for group_id in groups:
            self._changed(group_id)
        if not groups:
            self._poll_soon()
