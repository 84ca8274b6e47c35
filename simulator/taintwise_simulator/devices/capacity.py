"""Consumable capacity: what a request takes from a device, in thousandths."""

from collections.abc import Mapping
from typing import TypeAlias

from taintwise_simulator.objects.claims import ExactRequest
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.slices import CapacityRange, Device, DeviceCapacity

Share: TypeAlias = tuple[tuple[str, int], ...]


def share_of(request: ExactRequest, device: Device) -> Share | str:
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
        charged = _charge(wanted.get(name), capacity)
        if charged is None or charged > capacity.value.milli:
            return name
        share.append((name, charged))
    return tuple(share)


def _charge(wanted: Quantity | None, capacity: DeviceCapacity) -> int | None:
    policy = capacity.request_policy
    if wanted is None:
        return (policy.default if policy and policy.default is not None else capacity.value).milli
    if policy and policy.valid_values:
        return min((v.milli for v in policy.valid_values if v.milli >= wanted.milli), default=None)
    if policy and policy.valid_range:
        return _within(wanted.milli, policy.valid_range)
    return wanted.milli


def _within(wanted: int, valid: CapacityRange) -> int | None:
    least = valid.min.milli if valid.min else 0
    amount = max(wanted, least)
    if valid.step and valid.step.milli > 0 and wanted > least:
        # Kubernetes steps in whole units.
        start, step = _whole(least), _whole(valid.step.milli)
        amount = start + -((start - _whole(wanted)) // step) * step
    return None if valid.max and amount > valid.max.milli else amount


def _whole(milli: int) -> int:
    return -(-milli // 1000) * 1000
