"""Kubernetes quantities, such as `500m` and `80Gi`, held exactly."""

import math
import re
from fractions import Fraction
from functools import lru_cache, total_ordering

_FORM = re.compile(r"([+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))([eE][+-]?\d{1,3}|[a-zA-Z]{0,2})", re.ASCII)
_NANO = 10**9
_LARGEST_BINARY = 2**63 - 1
_LARGEST_EXPONENT = 200  # keeps every value within a float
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


@lru_cache(maxsize=16384)
def parse_quantity(text: str) -> Quantity:
    form = _FORM.fullmatch(text)
    scale = _scale(form[2]) if form else None
    if form is None or scale is None:
        raise ValueError("not a quantity; write a number with an optional suffix, such as 8, 500m or 80Gi")
    exact = Fraction(form[1]) * scale
    # Like Kubernetes, round away from zero to a billionth, and cap only what has a binary suffix.
    rounded = Fraction(math.ceil(abs(exact) * _NANO), _NANO)
    if form[2].endswith("i"):
        rounded = min(rounded, Fraction(_LARGEST_BINARY))
    return Quantity(rounded if exact >= 0 else -rounded, text)


def _scale(suffix: str) -> Fraction | None:
    if suffix[-1:].isdigit():
        exponent = int(suffix[1:])
        return Fraction(10) ** exponent if abs(exponent) <= _LARGEST_EXPONENT else None
    return _SUFFIXES.get(suffix)


def _spell(value: Fraction) -> str:
    for suffix in ("Ti", "Gi", "Mi", "", "m", "u"):
        count = value / _SUFFIXES[suffix]
        if count and count.denominator == 1 and not (suffix.endswith("i") and abs(value) > _LARGEST_BINARY):
            return f"{count}{suffix}"
    return f"{math.ceil(value * _NANO)}n" if value else "0"
