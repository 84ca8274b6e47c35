"""What is left of a node's devices, while a search takes them and puts them back."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from taintwise_simulator.devices.capacity import Share
from taintwise_simulator.devices.stock import CounterKey
from taintwise_simulator.devices.supply import Supply
from taintwise_simulator.objects.slices import Device


class Hold(NamedTuple):
    """One allocation of a device."""

    device: str
    shared: bool = False
    share: Share = ()


Holds: TypeAlias = tuple[Hold, ...]  # of one pool, sorted


class Shelf:
    """Devices are named by the index of their stock in the supply, and the Device."""

    def __init__(self, supply: Supply, holds: Sequence[Holds]) -> None:
        self._stocks = supply.stocks
        self._counters: list[dict[CounterKey, int]] = [dict(stock.counters) for stock in supply.stocks]
        self._exclusive: set[tuple[int, str]] = set()
        self._sharers: Counter[tuple[int, str]] = Counter()
        self._consumed: Counter[tuple[int, str, str]] = Counter()
        for number, (stock, pool_holds) in enumerate(zip(supply.stocks, holds, strict=True)):
            for hold in pool_holds:
                if device := stock.by_name.get(hold.device):
                    self._note(number, device, hold)

    def is_held(self, stock: int, device: Device) -> bool:
        """Whether an earlier allocation shuts out all but admin access."""
        key = (stock, device.name)
        return key in self._exclusive or (not device.allow_multiple_allocations and key in self._sharers)

    def is_shared(self, stock: int, device: Device) -> bool:
        return self._sharers[stock, device.name] > 0

    def short_capacity(self, stock: int, device: Device, share: Share) -> str | None:
        for name, amount in share:
            if self._consumed[stock, device.name, name] + amount > device.capacity[name].value.milli:
                return name
        return None

    def has_counters(self, stock: int, device: Device) -> bool:
        if not device.consumes_counters or self.is_shared(stock, device):
            return True
        left = self._counters[stock]
        return all(left.get(key, 0) >= amount for key, amount in self._stocks[stock].charges(device))

    def change(self, stock: int, device: Device, share: Share, sign: int) -> None:
        """Takes the device's share and counters with a sign of 1, and puts them back with -1."""
        if device.allow_multiple_allocations:
            self._share(stock, device, share, sign)
        else:
            self._charge(stock, device, sign)

    def _note(self, stock: int, device: Device, hold: Hold) -> None:
        if hold.shared:
            self._share(stock, device, hold.share, 1)
        elif (stock, device.name) not in self._exclusive:
            self._exclusive.add((stock, device.name))
            self._charge(stock, device, 1)

    def _share(self, stock: int, device: Device, share: Share, sign: int) -> None:
        was_shared = self.is_shared(stock, device)
        self._sharers[stock, device.name] += sign
        for name, amount in share:
            self._consumed[stock, device.name, name] += sign * amount
        if self.is_shared(stock, device) != was_shared:  # However many share it, it is charged once.
            self._charge(stock, device, sign)

    def _charge(self, stock: int, device: Device, sign: int) -> None:
        if device.consumes_counters:
            left = self._counters[stock]
            for key, amount in self._stocks[stock].charges(device):
                left[key] = left.get(key, 0) - sign * amount
