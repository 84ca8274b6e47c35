"""The checks before a group shrinks. Each raises Refused.

The autoscaler drains the nodes that it scales down. But a machine whose id it finds on no Node, it deletes
with no drain at all, and a lower target size lets the cloud pick any machine.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from taintwise_server.backends.backend import Backend, BackendGroup, Instance, InstanceState
from taintwise_server.backends.provider_ids import NodeFinder, ending
from taintwise_server.cache.source import ClusterSource
from taintwise_server.cache.store import Store
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import GROUP_LABEL, TO_BE_DELETED_TAINT, Node
from taintwise_simulator.objects.pod import Pod

_CALLS_AT_ONCE = 16
_CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
HOW_TO_EXCLUDE = f"if it is in no group, label it {GROUP_LABEL}=none"
# The autoscaler asks as soon as the last pod has gone, which our watch may show a moment later.
_WATCH_DELAY_SECONDS, _POLL_SECONDS = 1, 0.02


class UnmatchedNodes:
    """Nodes that match no machine of any group. One of them may still be a machine's, under another id.

    Serves one change, and remembers what the back end has said of each Node.
    """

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


class NodeRef(NamedTuple):
    """How the autoscaler names a node. For a machine without a Node, both hold the instance's id."""

    provider_id: str
    name: str


