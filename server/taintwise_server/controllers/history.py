"""Adds to the trail what no call announces: the nodes that orders bring, what is learned, device taints."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from taintwise_server.common.controller import Controller, Resync
from taintwise_server.common.errors import ClusterError
from taintwise_server.controllers.device_taints import DeviceTaintWatcher
from taintwise_server.events.history_store import HistoryStore
from taintwise_server.events.trail import Trail
from taintwise_server.groups.leadership import Leadership
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_simulator.objects.node import Node
from taintwise_simulator.reports.history import Action, Decision, template_changes
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

_REVIEW_SECONDS = 1
# An order is recorded once it has been answered, and the API server has its own clock.
_SLACK = timedelta(seconds=10)
_LONGEST_DELIVERY = timedelta(hours=1)


class HistoryController:
    def __init__(
        self, registry: NodeGroupRegistry, trail: Trail, store: HistoryStore, leadership: Leadership
    ) -> None:
        self._registry, self._trail, self._store, self._leadership = registry, trail, store, leadership
        self._devices = DeviceTaintWatcher(registry, trail)
        self._is_leading = False
        self._new_nodes: set[str] = set()
        self._new_templates: set[str] = set()
        self._machines: dict[str, NodeWithSlices | None] = {}  # by group, what it was last taken to have
        registry.node_listeners.append(self._node_changed)
        registry.template_listeners.append(self._new_templates.add)
        self.controller = Controller("decisions", self._review, resync=Resync(_REVIEW_SECONDS, lambda: [""]))

    def _node_changed(self, name: str) -> None:
        if self._is_leading:
            self._new_nodes.add(name)

    async def _review(self, _: str) -> None:
        was_leading, self._is_leading = self._is_leading, self._leadership.is_leader
        if not self._is_leading:
            return
        if not was_leading:
            await self._take_over()
        if self._new_nodes:
            self._name_ordered_nodes()
        while self._new_templates:
            self._review_template(self._new_templates.pop())
        await self._devices.review()

    async def _take_over(self) -> None:
        with suppress(ClusterError):  # saving meets the same error, and reports it
            await self._store.load()
        self._new_nodes.update(self._registry.store.of(Node))
        self._new_templates.update(self._registry.groups)
        self._machines.clear()
        self._devices.reset()

    def _name_ordered_nodes(self) -> None:
        """No cloud says which order a machine answers, so it is taken to be the oldest that is still open."""
        nodes = list(filter(None, map(self._registry.store.of(Node).get, self._new_nodes)))
        decisions, self._new_nodes = self._trail.decisions, set()
        orders = {d.id: d for d in decisions if d.action == Action.SCALE_UP}
        named = {(order.node_group, name): order.time for order in orders.values() for name in order.nodes}
        missing = {id_: order.size_change - len(order.nodes) for id_, order in orders.items()}
        recent = self._registry.clock() - 2 * _LONGEST_DELIVERY
        young = [
            (born, node) for node in nodes if (born := node.metadata.creation_timestamp) and born > recent
        ]
        for born, node in sorted(young, key=lambda each: each[0]):
            group_id = self._registry.membership.group_of(node.spec.provider_id, node.name, node.labels)
            # Names are reused.
            if group_id and named.get((group_id, node.name), recent) < born - _LONGEST_DELIVERY:
                for order in _orders_before(born, [d for d in decisions if d.node_group == group_id]):
                    if missing[order.id] > 0:
                        missing[order.id] -= 1
                        self._trail.amend(order.id, nodes=[node.name])
                        break

    def _review_template(self, group_id: str) -> None:
        group = self._registry.tracked(group_id)
        learned = group and group.history and group.history.learned
        if group is None or not learned:
            self._machines.pop(group_id, None)
            return
        classifier = self._registry.policy.current.classifier

        def lasting(machine: NodeWithSlices) -> NodeWithSlices:
            return machine.keep_taints(lambda placed: not classifier.classify(placed.taint.key))

        machine = lasting(learned.machine)
        if group_id not in self._machines:
            told = any((d.action, d.node_group) == (Action.LEARN, group_id) for d in self._trail.decisions)
            declared = lasting(group.declared.machine) if group.declared else None
            self._machines[group_id] = machine if told else declared
        changes = list(template_changes(self._machines[group_id], machine))
        if changes:
            self._machines[group_id] = machine
            summary = f"group {group_id}: learned what its new nodes are like from {learned.learned_from}"
            nodes = [learned.learned_from]
            self._trail.record(Action.LEARN, group_id, summary, changes, nodes=nodes, fold_by=tuple(changes))


def _orders_before(born: datetime, decisions: list[Decision]) -> Iterator[Decision]:
    """Oldest first, but those that were given up or met a stock-out come last."""
    earlier = [d for d in decisions if born - _LONGEST_DELIVERY < d.time <= born + _SLACK]
    setbacks = [d.time for d in earlier if d.action in (Action.WITHDRAW, Action.OUT_OF_STOCK)]
    orders = (d for d in earlier if d.action == Action.SCALE_UP)
    yield from sorted(orders, key=lambda order: any(order.time < setback for setback in setbacks))
