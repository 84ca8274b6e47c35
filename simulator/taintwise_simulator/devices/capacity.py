"""Consumable capacity: what a request takes from a device, in thousandths."""

from collections.abc import Mapping
from typing import TypeAlias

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
