"""The `repair` key of format 1. As there, a key may be added, but never renamed or reused."""

from collections import defaultdict

import msgspec

from taintwise_simulator.objects.meta import Time
from taintwise_simulator.repair.memory import FaultClock, Phase, Repair, RepairMemory


class _Stored(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class _Devices(_Stored):
    devices: list[str]  # "driver pool device", with no pool where that is named after the node
    node_uids: list[str]


class _Clock(_Stored):
    since: Time
    pools: list[str] = []


class _Repair(_Stored):
    node: str
    phase: str
    since: Time
    orders: int = 0
    size: int = 0
    spares: list[str] = []
    removed_at: Time | None = None
    orders_afterwards: bool = False


class StoredRepairs(_Stored):
    devices: list[_Devices] = []
    clocks: dict[str, _Clock] = {}
    repairs: dict[str, _Repair] = {}
    bought_at: Time | None = None
    newcomers: list[str] = []
    failures: int = 0
    paused_until: Time | None = None
    last_failure: str = ""


def store_repairs(memory: RepairMemory) -> StoredRepairs:
    uids: dict[frozenset[str], list[str]] = defaultdict(list)
    for uid, devices in sorted(memory.devices.items()):
        uids[devices].append(uid)
    repairs = {
        uid: _Repair(
            r.node,
            r.phase.value,
            r.since,
            r.orders,
            r.size,
            list(r.spares),
            r.removed_at,
            r.orders_afterwards,
        )
        for uid, r in memory.repairs.items()
    }
    return StoredRepairs(
        [_Devices(sorted(devices), nodes) for devices, nodes in uids.items()],
        {uid: _Clock(clock.since, sorted(clock.pools)) for uid, clock in memory.clocks.items()},
        repairs,
        memory.bought_at,
        sorted(memory.newcomers),
        memory.failures,
        memory.paused_until,
        memory.last_failure,
    )


def load_repairs(stored: StoredRepairs) -> RepairMemory:
    """Raises ValueError."""
    devices: dict[str, frozenset[str]] = {}
    for alike in stored.devices:
        devices |= dict.fromkeys(alike.node_uids, frozenset(alike.devices))
    repairs = {
        uid: Repair(
            r.node,
            Phase(r.phase),
            r.since,
            r.orders,
            r.size,
            tuple(r.spares),
            r.removed_at,
            r.orders_afterwards,
        )
        for uid, r in stored.repairs.items()
    }
    return RepairMemory(
        devices,
        {uid: FaultClock(clock.since, frozenset(clock.pools)) for uid, clock in stored.clocks.items()},
        repairs,
        stored.bought_at,
        frozenset(stored.newcomers),
        stored.failures,
        stored.paused_until,
        stored.last_failure,
    )
