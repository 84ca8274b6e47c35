"""Joins the cluster's nodes with the back end's groups.

A watch event only marks the affected groups for recomputation. A read recomputes its own group first, so it
is never out of date, and the controller does the rest, one group at a time.
"""

import asyncio
import dataclasses
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec.structs import replace

from taintwise_server.backends.backend import Backend, BackendGroup, GroupReader, Instance, InstanceState
from taintwise_server.cache.derived import LivePolicy, NodeIndex
from taintwise_server.cache.store import Store
from taintwise_server.common.clock import Clock
from taintwise_server.common.controller import Controller, Resync
from taintwise_server.config.schema import Config
from taintwise_server.groups.membership import Membership
from taintwise_server.groups.tracked_group import GroupContext, TrackedGroup, stored_progress
from taintwise_simulator.cluster.cluster import Cluster, NodeGroup, Outage
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.storage import PersistentVolume, StorageClass
from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.templates.labels import zone_keys_of
from taintwise_simulator.templates.learning import GroupMemory
from taintwise_simulator.templates.startup import Progress
from taintwise_simulator.templates.states import Assessment, NodeState
from taintwise_simulator.templates.template import Template

Answer = TypeVar("Answer")
_TICK_SECONDS = 1
_CHANGES = ""  # the controller's key for finding the groups to recompute; the other keys are their ids
_log = logging.getLogger(__name__)


