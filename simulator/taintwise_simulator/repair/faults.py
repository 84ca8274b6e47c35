"""Finds a node's faulty devices, and keeps the clock of each sick node."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import Device, Pool, gather_pools
from taintwise_simulator.repair.memory import FaultClock, Phase, RepairMemory, identity
from taintwise_simulator.repair.settings import RepairSettings
from taintwise_simulator.reports.device_health import is_accelerator, plugin_devices

# A node that joins and falls sick this soon after our purchase shows that buying does not help.
_PROBATION = timedelta(hours=2)
_MOST_OF_ONE_PLUGIN = 1024


class Fault(NamedTuple):
    message: str
    pool: str = ""
    time_added: datetime | None = None


class Health(NamedTuple):
    faults: tuple[Fault, ...]
    devices: frozenset[str]  # to remember
    complete_pools: frozenset[str]


def examine(cluster: Cluster, node: Node, known: frozenset[str], settings: RepairSettings) -> Health:
    """`known` are the devices that it had before."""
    faults, devices, complete = list(_plugin_faults(node)), set(known), set()
    for pool in gather_pools(cluster.snapshot.slices_by_node.get(node.name, ())):
        if not pool.is_complete:
            continue
        # Without the node's name, alike nodes are stored as one.
        name = f"{pool.driver} {'' if pool.name == node.name else pool.name}"
        complete.add(name)
        own = [device for slice_ in pool.slices for device in slice_.spec.devices]
        faults += _taint_faults(cluster, pool, name, own, settings)
        had = {each for each in known if each.startswith(f"{name} ")}
        has = {f"{name} {device.name}" for device in own}
        is_fixed = is_accelerator(pool.driver) and not any(map(_comes_and_goes, own))
        if is_fixed and has <= had:
            lost = (each.rpartition(" ")[2] for each in sorted(had - has))
            faults += (Fault(f"{device} of {pool.driver} has left its pool", name) for device in lost)
        else:
            devices = devices - had | (has if is_fixed else set())
    return Health(tuple(faults), frozenset(devices), frozenset(complete))


def _comes_and_goes(device: Device) -> bool:
    """Partitions do, and a GPU and its passthrough twin hide each other while one is in use."""
    type_ = device.attributes.get("type")
    return bool(device.consumes_counters) or (type_ is not None and type_.string in ("mig", "vfio"))


def _taint_faults(
    cluster: Cluster, pool: Pool, name: str, devices: list[Device], settings: RepairSettings
) -> Iterator[Fault]:
    for device in devices:
        for each in cluster.rules.taints_on(pool.driver, pool.name, device):
            if any(fault.matches(each) for fault in settings.faults):
                origin = f" from DeviceTaintRule {each.source}" if each.source else ""
                yield Fault(f"{device.name} has taint {each.taint}{origin}", name, each.taint.time_added)
                break


def _plugin_faults(node: Node) -> Iterator[Fault]:
    for each in plugin_devices(node, ()):
        fault = Fault(f"the plugin of {each.resource} reports a device as unhealthy")
        yield from [fault] * min(each.unhealthy, _MOST_OF_ONE_PLUGIN)


class GroupHealth(NamedTuple):
    memory: RepairMemory
    faults: dict[str, tuple[Fault, ...]]  # by the name of each node that has a clock
    unknown: set[str]  # those of them whose fault is out of sight, as its pool is absent or incomplete


def check_group(
    cluster: Cluster,
    group: NodeGroup,
    memory: RepairMemory,
    settings: RepairSettings,
    changed: Collection[str] | None,
) -> GroupHealth:
    """`changed` names the nodes whose devices may have changed since `memory`. None: nobody is watching."""
    nodes, now = cluster.snapshot.of(Node), cluster.now
    devices, clocks, joined = {}, {}, {}
    found = GroupHealth(memory, {}, set())
    for node in (nodes[name] for name in group.nodes if name in nodes):
        uid = identity(node)
        known, clock = memory.devices.get(uid), memory.clocks.get(uid)
        if known is not None and clock is None and changed is not None and node.name not in changed:
            devices[uid] = known
            continue
        if known is None:
            joined[uid] = node.name
        health = examine(cluster, node, known or frozenset(), settings)
        devices[uid] = health.devices
        if len(health.faults) >= settings.min_faulty_devices:
            # A driver stamps a taint anew when its value changes, so this serves only in place of our clock.
            stamps = [fault.time_added for fault in health.faults if fault.time_added and changed is None]
            since = clock.since if clock else min([now, *stamps])
            clocks[uid] = FaultClock(since, frozenset(fault.pool for fault in health.faults) - {""})
        elif clock and not clock.pools <= health.complete_pools:
            clocks[uid] = clock
            found.unknown.add(node.name)
        else:
            continue
        found.faults[node.name] = health.faults
    return found._replace(memory=_with_joined(replace(memory, devices=devices, clocks=clocks), joined, now))


def _with_joined(memory: RepairMemory, joined: dict[str, str], now: datetime) -> RepairMemory:
    repairs = {
        uid: replace(repair, spares=(*repair.spares, *joined.values()))
        if repair.phase is Phase.AWAITING_SPARE
        else repair
        for uid, repair in memory.repairs.items()
    }
    is_recent = memory.bought_at is not None and now < memory.bought_at + _PROBATION
    newcomers = memory.newcomers.union(joined) if is_recent else frozenset()
    if sick := newcomers.intersection(memory.clocks):
        memory = memory.after_failure("a node that had just joined was sick too", now)
    return replace(memory, repairs=repairs, newcomers=newcomers - sick)
