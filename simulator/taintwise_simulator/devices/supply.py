"""The devices that one node can reach."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.cel.selector import Reads
from taintwise_simulator.devices.stock import Item, PoolKey, Stock


class Source(NamedTuple):
    """One pool of a node. The copies of a template share its Stock, each under a key of its own."""

    key: PoolKey
    stock: Stock
    reached: tuple[int, ...]  # indexes into the stock's items


class Supply:
    """A node's pools and devices, in the order in which the scheduler tries them."""

    def __init__(self, sources: Iterable[Source], likenesses: "Likenesses") -> None:
        ordered = sorted(sources, key=lambda source: (source.stock.has_binding_conditions, source.key))
        self.pool_keys = [source.key for source in ordered]
        self.stocks = [source.stock for source in ordered]
        self._reached = tuple([source.reached for source in ordered])
        self._likenesses = likenesses
        self._numbers: dict[Reads, int] = {}

    @cached_property
    def items(self) -> list[tuple[int, Item]]:
        """Each with the index of its stock."""
        return [
            (number, stock.items[index])
            for number, stock in enumerate(self.stocks)
            if stock.is_usable
            for index in self._reached[number]
        ]

    def likeness(self, reads: Reads) -> int:
        number = self._numbers.get(reads)
        if number is None:
            number = self._numbers[reads] = self._likenesses.number(self.stocks, self._reached, reads)
        return number


class Likenesses:
    """Gives the same number to supplies that no claim can tell apart, if it reads only some attributes."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._of_stock: dict[tuple[Stock, Reads], int] = {}

    def number(self, stocks: list[Stock], reached: Hashable, reads: Reads) -> int:
        for stock in stocks:
            if (stock, reads) not in self._of_stock:
                self._of_stock[stock, reads] = self._number(stock.likeness(reads))
        return self._number((*[self._of_stock[stock, reads] for stock in stocks], reached))

    def _number(self, description: Hashable) -> int:
        return self._numbers.setdefault(description, len(self._numbers))
