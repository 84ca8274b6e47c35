"""Finds a machine's Node though the two may spell its providerID differently.

A wrong match would have one node drained and another deleted, so equal endings alone are not enough:
they repeat across zones, scale sets and clouds.
"""

from collections import defaultdict
from collections.abc import Callable, Container

from taintwise_server.cache.store import Store
from taintwise_simulator.objects.node import Node


def ending(provider_id: str) -> str:
    return provider_id.rstrip("/").rpartition("/")[2].lower()


def resemble(one: str, other: str) -> bool:
    """Equal but for case, slashes, and parts before the ending that one of them leaves out."""
    shorter, longer = sorted((_parts(one), _parts(other)), key=len)
    remaining = iter(longer)
    return bool(shorter) and shorter[-1] == longer[-1] and all(part in remaining for part in shorter)


def _parts(provider_id: str) -> list[str]:
    return [part for part in provider_id.lower().split("/") if part]


class NodeFinder:
    def __init__(self, store: Store, on_change: Callable[[Node], None] = lambda _: None) -> None:
        """`on_change` gets each Node that came or went, and both forms of one whose identity changed."""
        self.nodes, self._on_change = store.of(Node), on_change
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        store.subscribe(Node, self._node_changed)

    def ending_alike(self, provider_id: str) -> list[Node]:
        return [self.nodes[name] for name in sorted(self._by_ending.get(ending(provider_id), ()))]

    def find(self, provider_id: str, known_ids: Container[str]) -> Node | None:
        """`known_ids` are those of all machines. A Node that has one of them is no other machine's."""
        alike = self.ending_alike(provider_id)
        if exact := [node for node in alike if node.spec.provider_id == provider_id]:
            return exact[-1]
        near = [
            node
            for node in alike
            if node.spec.provider_id not in known_ids and resemble(node.spec.provider_id, provider_id)
        ]
        return near[0] if len(near) == 1 else None

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and _identity(old) == _identity(new):
            return
        if old and (key := ending(old.spec.provider_id)):
            self._by_ending[key].discard(old.name)
            if not self._by_ending[key]:
                del self._by_ending[key]
        if new and (key := ending(new.spec.provider_id)):
            self._by_ending[key].add(new.name)
        for node in filter(None, (old, new)):
            self._on_change(node)


def _identity(node: Node) -> tuple[str, list[str]]:
    machines = [name for key, name in node.metadata.annotations.items() if key.endswith("/machine")]
    return node.spec.provider_id, machines
