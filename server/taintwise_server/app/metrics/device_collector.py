"""Counts each group's nodes and devices, in steps short enough that the provider's calls hardly wait."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from taintwise_server.common.clock import share_loop
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.groups.tracked_group import Member, TrackedGroup
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.states import NodeState, unfit_as_model

USABLE, TAINTED, UNAVAILABLE = _DEVICE_STATES = ("usable", "tainted", "unavailable")


@dataclass
class Counts:
    """Each key starts with the group's id."""

    nodes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by state
    devices: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by driver and state
    taints: Counter[tuple[str, str]] = field(default_factory=Counter)  # devices, by taint key
    decisions: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by action and cause


class _NodeDevices(NamedTuple):
    """Holds for as long as the node's slices and the rules are the same objects."""

    inventory: Inventory
    rules: RuleSet
    devices: Counter[tuple[str, bool]]  # by driver, and whether tainted
    taints: Counter[str]


class DeviceCollector:
    def __init__(self, registry: NodeGroupRegistry) -> None:
        self._registry = registry
        self._known: dict[str, _NodeDevices] = {}

    async def take(self) -> Counts:
        counts, seen = Counts(), {}
        for group_id in list(self._registry.groups):
            await share_loop()
            if (group := self._registry.tracked(group_id)) is None:
                continue
            _add_template(counts, group)
            for name, member in list(group.members.items()):
                seen[name] = self._devices_of(name)
                _add_node(counts, group_id, member, seen[name])
                await share_loop()
        self._known = seen
        return counts

    def _devices_of(self, node_name: str) -> _NodeDevices:
        inventory, rules = self._registry.index.inventory(node_name), self._registry.policy.current.rules
        known = self._known.get(node_name)
        if known and known.inventory is inventory and known.rules is rules:
            return known
        return _count_devices(inventory, rules)


def _count_devices(inventory: Inventory, rules: RuleSet) -> _NodeDevices:
    counted = _NodeDevices(inventory, rules, Counter(), Counter())
    for spec in (slice_.spec for slice_ in inventory.slices):
        for device in spec.devices:
            keys = {
                t.taint.key for t in rules.taints_on(spec.driver, spec.pool.name, device) if t.taint.blocks
            }
            counted.devices[spec.driver, bool(keys)] += 1
            for key in keys:
                counted.taints[key] += 1
    return counted


def _add_template(counts: Counts, group: TrackedGroup) -> None:
    counts.nodes.update({(group.id, state.lower()): 0 for state in NodeState})
    if template := group.template:
        counts.decisions.update((group.id, d.action.lower(), d.cause.lower()) for d in template.decisions)
        drivers = template.machine.drivers
        counts.devices.update({(group.id, d, state): 0 for d in drivers for state in _DEVICE_STATES})


def _add_node(counts: Counts, group_id: str, member: Member, own: _NodeDevices) -> None:
    state = member.assessment.state
    counts.nodes[group_id, state.lower()] += 1
    in_service = (
        state is not NodeState.STARTING and not member.leaving and not any(unfit_as_model(member.node))
    )
    for (driver, tainted), count in own.devices.items():
        counts.devices[group_id, driver, TAINTED if tainted else USABLE if in_service else UNAVAILABLE] += (
            count
        )
    for key, count in own.taints.items():
        counts.taints[group_id, key] += count
