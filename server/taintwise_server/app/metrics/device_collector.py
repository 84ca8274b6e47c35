"""Counts each group's nodes, devices and costs, in steps so short that the provider's calls hardly wait."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from taintwise_server.common.clock import monotonic, share_loop
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.groups.tracked_group import Member, TrackedGroup
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import DeviceId
from taintwise_simulator.reports.device_health import (
    PluginDevices,
    accelerators_in,
    is_accelerator,
    is_sick,
    plugin_devices,
)
from taintwise_simulator.taints.rules import SourcedTaint
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.states import NodeState, unfit_as_model
from taintwise_simulator.templates.template import NodePolicy

USABLE, TAINTED, UNAVAILABLE = _DEVICE_STATES = ("usable", "tainted", "unavailable")
UNHEALTHY, IDLE = "unhealthy", "idle"
_CLAIMS_IN_A_STEP = 500


class TaintedDevice(NamedTuple):
    group: str
    node: str
    device: DeviceId
    taint: SourcedTaint
    is_sick: bool
    in_use: bool


@dataclass
class Counts:
    """Each key starts with the group's id."""

    nodes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by state
    devices: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by driver and state
    sick: Counter[tuple[str, str]] = field(default_factory=Counter)  # devices, by driver
    taints: Counter[tuple[str, str]] = field(default_factory=Counter)  # devices, by taint key
    decisions: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by action and cause
    tainted: list[TaintedDevice] = field(default_factory=list)
    # By IDLE and TAINTED, how many nodes' worth of accelerators that is.
    wasted: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))


class _NodeDevices(NamedTuple):
    """Holds for as long as the node's slices and the policy are the same objects."""

    inventory: Inventory
    policy: NodePolicy
    devices: Counter[tuple[str, bool]]  # by driver, and whether tainted
    taints: dict[DeviceId, list[tuple[SourcedTaint, bool]]]  # the blocking ones, and whether each is sickness
    accelerators: list[list[DeviceId]]  # the partitions of one share an entry


class DeviceCollector:
    def __init__(self, registry: NodeGroupRegistry) -> None:
        self.spend: dict[str, float] = defaultdict(float)  # by group, since the first scrape
        self.waste: dict[tuple[str, str], float] = defaultdict(float)
        self._registry = registry
        self._known: dict[str, _NodeDevices] = {}
        self._taken_at: float | None = None

    async def take(self) -> Counts:
        counts, seen, used = Counts(), {}, await self._devices_in_use()
        for group_id in list(self._registry.groups):
            await share_loop()
            if (group := self._registry.tracked(group_id)) is None:
                continue
            _add_template(counts, group)
            for name, member in list(group.members.items()):
                seen[name] = self._devices_of(name)
                plugins = plugin_devices(member.node, self._registry.store.on_node(Pod, name))
                _add_node(counts, group_id, member, seen[name], plugins)
                _add_waste(counts, group_id, seen[name], plugins, used)
                counts.tainted += _tainted(group_id, name, seen[name], used)
                await share_loop()
        for name in self._registry.store.of(Node).keys() - seen.keys():
            seen[name] = self._devices_of(name)
            counts.tainted += _tainted("", name, seen[name], used)
            await share_loop()
        self._known = seen
        self._charge(counts)
        return counts

    def _charge(self, counts: Counts) -> None:
        """The time since the last scrape is charged at today's size."""
        before, self._taken_at = self._taken_at, monotonic()
        hours = 0 if before is None else (self._taken_at - before) / 3600
        for id_, group in self._registry.groups.items():
            if group.hourly_price is not None:
                nodes = sum(counts.nodes[id_, state.lower()] for state in NodeState)
                machines = max(nodes, sum(instance.error is None for instance in group.instances))
                self.spend[id_] += machines * group.hourly_price * hours
                for state in (IDLE, TAINTED):
                    self.waste[id_, state] += counts.wasted[id_, state] * group.hourly_price * hours

    async def _devices_in_use(self) -> set[DeviceId]:
        claims, used = list(self._registry.store.of(ResourceClaim).values()), set[DeviceId]()
        for start in range(0, len(claims), _CLAIMS_IN_A_STEP):
            results = (
                r for claim in claims[start : start + _CLAIMS_IN_A_STEP] for r in claim.allocated_devices
            )
            used.update(result.id for result in results if not result.admin_access)
            await share_loop()
        return used

    def _devices_of(self, node_name: str) -> _NodeDevices:
        inventory, policy = self._registry.index.inventory(node_name), self._registry.policy.current
        known = self._known.get(node_name)
        if known and known.inventory is inventory and known.policy is policy:
            return known
        return _count_devices(inventory, policy)