class NodeGroupRegistry:
    def __init__(self, store: Store, backend: GroupReader, config: Config, clock: Clock) -> None:
        """The store must be complete."""
        self.node_listeners: list[Callable[[str], None]] = []  # hear of a node whose state or group changed
        self.template_listeners: list[Callable[[str], None]] = []  # hear of a group whose template changed
        # What an earlier run knew, by group. Fill it before the back end reports its groups.
        self.remembered: dict[str, GroupMemory] = {}
        self.store, self._backend, self.config, self.clock = store, backend, config, clock
        self.gpu_label: Callable[[], str] = str  # the back end may decide it
        self.outage: Callable[[BackendGroup], Outage | None] = lambda _: None
        self._membership = Membership()
        self._tracked: dict[str, TrackedGroup] = {}
        self._group_of_node: dict[str, str] = {}
        self._node_with_id: dict[str, str] = {}
        self._found_at_start = set(store.of(Node))
        self._unread_groups: set[str] = set()  # changed in the back end
        self._dirty_nodes: set[str] = set()
        self._dirty_groups: set[str] = set()
        self.controller = Controller(
            "groups", self._reconcile, resync=Resync(_TICK_SECONDS, lambda: [_CHANGES])
        )
        self._volume_labels: Counter[str] = Counter()  # how many volumes require each
        self.index = NodeIndex(store, self._touch_node, self._workloads_changed)
        self.policy = LivePolicy(store, config)
        self.policy.subscribe(self._policy_changed)
        store.subscribe(Node, self._node_changed)
        store.subscribe(DaemonSet, self._daemon_set_changed)
        store.subscribe(PersistentVolume, self._volume_changed)
        store.subscribe(StorageClass, self._volume_changed)

    def configure(self, config: Config) -> None:
        self.config = config
        self.policy.set_settings(config)
        self._mark_all_dirty()

    def backend_changed(self, group_id: str) -> None:
        self._unread_groups.add(group_id)
        self.controller.enqueue(_CHANGES)

    @property
    def membership(self) -> Membership:
        while self._unread_groups:
            group_id = self._unread_groups.pop()
            self._try(group_id, self._read_group, group_id)
        return self._membership

    @property
    def groups(self) -> Mapping[str, BackendGroup]:
        return self.membership.groups

    def tracked(self, group_id: str) -> TrackedGroup | None:
        self._assign_nodes()
        if group_id in self._dirty_groups:
            self._try(group_id, self._recompute, group_id)
        return self._tracked.get(group_id)

    def template(self, group_id: str) -> Template | None:
        group = self.tracked(group_id)
        return group.template if group else None

    def assessment(self, node_name: str) -> Assessment | None:
        """None for a node that is in no group."""
        self._assign_nodes()
        group = self.tracked(self._group_of_node.get(node_name, ""))
        return group.members[node_name].assessment if group else None

    def node_of(self, instance: Instance) -> Node | None:
        return self.store.of(Node).get(self._node_with_id.get(instance.id) or instance.node_name)

    def node_groups(self) -> dict[str, NodeGroup]:
        now = self.clock()
        current = ((backend, self.tracked(id_)) for id_, backend in sorted(self.groups.items()))
        priorities = {entry.id: entry.priority for entry in self.config.node_groups}
        return {
            backend.id: dataclasses.replace(
                group.describe(backend, now),
                priority=priorities.get(backend.id, 0),
                outage=self.outage(backend),
            )
            for backend, group in current
            if group
        }

    def cluster(self) -> Cluster:
        label = self.gpu_label() if self.config.limits.gpu_total else ""
        self.policy.follow_server_version()
        groups = self.node_groups()
        templates = {id_: template for id_ in groups if (template := self._tracked[id_].template)}
        cluster = Cluster(self.store.snapshot(), groups, self.config, self.clock(), gpu_label=label)
        return cluster.reusing(self.policy.current.rules.with_new_budget(), templates)

    async def _reconcile(self, key: str) -> None:
        failed = key in self.controller.faults
        if key != _CHANGES:
            if failed:
                self._unread_groups.add(key)
            self.tracked(key)
            return
        if failed:
            self._dirty_nodes.update(self.store.of(Node))
        self.notice_time()
        self._assign_nodes()
        for group_id in self._dirty_groups:
            self.controller.enqueue(group_id)

    def _try(self, key: str, step: Callable[[str], None], subject: str) -> None:
        """One group's failure must not fail a read of the others."""
        try:
            step(subject)
        except Exception as error:
            self.controller.retry(key, error)

    def notice_time(self) -> None:
        now = self.clock()
        self.policy.follow_server_version()
        self._dirty_groups.update(id_ for id_, group in self._tracked.items() if group.recheck_at <= now)

    def _touch_node(self, name: str) -> None:
        self._dirty_nodes.add(name)
        self.controller.enqueue(_CHANGES)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and new and _is_heartbeat(old, new):
            return
        if old:
            self._node_with_id.pop(old.spec.provider_id, None)
            self._touch_node(old.name)
            if new is None:
                self._found_at_start.discard(old.name)
        if new:
            if new.spec.provider_id:
                self._node_with_id[new.spec.provider_id] = new.name
            self._touch_node(new.name)

    def _policy_changed(self, pool: str | None) -> None:
        if pool is None:
            for group in self._tracked.values():
                group.touch_all()
            self._mark_all_dirty()
            return
        for slice_ in self.index.slices_in(pool):
            if slice_.spec.node_name:
                self._touch_node(slice_.spec.node_name)

    def _daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        if old is None or new is None or not _is_heartbeat(old, new):
            self._mark_all_dirty()

    def _volume_changed(
        self, old: PersistentVolume | StorageClass | None, new: PersistentVolume | StorageClass | None
    ) -> None:
        before = set(self._volume_labels)
        self._volume_labels += Counter(zone_keys_of([new] if new else []))
        self._volume_labels -= Counter(zone_keys_of([old] if old else []))
        if self._volume_labels.keys() != before:
            self._mark_all_dirty()

    def _workloads_changed(self, node_name: str) -> None:
        group = self._tracked.get(self._group_of_node.get(node_name, ""))
        if group and node_name in group.members and group.depends_on_workloads(node_name):
            self._touch_node(node_name)

    def _mark_all_dirty(self) -> None:
        self._dirty_groups.update(self._tracked)
        self.controller.enqueue(_CHANGES)

    def _read_group(self, group_id: str) -> None:
        group = self._backend.group(group_id)
        came_or_went = (group is None) == (group_id in self._membership.groups)
        for instance in self._membership.update(group_id, group):
            if node := self.node_of(instance):
                self._dirty_nodes.add(node.name)
        if came_or_went:
            self._dirty_nodes.update(self.store.of(Node))  # any of them may carry its label
        if group:
            if group_id not in self._tracked:
                self._tracked[group_id] = TrackedGroup(group_id, self.index, self.remembered.get(group_id))
            self._tracked[group_id].read(group, self.clock())
        self._dirty_groups.add(group_id)

    def _assign_nodes(self) -> None:
        membership = self.membership
        while self._dirty_nodes:
            self._try(_CHANGES, lambda name: self._assign_node(name, membership), self._dirty_nodes.pop())

    def _assign_node(self, name: str, membership: Membership) -> None:
        node = self.store.of(Node).get(name)
        group_id = membership.group_of(node.spec.provider_id, name, node.labels) if node else None
        previous = self._group_of_node.pop(name, None)
        if previous is not None and previous != group_id:
            self._tracked[previous].remove(name)
            self._dirty_groups.add(previous)
        if node and group_id is not None:
            self._group_of_node[name] = group_id
            found = membership.instance_of(node.spec.provider_id, name)
            leaving = found is not None and found[1].state is InstanceState.DELETING
            progress = Progress() if previous == group_id else self._progress_before_we_looked(node, group_id)
            self._tracked[group_id].put(node, leaving=leaving, progress=progress)
            self._dirty_groups.add(group_id)
        if previous != group_id:
            _notify(self.node_listeners, name)

    def _progress_before_we_looked(self, node: Node, group_id: str) -> Progress:
        memory = self.remembered.get(group_id)
        if memory and (stored := stored_progress(memory, node)):
            return stored
        has_served = node.name in self._found_at_start and self.index.has_workloads(node.name)
        return Progress().finished() if has_served else Progress()

    def _recompute(self, group_id: str) -> None:
        self._dirty_groups.discard(group_id)
        if group_id not in self._membership.groups:
            self._tracked.pop(group_id, None)
            _notify(self.template_listeners, group_id)
            return
        group = self._tracked[group_id]
        before = group.template
        policy, daemon_sets = self.policy, self.store.of(DaemonSet)
        context = GroupContext(
            policy.current, policy.settings, daemon_sets, self._volume_labels, self.clock()
        )
        for name in group.recompute(self._membership.groups[group_id], context):
            _log_state(name, group.members[name].assessment)
            _notify(self.node_listeners, name)
        if group.template != before:
            _notify(self.template_listeners, group_id)