class DeletionGuard:
    def __init__(
        self, registry: NodeGroupRegistry, source: ClusterSource, settings: Callable[[], Settings]
    ) -> None:
        self._registry, self._source, self._settings = registry, source, settings
        self._finder = NodeFinder(source.store)

    def find(self, group_id: str, ref: NodeRef) -> Instance:
        found = self._registry.membership.instance_of(*ref)
        if found is None or found[0] != group_id:
            raise Refused(
                Grounds.INVALID_ARGUMENT, f"{ref.name or ref.provider_id!r} is not in group {group_id}"
            )
        if found[1].state is not InstanceState.DELETING:
            self._check_identity(ref, found[1])
        return found[1]

    async def wait_for_drains(self, refs: Sequence[NodeRef]) -> None:
        def draining() -> bool:
            nodes = filter(None, (self._finder.nodes.get(ref.name) for ref in refs))
            return any(_is_tainted(node) and self.undrained_pods(node) for node in nodes)

        with suppress(TimeoutError):
            async with asyncio.timeout(_WATCH_DELAY_SECONDS):
                while draining():
                    await asyncio.sleep(_POLL_SECONDS)

    def undrained_pods(self, node: Node) -> list[Pod]:
        pods = [
            p for p in self._registry.index.workload_pods_on(node.name) if not p.metadata.deletion_timestamp
        ]
        # The autoscaler evicts all but the expendable ones, and waits until they have gone.
        return [p for p in pods if not self._settings().is_expendable(p)] if _is_tainted(node) else pods

    def check_unused(self, instance: Instance) -> None:
        self._check_watches()
        node = self._registry.node_of(instance)
        self._check_legible(node)
        if node and (use := self._use_of(node)):
            raise _unsafe(f"Node {node.name} {use}")
        for other in self._namesakes(instance):
            if use := self._use_of(other):
                raise _mismatch(instance, other, use)

    def check_unmatched(self, group: BackendGroup, instance: Instance, unmatched: UnmatchedNodes) -> None:
        """For a machine that has no Node: any Node of the group that has no machine may be its."""
        for node in unmatched:
            use = self._use_of(node)
            if unmatched.is_in(group, node) and (use or node.is_ready):
                raise _unsafe(
                    f"providerID mismatch: Node {node.name} with {node.spec.provider_id!r} is in group "
                    f"{group.id} but is none of its instances, so it may be {instance.id!r}"
                )
            if use and unmatched.may_be_in(group, node):
                raise _mismatch(instance, node, f"{use}; its group is unknown, so {HOW_TO_EXCLUDE}")

    def check_keeps_nodes(self, group: BackendGroup, size: int) -> None:
        self._check_watches()
        self._check_all_decoded(Node)
        tracked = self._registry.tracked(group.id)
        nodes = sum(not member.leaving for member in tracked.members.values()) if tracked else 0
        if size < nodes:
            raise _unsafe(f"group {group.id} has {nodes} nodes, and lowering its target removes none of them")
        for instance in group.staying:
            if self._registry.node_of(instance) is None:
                self.check_unused(instance)

    def check_only_orders_go(
        self, group: BackendGroup, count: int, unmatched: UnmatchedNodes, steady_from: datetime | None
    ) -> None:
        """For a back end whose size is only a number: no machine may be left over for it to remove."""
        unborn = [
            i for i in group.staying if i.state is InstanceState.CREATING and not self._registry.node_of(i)
        ]
        if launching := [instance for instance in unborn if not instance.error]:
            raise _unsafe(
                f"machine {launching[0].id} of group {group.id} is launching, and a lower target could "
                "remove any other; delete it by name instead"
            )
        unlisted = {instance.node_name or instance.id for instance in group.missing}
        for node in unmatched:
            if any(test(group, node) for test in (unmatched.is_in, unmatched.may_be_in, unmatched.resembles)):
                unlisted.add(node.name)
        size, listed = group.target_size - count, len(group.staying) - len(unborn)
        if size < listed + len(unlisted):
            others = f" and may have {len(unlisted)} more, such as {min(unlisted)}" if unlisted else ""
            raise _unsafe(
                f"group {group.id} lists {listed} machines{others}, so a target of {size} could remove one"
            )
        if count > len(unborn) and steady_from:
            raise _unsafe(
                f"group {group.id} may be launching machines that it does not list yet; unless a launch "
                f"fails, its target is not lowered before {steady_from:%H:%M:%S} UTC"
            )

    def _check_identity(self, ref: NodeRef, instance: Instance) -> None:
        if rival := self._registry.membership.rival_of(instance):
            both = " and ".join(machine.handle or machine.id for machine in (instance, rival))
            raise _unsafe(f"providerID mismatch: machines {both} both claim to be {ref.name or instance.id}")
        node = self._registry.node_of(instance) or self._finder.nodes.get(ref.name)
        if node and (
            ref.provider_id not in ("", node.spec.provider_id)
            or ref.name not in ("", node.name, ref.provider_id)
        ):
            raise _unsafe(
                f"providerID mismatch: the request names {ref.name!r} with {ref.provider_id!r}, "
                f"but that is Node {node.name} with {node.spec.provider_id!r}"
            )

    def _check_watches(self) -> None:
        """An order may go out on a copy that is a few seconds old, but a pod can start in that time."""
        for model in (Node, Pod):
            if not self._source.is_following(model):
                message = f"our copy of the cluster is out of date: the watch of {model.__name__}s has broken"
                raise Refused(Grounds.UNAVAILABLE, message)

    def _check_legible(self, node: Node | None) -> None:
        """A Node that we could not decode may be this machine's, and such a Pod may run on it."""
        if node is None or not _is_tainted(node):
            self._check_all_decoded(Node)
        if node and not _is_tainted(node):
            self._check_all_decoded(Pod)
        if node and (why := self._source.undecodable(Node).get(node.name)):
            raise _illegible(why)

    def _check_all_decoded(self, model: type[KubeObject]) -> None:
        if undecodable := self._source.undecodable(model):
            raise _illegible(next(iter(undecodable.values())))

    def _namesakes(self, instance: Instance) -> Iterator[Node]:
        """The Nodes that could be this machine's by their ids or names, and are no other's."""
        has_node = self._registry.node_of(instance) is not None
        names = {ending(instance.id), ending(instance.handle)} - {""}
        named = () if has_node else (n for n in self._finder.nodes.values() if names & _names_of(n))
        for node in (*self._finder.ending_alike(instance.id), *named):
            owner = self._registry.membership.instance_of(node.spec.provider_id, node.name)
            if owner[1] == instance if owner else not has_node:
                yield node

    def _use_of(self, node: Node) -> str:
        pods = self.undrained_pods(node)
        if not pods:
            return ""
        state = "is ready" if node.is_ready else "is not ready"
        return f"{state}, was not drained by the autoscaler, and runs {len(pods)} pods, such as {pods[0].key}"


def _is_tainted(node: Node) -> bool:
    return any(taint.key == TO_BE_DELETED_TAINT for taint in node.spec.taints)


def _names_of(node: Node) -> set[str]:
    """Its own, its host's, and the Machine's that Cluster API has noted on it."""
    noted = (name for key, name in node.metadata.annotations.items() if key.endswith("/machine"))
    return {node.name, node.name.partition(".")[0], *noted}


def _mismatch(instance: Instance, node: Node, use: str) -> Refused:
    return _unsafe(
        f"providerID mismatch: machine {instance.handle or instance.id!r} may be Node {node.name} "
        f"with {node.spec.provider_id!r}, which {use}"
    )


def _illegible(why: str) -> Refused:
    return _unsafe(f"we cannot tell whether a machine is in use: {why}")


def _unsafe(message: str) -> Refused:
    return Refused(Grounds.FAILED_PRECONDITION, message)
