"""Follows each new machine until it is usable, and tells the brake how it went."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from taintwise_server.backends.backend import BackendGroup, Instance, InstanceState
from taintwise_server.common.clock import Clock
from taintwise_server.events.recorder import Events
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.groups.resize.brake import Brake
from taintwise_server.groups.resize.stock_outs import StockOuts
from taintwise_simulator.objects.node import Node
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.resources import extended_resources
from taintwise_simulator.templates.states import NodeState

# A machine that goes sooner was merely not wanted after all.
_SHORTEST_FAILED_LIFE = timedelta(minutes=2)
_log = logging.getLogger(__name__)


@dataclass
class _Arrival:
    first_seen: datetime
    expected: NodeWithSlices | None  # the template back then: learning may follow broken nodes
    judged: bool = False


@dataclass
class _Watch:
    declaration: str
    group: BackendGroup | None = None
    instances: dict[str, Instance] = field(default_factory=dict)  # those that stay, by lasting name
    arrivals: dict[str, _Arrival] = field(default_factory=dict)


class Arrivals:
    def __init__(
        self, registry: NodeGroupRegistry, brake: Brake, stock_outs: StockOuts, events: Events, clock: Clock
    ) -> None:
        self._registry, self._brake, self._events, self._clock = registry, brake, events, clock
        self._stock_outs = stock_outs
        self._watches: dict[str, _Watch] = {}
        brake.catch_up = self._review_by_id

    def _review_by_id(self, group_id: str) -> None:
        self._registry.notice_time()
        if group := self._registry.groups.get(group_id):
            self.review(group)

    def review(self, group: BackendGroup) -> None:
        tracked = self._registry.tracked(group.id)
        declaration = tracked.history.declaration if tracked and tracked.history else ""
        stored = self._registry.remembered.get(group.id)
        watch = self._watches.setdefault(
            group.id, _Watch(stored.history.declaration if stored else declaration)
        )
        if watch.declaration != declaration:
            watch.declaration = declaration
            self._brake.release(group.id, "its declaration has changed")
        if watch.group is not group:
            self._take_in(watch, group)
        for name, arrival in list(watch.arrivals.items()):
            if self._follow(group, name, watch.instances.get(name), arrival):
                del watch.arrivals[name]

    def excuse(self, group_id: str, names: Collection[str]) -> None:
        """These machines, by their lasting names, are no longer wanted. If they go, that is no failure."""
        for name, arrival in self._watches[group_id].arrivals.items() if group_id in self._watches else ():
            arrival.judged |= name in names

    def _take_in(self, watch: _Watch, group: BackendGroup) -> None:
        template, now = self._registry.template(group.id), self._clock()
        staying = {i.handle or i.id: i for i in group.instances if i.state is not InstanceState.DELETING}
        # Some providers list an order under a placeholder, until it has a machine.
        placeholders = [
            name
            for name, arrival in watch.arrivals.items()
            if name not in staying and not (arrival.judged or watch.instances[name].node_name)
        ]
        for name, instance in staying.items():
            if instance != watch.instances.get(name):
                self._report_mismatch(instance)
            if name in watch.instances:
                continue
            arrival = _Arrival(now, template.machine if template else None)
            if placeholders:
                arrival = watch.arrivals.pop(placeholders.pop())
            if watch.group is None:
                # Found at our start. What is settled by now is either old, or was counted before.
                lack, arrival.judged = self._lack(instance, arrival)
                node = self._registry.node_of(instance)
                age = now - ((node and node.metadata.creation_timestamp) or now)
                if not lack or age > self._brake.config.usable_within.span:
                    continue
            watch.arrivals[name] = arrival
        watch.group, watch.instances = group, staying

    def _follow(self, group: BackendGroup, name: str, instance: Instance | None, arrival: _Arrival) -> bool:
        """Returns whether there is nothing more to learn from it."""
        age = self._clock() - arrival.first_seen
        if instance is None:
            lack, failed = "was removed before it became usable", age >= _SHORTEST_FAILED_LIFE
        else:
            name = instance.node_name or name
            lack, failed = self._lack(instance, arrival)
            # A machine that could not be had costs nothing, and the autoscaler backs off by itself.
            arrival.judged |= bool(instance.error and instance.error.out_of_resources)
        if not lack:
            self._brake.release(group.id, f"{name} became usable")
            self._stock_outs.note_delivery(group.id, arrival.first_seen)
        elif (failed or age >= self._brake.config.usable_within.span) and not arrival.judged:
            arrival.judged = True
            self._brake.note_failure(group.id, arrival.first_seen, f"{name} {lack}")
        return instance is None or not lack

    def _lack(self, instance: Instance, arrival: _Arrival) -> tuple[str, bool]:
        """What keeps it from being usable, and whether the time for that is over."""
        node = self._registry.node_of(instance)
        if node is None:
            return (f"failed: {instance.error.message}", True) if instance.error else ("has no Node", False)
        if not node.is_ready:
            return "is not ready", False
        assessment = self._registry.assessment(node.name)
        if assessment and assessment.state is NodeState.STARTING:
            return "; ".join(assessment.reasons), False
        if arrival.expected and (missing := self._missing_devices(node, arrival.expected)):
            return f"has no usable device of {', '.join(sorted(missing))}", True
        if assessment and assessment.overdue and not self._serves(node):
            return f"still {'; '.join(assessment.overdue)}", True
        return "", False

    def _missing_devices(self, node: Node, expected: NodeWithSlices) -> set[str]:
        """The drivers and the extended resources of which it has nothing."""
        plugins = (
            extended_resources(expected.node.allocatable).keys() - extended_resources(node.allocatable).keys()
        )
        missing = plugins | (expected.drivers - self._working(node, expected))
        return missing if missing and not self._serves(node) else set()

    def _serves(self, node: Node) -> bool:
        """Whether pods use the devices that it does have. It was worth buying then, whatever it lacks."""
        return self._registry.index.observation(
            node, self._registry.policy.current.patterns
        ).runs_pods_on_devices

    def _working(self, node: Node, expected: NodeWithSlices) -> set[str]:
        """The drivers that give it a device with no blocking taint beyond the expected ones."""
        tolerated = {placed.taint.key for placed in expected.taints()}
        rules, working = self._registry.policy.current.rules, set()
        for slice_ in self._registry.index.slices_on(node.name):
            driver, pool = slice_.spec.driver, slice_.spec.pool.name
            for device in slice_.spec.devices:
                taints = (t.taint for t in rules.taints_on(driver, pool, device) if not t.on_every_node)
                if all(taint.key in tolerated or not taint.blocks for taint in taints):
                    working.add(driver)
                    break
        return working | (expected.drivers - {driver for driver, _ in expected.devices()})

    def _report_mismatch(self, instance: Instance) -> None:
        node = self._registry.node_of(instance)
        if node and node.spec.provider_id != instance.id:
            message = (
                f"providerID mismatch: Node {node.name} has {node.spec.provider_id!r}, "
                f"and its machine {instance.id!r}"
            )
            _log.warning("%s", message)
            self._events.post_on_node(node.name, "Warning", "ProviderIDMismatch", message)