class EngineWorker:
    """Runs the engine in a thread, so that the provider's calls do not wait."""

    def __init__(self, registry: NodeGroupRegistry) -> None:
        self._registry = registry
        # One thread: more would only take the interpreter from the event loop more often.
        self._thread = ThreadPoolExecutor(1, "engine")

    async def ask(self, question: Callable[[Cluster], Answer]) -> Answer:
        cluster = self._registry.cluster()
        return await asyncio.get_running_loop().run_in_executor(self._thread, question, cluster)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def gpu_label_of(registry: NodeGroupRegistry, backend: Backend) -> str:
    """The label by which the autoscaler knows the nodes that should have a device plugin's GPUs."""

    def uses_dra() -> bool:
        groups = filter(None, map(registry.tracked, list(registry.groups)))
        return any(
            (group.template and group.template.machine.slices)
            or any(map(registry.index.slices_on, group.members))
            for group in groups
        )

    return backend.gpu_label(uses_dra) if registry.config.gpu_label is None else registry.config.gpu_label


def _is_heartbeat(old: Node | DaemonSet, new: Node | DaemonSet) -> bool:
    """Whether nothing that we read has changed."""
    version = new.metadata.resource_version
    return new == replace(old, metadata=replace(old.metadata, resource_version=version))


def _log_state(name: str, assessment: Assessment) -> None:
    level = logging.DEBUG if assessment.state is NodeState.TYPICAL else logging.INFO
    _log.log(level, "node %s is %s", name, "; ".join([assessment.state.lower(), *assessment.reasons]))


def _notify(listeners: list[Callable[[str], None]], subject: str) -> None:
    for listener in listeners:
        listener(subject)
