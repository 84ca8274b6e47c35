"""Nodes that match no machine of any group. One of them may still be a machine's, under another id."""

import asyncio
from collections.abc import Callable, Iterator

from taintwise_server.backends.backend import Backend, BackendGroup
from taintwise_server.cache.store import Store
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_simulator.objects.node import GROUP_LABEL, Node

_CALLS_AT_ONCE = 16
_CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
HOW_TO_EXCLUDE = f"if it is in no group, label it {GROUP_LABEL}=none"


class UnmatchedNodes:
    """Serves one change, and remembers what the back end has said of each Node."""

    def __init__(self, registry: NodeGroupRegistry, backend: Backend, store: Store) -> None:
        self._registry, self._backend, self._nodes = registry, backend, store.of(Node)
        self._owners: dict[str, str | None] = {}

    def __iter__(self) -> Iterator[Node]:
        membership = self._registry.membership
        return (n for n in self._nodes.values() if not membership.instance_of(n.spec.provider_id, n.name))

    async def ask_back_end(self, matters: Callable[[Node], object] = bool) -> None:
        nodes = [node for node in self if node.name not in self._owners and matters(node)]
        for start in range(0, len(nodes), _CALLS_AT_ONCE):
            batch = nodes[start : start + _CALLS_AT_ONCE]
            owners = await asyncio.gather(*map(self._backend.owner_of, batch))
            self._owners.update(zip((node.name for node in batch), owners, strict=True))

    def is_in(self, group: BackendGroup, node: Node) -> bool:
        return self._owners.get(node.name) == group.id

    def may_be_in(self, group: BackendGroup, node: Node) -> bool:
        """The back end could not say, or has not been asked."""
        return self._owners.get(node.name) is None and not _is_excluded(group, node)

    def resembles(self, group: BackendGroup, node: Node) -> bool:
        """A provider that leaves a machine out of its list may disown its Node too."""
        if self._owners.get(node.name) or _is_excluded(group, node):
            return False
        declared = group.declared.node.labels if group.declared else {}
        # A group may span zones, and its template names only one.
        wanted = {key: value for key, value in declared.items() if not key.endswith("/zone")}
        if any(node.labels.get(key, value) != value for key, value in wanted.items()):
            return False
        siblings = {_parent(instance.id) for instance in group.instances} - {""}
        has_all = bool(wanted) and wanted.keys() <= node.labels.keys()
        return has_all or GROUP_LABEL in node.labels or _parent(node.spec.provider_id) in siblings


def _is_excluded(group: BackendGroup, node: Node) -> bool:
    return node.labels.get(GROUP_LABEL, group.id) != group.id or _CONTROL_PLANE_LABEL in node.labels


def _parent(provider_id: str) -> str:
    return provider_id.rpartition("/")[0]
