"""What is left of a node's devices, while a search takes them and puts them back."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from taintwise_simulator.devices.capacity import Share
from taintwise_simulator.devices.stock import CounterKey
from taintwise_simulator.devices.supply import NodeDevicePools
from taintwise_simulator.objects.slices import Device


class DeviceUse(NamedTuple):
    """One allocation of a device."""

    device: str
    shared: bool = False
    share: Share = ()


DeviceUses: TypeAlias = tuple[DeviceUse, ...]  # of one pool, sorted


class AllocationState:
    """Devices are named by the index of their stock in the supply, and the Device."""

    def __init__(self, node_pools: NodeDevicePools, uses: Sequence[DeviceUses]) -> None:
        self._pools = node_pools.pools
        self._counters: list[dict[CounterKey, int]] = [dict(pool.counters) for pool in node_pools.pools]
        self._exclusive: set[tuple[int, str]] = set()
        self._sharers: Counter[tuple[int, str]] = Counter()
        self._consumed: Counter[tuple[int, str, str]] = Counter()
        for number, (pool, pool_uses) in enumerate(zip(node_pools.pools, uses, strict=True)):
            for use in pool_uses:
                if device := pool.by_name.get(use.device):
                    self._note(number, device, use)

    def is_held(self, pool: int, device: Device) -> bool:
        """Whether an earlier allocation shuts out all but admin access."""
        key = (pool, device.name)
        return key in self._exclusive or (not device.allow_multiple_allocations and key in self._sharers)

    def is_shared(self, pool: int, device: Device) -> bool:
        return self._sharers[pool, device.name] > 0

    def short_capacity(self, pool: int, device: Device, share: Share) -> str | None:
        for name, amount in share:
            if self._consumed[pool, device.name, name] + amount > device.capacity[name].value.milli:
                return name
        return None

    def has_counters(self, pool: int, device: Device) -> bool:
        if not device.consumes_counters or self.is_shared(pool, device):
            return True
        left = self._counters[pool]
        return all(left.get(key, 0) >= amount for key, amount in self._pools[pool].charges(device))

    def change(self, pool: int, device: Device, share: Share, sign: int) -> None:
        """Takes the device's share and counters with a sign of 1, and puts them back with -1."""
        if device.allow_multiple_allocations:
            self._share(pool, device, share, sign)
        else:
            self._charge(pool, device, sign)

    def _note(self, pool: int, device: Device, use: DeviceUse) -> None:
        if use.shared:
            self._share(pool, device, use.share, 1)
        elif (pool, device.name) not in self._exclusive:
            self._exclusive.add((pool, device.name))
            self._charge(pool, device, 1)

    def _share(self, pool: int, device: Device, share: Share, sign: int) -> None:
        was_shared = self.is_shared(pool, device)
        self._sharers[pool, device.name] += sign
        for name, amount in share:
            self._consumed[pool, device.name, name] += sign * amount
        if self.is_shared(pool, device) != was_shared:  # However many share it, it is charged once.
            self._charge(pool, device, sign)

    def _charge(self, pool: int, device: Device, sign: int) -> None:
        if device.consumes_counters:
            left = self._counters[pool]
            for key, amount in self._pools[pool].charges(device):
                left[key] = left.get(key, 0) - sign * amount
