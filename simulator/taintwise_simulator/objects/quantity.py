"""Kubernetes quantities, such as `500m` and `80Gi`, held exactly."""

import math
import re
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context
from fractions import Fraction
from functools import lru_cache, total_ordering

_FORM = re.compile(r"([+-]?(?:\d++(?:\.\d*+)?|\.\d++))(?:[eE]([+-]?)0*(\d{1,19})|([a-zA-Z]{0,2}))", re.ASCII)
_NANO = 10**9
_LARGEST_BINARY = 2**63 - 1
# Kubernetes has no largest quantity. Ours keeps every value, and any sum of them, within a float.
_LARGEST_EXPONENT = 280
_SMALLEST_EXPONENT = -30  # less is under a billionth with any suffix
_DIGITS = Context(prec=400, rounding=ROUND_UP, Emin=MIN_EMIN, Emax=MAX_EMAX)
_LONGEST_REMEMBERED = 64
_SUFFIXES: dict[str, Fraction] = {
    "": Fraction(1),
    **{suffix: Fraction(1, 1000**power) for power, suffix in enumerate("mun", 1)},
    **{suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", 1)},
}


@total_ordering
class Quantity:
    """Compares by value, and remembers how it was written."""

    __slots__ = ("exact", "milli", "text", "value")

    def __init__(self, value: Fraction | int, text: str | None = None) -> None:
        self.value = Fraction(value)
        self.exact = str(self.value)  # compares, hashes and encodes far faster than a Fraction
        self.milli = math.ceil(self.value * 1000)
        self.text = _spell(self.value) if text is None else text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.exact == other.exact

    def __lt__(self, other: "Quantity") -> bool:
        return self.value < other.value

    def __hash__(self) -> int:
        return hash(self.exact)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Quantity({self.text!r})"

    @classmethod
    def from_milli(cls, milli: int) -> "Quantity":
        return cls(Fraction(milli, 1000))


def parse_quantity(text: str) -> Quantity:
    return _parse(text) if len(text) > _LONGEST_REMEMBERED else _remembered(text)


def _parse(text: str) -> Quantity:
    form = _FORM.fullmatch(text)
    number, sign, digits, suffix = form.groups("") if form else ("", "", "", "")
    exponent = int(sign + digits or 0)
    if not number or suffix not in _SUFFIXES or not -(2**63) <= exponent < 2**63:
        raise ValueError("not a quantity; write a number with an optional suffix, such as 8, 500m or 80Gi")
    # Kubernetes keeps only 32 bits of the exponent.
    exact = _within_range(number, (exponent + 2**31) % 2**32 - 2**31) * _SUFFIXES[suffix]
    # Like Kubernetes, round away from zero to a billionth, and cap only what has a binary suffix.
    rounded = Fraction(math.ceil(abs(exact) * _NANO), _NANO)
    if suffix.endswith("i"):
        rounded = min(rounded, Fraction(_LARGEST_BINARY))
    rounded = min(rounded, Fraction(10**_LARGEST_EXPONENT))
    return Quantity(rounded if exact >= 0 else -rounded, text)


_remembered = lru_cache(maxsize=16384)(_parse)


def _within_range(number: str, exponent: int) -> Fraction:
    """Never writes out a number such as 1e999999999."""
    value = _DIGITS.create_decimal(f"{number}e{exponent}")
    # The smallest suffix takes nine digits off again.
    nearest = min(max(value.adjusted(), _SMALLEST_EXPONENT), _LARGEST_EXPONENT + 9)
    return Fraction(_DIGITS.scaleb(value, nearest - value.adjusted()))


def _spell(value: Fraction) -> str:
    if value.denominator == 1 and len(digits := str(value)) - len(short := digits.rstrip("0")) > 20:
        return f"{short}e{len(digits) - len(short)}"
    for suffix in ("Ti", "Gi", "Mi", "", "m", "u"):
        count = value / _SUFFIXES[suffix]
        if count and count.denominator == 1 and not (suffix.endswith("i") and abs(value) > _LARGEST_BINARY):
            return f"{count}{suffix}"
    return f"{math.ceil(value * _NANO)}n" if value else "0"
