"""Keeps the feeds in step with the cluster, redoing only the objects that a change touches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from taintwise_server.api.view.feed import Feed
from taintwise_server.common.clock import monotonic
from taintwise_server.common.controller import Controller
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.view.daemon_sets import show_daemon_set
from taintwise_simulator.view.nodes import UNALTERED, Showing, show_node
from taintwise_simulator.view.slices import show_slice, show_template_slice, template_slices


class _Job(NamedTuple):
    publish: Callable[[str], None]
    key: str

    def __str__(self) -> str:
        return self.key


async def _publish(job: _Job) -> None:
    job.publish(job.key)


class _NodeBody(NamedTuple):
    """Rendered each time that it is read, so that the view keeps no second copy of a Node."""

    stored: bytes
    state: NodeState | None
    message: str

    def __bytes__(self) -> bytes:
        return show_node(*self)


@dataclass
class _ShownNode:
    showing: Showing
    body: _NodeBody | None = None


class Publisher:
    def __init__(self, registry: NodeGroupRegistry) -> None:
        self.nodes, self.slices, self.daemon_sets = Feed(Node), Feed(ResourceSlice), Feed(DaemonSet)
        self._store, self._registry = registry.store, registry
        self._shown: dict[str, _ShownNode] = {}
        self._template_slices: dict[str, set[str]] = {}
        self.controller = Controller("view", _publish)
        self._has_watchers = False

    async def start(self) -> None:
        """Returns once the feeds are complete."""
        self._follow(Node, self._publish_node)
        self._follow(ResourceSlice, self._publish_slice)
        self._follow(DaemonSet, self._publish_daemon_set)
        self._registry.policy.subscribe(self._rules_changed)
        self._registry.node_listeners.append(lambda name: self._queue(self._publish_node, name))
        self._registry.template_listeners.append(lambda id_: self._queue(self._publish_template, id_))
        for group_id in self._registry.groups:
            self._queue(self._publish_template, group_id)
        await self.controller.process_queued()
        self._has_watchers = True

    def _follow(self, model: type[KubeObject], publish: Callable[[str], None]) -> None:
        def changed(old: KubeObject | None, new: KubeObject | None) -> None:
            if obj := new or old:
                self._queue(publish, obj.key)

        self._store.subscribe(model, changed)

    def _rules_changed(self, pool: str | None) -> None:
        reached = (
            self._store.of(ResourceSlice).values() if pool is None else self._registry.index.slices_in(pool)
        )
        for slice_ in reached:
            self._queue(self._publish_slice, slice_.key)

    def _queue(self, publish: Callable[[str], None], key: str) -> None:
        self.controller.enqueue(_Job(publish, key))

    def _queue_at(self, when: float, publish: Callable[[str], None], key: str) -> None:
        self.controller.enqueue_after(_Job(publish, key), when - monotonic())

    def _publish_node(self, name: str) -> None:
        if name not in self._store.of(Node):
            self._shown.pop(name, None)
            self.nodes.remove(name)
            return
        shown = self._shown.setdefault(name, _ShownNode(Showing() if self._has_watchers else UNALTERED))
        state, message = self._state_to_show(name, shown)
        body = _NodeBody(self._store.body(Node, name), state, message)
        if body != shown.body:
            bytes(body)  # A Node that cannot be rendered must fail here, and not in the middle of a list.
            self.nodes.put(self._store.of(Node)[name], body)
            shown.body = body

    def _state_to_show(self, name: str, shown: _ShownNode) -> tuple[NodeState | None, str]:
        assessment = self._registry.assessment(name)
        if assessment is None:
            shown.showing = UNALTERED
            return None, ""
        now = monotonic()
        has_slices = bool(self._registry.index.slices_on(name))
        shown.showing = shown.showing.follow(assessment.state, now, has_slices=has_slices)
        if when := shown.showing.next_change(now):
            self._queue_at(when, self._publish_node, name)
        starting = assessment.state is NodeState.STARTING
        return shown.showing.state_at(now), "; ".join(assessment.reasons) if starting else ""

    def _publish_slice(self, key: str) -> None:
        slice_ = self._store.of(ResourceSlice).get(key)
        subject = slice_ or self.slices.shown(key)
        node_name = subject.spec.node_name if isinstance(subject, ResourceSlice) else None
        if node_name and self._has_watchers:
            self._publish_node(node_name)
            shown = self._shown.get(node_name)
            if shown and monotonic() < shown.showing.slices_from:
                self._queue_at(shown.showing.slices_from, self._publish_slice, key)
                return
        if slice_ is None:
            self.slices.remove(key)
            return
        body = self._store.body(ResourceSlice, key)
        self.slices.put(slice_, show_slice(body, slice_, self._registry.policy.current.rules))

    def _publish_template(self, group_id: str) -> None:
        template = self._registry.template(group_id)
        slices = template_slices(template, self._registry.config) if template else []
        for name in self._template_slices.get(group_id, set()) - {slice_.name for slice_ in slices}:
            self.slices.remove(name)
            self._template_slices[group_id].remove(name)
        if not slices:
            self._template_slices.pop(group_id, None)
        for slice_ in slices:
            self.slices.put(slice_, show_template_slice(slice_))
            self._template_slices.setdefault(group_id, set()).add(slice_.name)

    def _publish_daemon_set(self, key: str) -> None:
        if daemon_set := self._store.of(DaemonSet).get(key):
            self.daemon_sets.put(daemon_set, show_daemon_set(self._store.body(DaemonSet, key), daemon_set))
        else:
            self.daemon_sets.remove(key)
