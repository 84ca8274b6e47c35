"""Sets of positions in a list, as the bits of an integer. One operation then covers thousands of nodes."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import compress, count
from typing import TypeAlias

Bitset: TypeAlias = int
_DIGIT_VALUES = bytes.maketrans(b"01", b"\0\1")


def lowest(bits: Bitset) -> int:
    return (bits ^ (bits - 1)).bit_length() - 1


def positions(bits: Bitset) -> Iterator[int]:
    """From the lowest up."""
    first = lowest(bits) if bits else 0
    return compress(count(first), f"{bits >> first:b}".encode().translate(_DIGIT_VALUES)[::-1])


def split(classes: Iterable[Bitset], by: Bitset) -> list[Bitset]:
    """Each class becomes its part inside `by` and its part outside. Empty parts are left out."""
    return [part for each in classes for part in (each & by, each & ~by) if part]


def refine(classes: Iterable[Bitset], parts: Iterable[Bitset]) -> list[Bitset]:
    """`parts` are disjoint, and cover the classes."""
    classes = list(classes)
    return [both for part in parts for each in classes if (both := each & part)]


class Partition:
    """Positions by a key, which is computed when a position is first asked about."""

    def __init__(self, key_of: Callable[[int], Hashable]) -> None:
        self._key_of, self._filed = key_of, 0
        self._parts: dict[Hashable, Bitset] = {}

    def covering(self, bits: Bitset) -> dict[Hashable, Bitset]:
        """The parts may hold other positions too."""
        if self._filed | bits != self._filed:
            parts, key_of = self._parts, self._key_of
            for position in positions(bits & ~self._filed):
                key = key_of(position)
                parts[key] = parts.get(key, 0) | 1 << position
            self._filed |= bits
        return self._parts


class AmountIndex:
    """An amount for some positions, stored as one set for each binary digit, so that all compare at once."""

    def __init__(self) -> None:
        self.known: Bitset = 0
        self._amounts: dict[int, int] = {}
        self._digits: list[Bitset] = []

    def set(self, position: int, amount: int) -> None:
        """A negative amount counts as zero."""
        amount, bit, digits = max(amount, 0), 1 << position, self._digits
        digits += [0] * (amount.bit_length() - len(digits))
        for digit, differs in enumerate(reversed(f"{amount ^ self._amounts.get(position, 0):b}")):
            if differs == "1":
                digits[digit] ^= bit
        self._amounts[position] = amount
        self.known |= bit

    def below(self, amount: int, among: Bitset) -> Bitset:
        """The positions whose amount is known to be less. `amount` is not negative."""
        less, equal = 0, among & self.known
        if amount.bit_length() > len(self._digits):
            return equal
        for digit in reversed(range(len(self._digits))):
            if not equal:
                break
            ones = equal & self._digits[digit]
            if amount >> digit & 1:
                less, equal = less | equal ^ ones, ones
            else:
                equal ^= ones
        return less
