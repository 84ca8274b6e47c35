"""Tells which devices no claim can tell apart. A likeness depends on no snapshot, so it outlives them."""

from collections import deque
from collections.abc import Hashable
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakValueDictionary

from taintwise_simulator.cel.selector import Reads, malformed_attribute
from taintwise_simulator.objects.slices import ResourceSliceSpec

_LAYOUT_FIELDS = attrgetter("capacity", "consumes_counters", "allow_multiple_allocations")
# Layouts contain dicts, so they are bucketed by a cheap key and then compared. An eviction only costs time.
_LAYOUTS_COMPARED = 16


class Likeness:
    """Compared by identity. Things that share one are alike. Two threads may make two for one description."""

    __slots__ = ("__weakref__",)


_in_use: WeakValueDictionary[Hashable, Likeness] = WeakValueDictionary()


def likeness_of(description: Hashable) -> Likeness:
    return _in_use.get(description) or _in_use.setdefault(description, Likeness())


class Layout(NamedTuple):
    """Everything in a slice but its taints, node selection and attribute values."""

    likeness: Likeness
    attribute_names: tuple[str, ...]


def layout_of(spec: ResourceSliceSpec) -> Layout:
    devices = spec.devices
    names = tuple(sorted(set[str]().union(*[device.attributes for device in devices])))
    amounts = [amount.value.milli for device in devices[:1] for amount in device.capacity.values()]
    bucket = _bucket((spec.driver, names, *amounts, *[device.name for device in devices]))
    parts = spec.shared_counters, list(map(_LAYOUT_FIELDS, devices)), list(map(malformed_attribute, devices))
    for known, layout in tuple(bucket):  # Another thread may add to it.
        if known == parts:
            return layout
    layout = Layout(Likeness(), names)
    bucket.appendleft((parts, layout))
    return layout


def slice_likeness(spec: ResourceSliceSpec, layout: Layout, reads: Reads) -> Likeness:
    """For a claim that reads only these attributes. Taints are left out."""
    names = _names_read(layout.attribute_names, reads)
    values = [device.attributes.get(name) for name in names for device in spec.devices]
    return likeness_of((layout.likeness, names, *values))


@lru_cache(maxsize=512)
def _bucket(key: Hashable) -> deque[tuple[object, Layout]]:
    return deque(maxlen=_LAYOUTS_COMPARED)


@lru_cache(maxsize=512)
def _names_read(names: tuple[str, ...], reads: Reads) -> tuple[str, ...]:
    return tuple(name for name in names if reads is None or name.rpartition("/")[2] in reads)
