"""What is left of a node's devices and their capacity, while a search takes them and puts them back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from taintwise_simulator.dra.node_pools import NodeDevicePools
from taintwise_simulator.dra.pools import CounterKey
from taintwise_simulator.objects.claims import ExactRequest
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.slices import CapacityRange, Device, DeviceCapacity

Share: TypeAlias = tuple[tuple[str, int], ...]
# From this release of Kubernetes a range steps in thousandths. Before it, in whole units.
FRACTIONAL_STEPS_SINCE = (1, 37)


def share_of(request: ExactRequest, device: Device, *, fractional_steps: bool) -> Share | str:
    """The share, or the name of a capacity that even the idle device cannot give.

    On a device that is not shareable, the requested amounts only filter.
    """
    wanted: Mapping[str, Quantity] = request.capacity.requests if request.capacity else {}
    for name, amount in wanted.items():
        if name not in device.capacity or amount.milli > device.capacity[name].value.milli:
            return name
    if not device.allow_multiple_allocations:
        return ()
    share = []
    for name, capacity in device.capacity.items():
        charged = _charge(wanted.get(name), capacity, fractional_steps)
        if charged is None or charged > capacity.value.milli:
            return name
        share.append((name, charged))
    return tuple(share)


def _charge(wanted: Quantity | None, capacity: DeviceCapacity, fractional_steps: bool) -> int | None:
    policy = capacity.request_policy
    if wanted is None:
        return (policy.default if policy and policy.default is not None else capacity.value).milli
    if policy and policy.valid_values:
        return min((v.milli for v in policy.valid_values if v.milli >= wanted.milli), default=None)
    if policy and policy.valid_range:
        return _within(wanted.milli, policy.valid_range, 1 if fractional_steps else 1000)
    return wanted.milli


def _within(wanted: int, valid: CapacityRange, unit: int) -> int | None:
    """Steps are counted after rounding each quantity up to the `unit`."""
    least = valid.min.milli if valid.min else 0
    amount = max(wanted, least)
    if valid.step and valid.step.milli > 0 and wanted > least:
        start, step = _round_up(least, unit), _round_up(valid.step.milli, unit)
        amount = start + _round_up(_round_up(wanted, unit) - start, step)
    return None if valid.max and amount > valid.max.milli else amount


def _round_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit


class DeviceUse(NamedTuple):
    """One allocation of a device."""

    device: str
    shared: bool = False
    share: Share = ()


DeviceUses: TypeAlias = tuple[DeviceUse, ...]  # of one pool, sorted


class AllocationState:
    """A method's `pool` is an index into the node's pools."""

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
        """Whether an earlier allocation leaves the device to admin access only."""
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
