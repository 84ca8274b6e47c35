"""Upper bounds on the size of CEL values."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from google.protobuf.message import Message

ANY_NUMBER = 2**64
# In units of cost, each of which stands for about 8 bytes or 25 ns.
ELEMENT_COST = 4
BYTES_PER_UNIT = 8
# A quantity or version is parsed again, in Python, by each function that gets it.
PARSED_TEXT_FACTOR = 64


class Bound:
    """Holds for every value that some part of an expression can have. An optional counts as its content."""

    samples: Sequence[Any] | None = None  # those values, where they are known

    def __init__(
        self,
        length: int = 0,
        *,
        magnitude: int = 0,
        item: "Bound | None" = None,
        key: "Bound | None" = None,
        is_list: bool = False,
        optionals: int = 0,
    ) -> None:
        self.length = length  # in bytes, elements or entries
        self.magnitude = min(magnitude, ANY_NUMBER)
        self.item, self.key = item, key
        self.is_list = is_list  # whether it may be one
        self.optionals = optionals  # how many may be wrapped around it

    @cached_property
    def weight(self) -> int:
        """The cost of reading all of it. A part that it holds twice counts twice."""
        if self.item is None:
            return 1 + self.length // BYTES_PER_UNIT
        return 1 + self.length * (ELEMENT_COST + self.item.weight + (self.key.weight if self.key else 0))

    @property
    def holds_optional(self) -> bool:
        return self.optionals > 0 or (self.item is not None and self.item.holds_optional)

    def at(self, index: "Bound") -> "Bound":
        return self.item or NOTHING

    def changed(self, **changes: Any) -> "Bound":
        names = ("length", "magnitude", "item", "key", "is_list", "optionals")
        return Bound(**{name: getattr(self, name) for name in names} | changes)


class Measured(Bound):
    """Of known values. It looks only at the parts that an expression reads."""

    samples: Sequence[Any]
    optionals = 0

    def __init__(self, samples: Sequence[Any]) -> None:
        self.samples = samples
        self._fields: dict[str, Measured] = {}

    @cached_property
    def length(self) -> int:  # type: ignore[override]
        return max(map(_length, self.samples), default=0)

    @cached_property
    def magnitude(self) -> int:  # type: ignore[override]
        return max((abs(value) for value in self.samples if isinstance(value, int)), default=0)

    @cached_property
    def item(self) -> Bound | None:  # type: ignore[override]
        items = [item for value in self._maps for item in value.values()]
        items += [item for value in self.samples if isinstance(value, list) for item in value]
        return Measured(items) if items else None

    @cached_property
    def key(self) -> Bound | None:  # type: ignore[override]
        return Measured([key for value in self._maps for key in value]) if self._maps else None

    @cached_property
    def is_list(self) -> bool:  # type: ignore[override]
        return any(isinstance(value, list) for value in self.samples)

    @cached_property
    def _maps(self) -> list[dict[Any, Any]]:
        return [value for value in self.samples if isinstance(value, dict)]

    def at(self, index: Bound) -> Bound:
        if index.samples and len(index.samples) == 1 and isinstance(name := index.samples[0], str):
            if name not in self._fields:
                self._fields[name] = Measured([value[name] for value in self._maps if name in value])
            return self._fields[name]
        return super().at(index)


NOTHING = Measured(())
SCALAR = Bound(magnitude=ANY_NUMBER)
MOST_SAMPLES = 256


def either(*bounds: Bound | None) -> Bound:
    given = [bound for bound in dict.fromkeys(bounds) if bound is not None and bound is not NOTHING]
    if len(given) <= 1:
        return given[0] if given else NOTHING
    known = [bound.samples for bound in given if bound.samples is not None and not bound.item]
    if len(known) == len(given) and sum(map(len, known)) <= MOST_SAMPLES:
        return Measured([value for samples in known for value in samples])
    items, keys = [bound.item for bound in given], [bound.key for bound in given]
    return Bound(
        max(bound.length for bound in given),
        magnitude=max(bound.magnitude for bound in given),
        item=either(*items) if any(items) else None,
        key=either(*keys) if any(keys) else None,
        is_list=any(bound.is_list for bound in given),
        optionals=max(bound.optionals for bound in given),
    )


def list_of(length: int, item: Bound | None) -> Bound:
    return Bound(length, item=item or NOTHING, is_list=True)


def _length(value: object) -> int:
    if isinstance(value, str):
        return len(value) if value.isascii() else 4 * len(value)
    if isinstance(value, bytes | list | dict):
        return len(value)
    return value.ByteSize() * PARSED_TEXT_FACTOR if isinstance(value, Message) else 0
