"""Disables scale-down on the nodes that a custom drain rule holds, or that one of our controllers needs.

The autoscaler evicts a node's pods before it asks us to delete the node, so only an annotation that is there
beforehand can protect them.
"""

import logging
from collections.abc import Callable, Iterable
from http import HTTPStatus
from itertools import islice
from typing import TypeAlias

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import share_loop
from taintwise_server.common.controller import Controller, Resync
from taintwise_server.common.errors import ClusterError
from taintwise_server.common.tasks import Tasks
from taintwise_server.events.recorder import event_manifest, node_subject
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scale_down.holds import PROTECTED_BY, Hold, Holds, annotation_changes, keepers_of
from taintwise_simulator.scale_down.status import Context

_TICK_SECONDS = 0.5
# A budget, a controller or the time can change a decision too. So nodes are also rechecked in rotation.
_NODES_RECHECKED_PER_TICK = 50
_NODES_AT_ONCE = 10
_log = logging.getLogger(__name__)
# Whether a controller needs a node. None: it cannot tell yet, so the node stays as it is.
Keeper: TypeAlias = Callable[[Node], bool | None]


class Protector:
    def __init__(
        self, registry: NodeGroupRegistry, source: ClusterSource, may_write: Callable[[], bool]
    ) -> None:
        self._registry, self._source, self._store, self._may_write = registry, source, source.store, may_write
        self._holds = Holds(registry.config)
        self._keepers: dict[str, Keeper] = {}
        self._kept: set[str] = set()  # the nodes that carry a keeper's mark
        self._scanned_with: Settings | None = None
        self._changed_pods: set[tuple[str, str]] = set()  # a node's name and a pod's key
        self._candidates: dict[str, dict[str, Pod]] = {}  # by node, the pods that may hold it
        self._due: set[str] = set()
        self._context = self._new_context()
        self._scanner = Controller("protection", self._scan, resync=Resync(_TICK_SECONDS, lambda: [""]))
        self._nodes = Controller("protection", self._reconcile, workers=_NODES_AT_ONCE)

    def start(self, tasks: Tasks) -> None:
        self._store.subscribe(Pod, self._pod_changed, existing=False)  # the first scan reads them all
        self._store.subscribe(Node, self._node_changed)
        self._registry.node_listeners.append(self._due.add)
        self._scanner.enqueue("")
        tasks.start(self._scanner)
        tasks.start(self._nodes)

    def add_keeper(self, name: str, needs: Keeper) -> None:
        """Call it before the first await after `start`: the mark of an unknown keeper is removed."""
        self._keepers[name] = needs

    def recheck(self, node_names: Iterable[str]) -> None:
        """For nodes that a keeper has come to need. Those that it no longer needs are found anyway."""
        self._due.update(node_names)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in (old, new):
            if pod and pod.spec.node_name:
                self._changed_pods.add((pod.spec.node_name, pod.key))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and (old is None or old.metadata.annotations != new.metadata.annotations):
            self._due.add(new.name)
        if new and keepers_of(new.metadata.annotations):
            self._kept.add(new.name)
        elif old:
            self._kept.discard(old.name)

    def _forget(self) -> None:
        self._scanned_with = None
        for kept in (self._changed_pods, self._candidates, self._due):
            kept.clear()

    async def _scan(self, _: str) -> None:
        """Finds the nodes whose annotations may have to change."""
        if not self._may_write():
            self._forget()
            return
        if self._scanned_with is not self._registry.config:
            self._start_over(self._registry.config)
        self._context = self._new_context()
        await self._index_changed_pods()
        for name in list(islice(self._candidates, _NODES_RECHECKED_PER_TICK)):
            self._candidates[name] = self._candidates.pop(name)
            self._due.add(name)
        self._due.update(name for name in self._kept if self._keepers_differ(name))
        for name in sorted(self._due - self._nodes.faults.keys()):
            self._nodes.enqueue(name)
        self._due.clear()

    def _keepers_differ(self, name: str) -> bool:
        node = self._store.of(Node)[name]
        return self._keepers_needing(node) != keepers_of(node.metadata.annotations)

    def _keepers_needing(self, node: Node) -> set[str]:
        marked = keepers_of(node.metadata.annotations)
        answers = ((name, needs(node)) for name, needs in self._keepers.items())
        return {name for name, answer in answers if answer or (answer is None and name in marked)}

    def _new_context(self) -> Context:
        return Context(self._store, self._registry.config, self._registry.clock())

    def _start_over(self, config: Settings) -> None:
        self._forget()
        self._holds, self._scanned_with = Holds(config), config
        self._due.update(self._store.of(Node))
        if config.drain.protect_nodes:
            for pod in self._store.of(Pod).values():
                self._pod_changed(None, pod)

    async def _index_changed_pods(self) -> None:
        while self._changed_pods:
            self._index_pod(*self._changed_pods.pop(), self._context)
            await share_loop()

    def _index_pod(self, node_name: str, key: str, context: Context) -> None:
        pod = self._store.of(Pod).get(key)
        is_there = pod is not None and pod.spec.node_name == node_name
        if pod and is_there and context.settings.drain.protect_nodes and self._may_hold(pod, context):
            self._candidates.setdefault(node_name, {})[key] = pod
            self._due.add(node_name)
        elif self._candidates.get(node_name, {}).pop(key, None):
            if not self._candidates[node_name]:
                del self._candidates[node_name]
            self._due.add(node_name)

    def _may_hold(self, pod: Pod, context: Context) -> bool:
        try:
            return self._holds.may_hold(pod, context)
        except Exception:
            return True  # Reconciling its node then meets the error, and reports and retries it.

    async def _reconcile(self, name: str) -> None:
        await self._index_changed_pods()
        if self._scanned_with is not self._registry.config:
            return  # The next scan queues every node.
        node = self._store.of(Node).get(name)
        if node is None or not self._is_in_our_groups(node) or not self._may_write():
            return
        candidates = (pod for _, pod in sorted(self._candidates.get(name, {}).items()))
        hold = self._holds.first(candidates, self._context)
        found, keepers = node.metadata.annotations, self._keepers_needing(node)
        rule = hold.decision.rule if hold else None
        releases = (rule is None and PROTECTED_BY in found) or keepers_of(found) - keepers
        if releases and any(fault.stale for fault in self._source.faults()):
            rule, keepers = rule or found.get(PROTECTED_BY), keepers | keepers_of(found)
            self._due.add(name)
        changes = annotation_changes(found, rule, keepers)
        # A keeper tells of its own reasons.
        if changes and await self._annotate(node, changes) and (hold or PROTECTED_BY in changes):
            await self._announce(node, hold)

    def _is_in_our_groups(self, node: Node) -> bool:
        """Any other node may be in the care of another taintwise, with other rules."""
        return self._registry.membership.group_of(node.spec.provider_id, node.name, node.labels) is not None

    async def _annotate(self, node: Node, changes: dict[str, str | None]) -> bool:
        # With the version, we cannot overwrite an annotation that someone has set since we looked.
        metadata = {"resourceVersion": node.metadata.resource_version, "annotations": changes}
        try:
            await self._source.patch(Node, node.key, {"metadata": metadata})
        except ClusterError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            self._due.add(node.name)
            return False
        return True

    async def _announce(self, node: Node, hold: Hold | None) -> None:
        reason, message = _explain(node, hold)
        _log.info("node %s: %s", node.name, message)
        event = event_manifest(node_subject(node), "Normal", reason, message, self._registry.clock())
        try:
            await self._source.create(event)
        except ClusterError as error:
            _log.warning("cannot record an Event on node %s: %s", node.name, error)


def _explain(node: Node, hold: Hold | None) -> tuple[str, str]:
    if hold is None:
        rule = node.metadata.annotations.get(PROTECTED_BY, "")
        return "ScaleDownReleased", f"drain rule {rule} no longer holds this node"
    pod, (rule, status) = hold
    return "ScaleDownProtected", f"drain rule {rule} holds this node for pod {pod.key}: {status.message}"
