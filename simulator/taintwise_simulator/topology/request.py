"""What a PodSet asks of a topology, with its labels turned into levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from taintwise_simulator.objects.kueue import SliceConstraint, TopologyRequest
from taintwise_simulator.topology.errors import PlacementError


class Mode(StrEnum):
    REQUIRED = "REQUIRED"
    PREFERRED = "PREFERRED"
    UNCONSTRAINED = "UNCONSTRAINED"


class Layer(NamedTuple):
    """Every `size` pods stay inside one domain of this level."""

    level: int
    size: int


@dataclass(frozen=True)
class Request:
    mode: Mode
    level: int
    count: int  # without the leader
    layers: tuple[Layer, ...]  # the outermost first; without slices, one of size 1
    has_leader: bool = False

    @property
    def slices(self) -> Layer:
        return self.layers[0]

    def inner_size(self, level: int) -> int:
        """Below the outermost slices, a domain of this level takes a multiple of so many pods."""
        return 1 if level <= self.slices.level else self.size_at(level)

    def size_at(self, level: int) -> int:
        return next((layer.size for layer in self.layers if level <= layer.level), 1)


def slice_constraints(asked: TopologyRequest) -> tuple[SliceConstraint, ...]:
    if asked.pod_set_slice_required_topology is None:
        return asked.podset_slice_required_topology_constraints
    return (SliceConstraint(asked.pod_set_slice_required_topology, asked.pod_set_slice_size or 0),)


def labels_named(asked: TopologyRequest) -> list[str]:
    main = [label for label in (asked.required, asked.preferred) if label is not None]
    return [*main, *(constraint.topology for constraint in slice_constraints(asked))]


def resolve(asked: TopologyRequest, levels: Sequence[str], count: int, has_leader: bool) -> Request:
    """`levels` has every label that is named."""
    lowest = len(levels) - 1
    layers = tuple(Layer(levels.index(each.topology), each.size) for each in slice_constraints(asked))
    if asked.required is not None:
        mode, level = Mode.REQUIRED, levels.index(asked.required)
    elif asked.preferred is not None:
        mode, level = Mode.PREFERRED, levels.index(asked.preferred)
    else:
        mode, level = Mode.UNCONSTRAINED, 0 if layers else lowest
    if layers and layers[0].level < level:
        raise PlacementError(f"its slices' level {levels[layers[0].level]} is above its own, {levels[level]}")
    for outer, inner in pairwise(layers):
        if inner.level <= outer.level:
            raise PlacementError(f"its slice level {levels[inner.level]} is not below {levels[outer.level]}")
    return Request(mode, level, count, layers or (Layer(lowest, 1),), has_leader)
