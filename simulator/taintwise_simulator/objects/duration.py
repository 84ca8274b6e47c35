"""Go durations, such as `10m` and `1h30m`."""

import re
from datetime import timedelta
from fractions import Fraction

_SECONDS = {
    "ns": Fraction(1, 10**9),
    "us": Fraction(1, 10**6),
    "\N{MICRO SIGN}s": Fraction(1, 10**6),
    "\N{GREEK SMALL LETTER MU}s": Fraction(1, 10**6),
    "ms": Fraction(1, 1000),
    "s": Fraction(1),
    "m": Fraction(60),
    "h": Fraction(3600),
}
_TERM = rf"([0-9]{{1,30}}(?:\.[0-9]{{0,30}})?|\.[0-9]{{1,30}})({'|'.join(_SECONDS)})"
_LONGEST_SECONDS = Fraction(2**63 - 1, 10**9)


def parse_duration(text: str) -> timedelta:
    form = re.fullmatch(rf"([+-]?)(0|(?:{_TERM})+)", text)
    if form is None:
        raise ValueError("not a duration; write a number and a unit, such as 30s, 10m or 1h30m")
    seconds = sum(
        (Fraction(count) * _SECONDS[unit] for count, unit in re.findall(_TERM, form[2])), Fraction()
    )
    if seconds > _LONGEST_SECONDS:
        raise ValueError("too long; a duration holds at most 292 years")
    span = timedelta(microseconds=round(seconds * 10**6))
    return -span if form[1] == "-" else span


class Duration:
    """A setting written as a Go duration that is not negative."""

    __slots__ = ("span", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.span = parse_duration(text)
        if self.span < timedelta():
            raise ValueError("negative; write a duration of 0s or more")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Duration) and self.span == other.span

    def __hash__(self) -> int:
        return hash(self.span)

    @property
    def exact(self) -> str:
        """For fingerprints."""
        return self.text

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Duration({self.text!r})"

    @property
    def seconds(self) -> float:
        return self.span.total_seconds()