def _count_devices(inventory: Inventory, policy: NodePolicy) -> _NodeDevices:
    counted = _NodeDevices(inventory, policy, Counter(), {}, [])
    accelerators: dict[Hashable, list[DeviceId]] = defaultdict(list)
    for spec in (slice_.spec for slice_ in inventory.slices):
        for device in spec.devices:
            id_ = DeviceId(spec.driver, spec.pool.name, device.name)
            if taints := [t for t in policy.rules.taints_on(id_.driver, id_.pool, device) if t.taint.blocks]:
                counted.taints[id_] = [(taint, is_sick(taint, policy.classifier)) for taint in taints]
            counted.devices[spec.driver, bool(taints)] += 1
            if is_accelerator(spec.driver):
                parent = next((use.counter_set for use in device.consumes_counters), None)
                accelerators[(id_.driver, id_.pool, parent) if parent else id_].append(id_)
    counted.accelerators.extend(accelerators.values())
    return counted


def _add_template(counts: Counts, group: TrackedGroup) -> None:
    counts.nodes.update({(group.id, state.lower()): 0 for state in NodeState})
    if template := group.template:
        counts.decisions.update((group.id, d.action.lower(), d.cause.lower()) for d in template.decisions)
        drivers, plugins = template.machine.drivers, accelerators_in(template.machine.node)
        counts.devices.update({(group.id, d, state): 0 for d in drivers for state in _DEVICE_STATES})
        counts.devices.update(
            {(group.id, p, s): 0 for p in plugins for s in (USABLE, UNHEALTHY, UNAVAILABLE)}
        )
        counts.sick.update({(group.id, name): 0 for name in (*drivers, *plugins)})


def _add_node(
    counts: Counts, group_id: str, member: Member, own: _NodeDevices, plugins: Iterable[PluginDevices]
) -> None:
    state = member.assessment.state
    counts.nodes[group_id, state.lower()] += 1
    is_out = state is NodeState.STARTING or member.leaving or any(unfit_as_model(member.node))
    healthy = UNAVAILABLE if is_out else USABLE
    for (driver, tainted), count in own.devices.items():
        counts.devices[group_id, driver, TAINTED if tainted else healthy] += count
    for id_, taints in own.taints.items():
        counts.taints.update({(group_id, each.taint.key) for each, _ in taints})
        counts.sick[group_id, id_.driver] += any(sick for _, sick in taints)
    for plugin in plugins:
        # Those of a plugin that has not started yet are not allocatable either.
        unhealthy = 0 if state is NodeState.STARTING else plugin.unhealthy
        counts.devices[group_id, plugin.resource, healthy] += plugin.total - unhealthy
        counts.devices[group_id, plugin.resource, UNHEALTHY] += unhealthy
        counts.sick[group_id, plugin.resource] += unhealthy


def _add_waste(
    counts: Counts, group_id: str, own: _NodeDevices, plugins: Iterable[PluginDevices], used: Set[DeviceId]
) -> None:
    """A node's price is split evenly over its accelerators."""
    states = Counter(
        TAINTED if not own.taints.keys().isdisjoint(ids) else IDLE if used.isdisjoint(ids) else ""
        for ids in own.accelerators
    )
    for plugin in plugins:
        states.update(
            {TAINTED: plugin.unhealthy, IDLE: plugin.free, "": plugin.total - plugin.unhealthy - plugin.free}
        )
    for state in (IDLE, TAINTED) if states else ():
        counts.wasted[group_id, state] += states[state] / states.total()


def _tainted(group_id: str, node: str, own: _NodeDevices, used: Set[DeviceId]) -> list[TaintedDevice]:
    return [
        TaintedDevice(group_id, node, id_, taint, sick, id_ in used)
        for id_, taints in own.taints.items()
        for taint, sick in taints
    ]
