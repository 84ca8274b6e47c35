"""What a PodSet asks of a topology: read and checked as Kueue's webhooks do, then turned into levels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

import msgspec

from taintwise_simulator.objects.kueue import PodSet, SliceConstraint, TopologyRequest


class PlacementError(ValueError):
    """The question cannot be asked: an object is missing, or the gang contradicts itself."""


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


_PREFIX = "kueue.x-k8s.io/podset-"
_REQUIRED = f"{_PREFIX}required-topology"
_PREFERRED = f"{_PREFIX}preferred-topology"
_UNCONSTRAINED = f"{_PREFIX}unconstrained-topology"
_SLICE_LEVEL = f"{_PREFIX}slice-required-topology"
_SLICE_SIZE = f"{_PREFIX}slice-size"
_SLICE_LAYERS = f"{_PREFIX}slice-required-topology-constraints"
_GROUP = f"{_PREFIX}group-name"
_MOST_LAYERS = 3
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}


def topology_request(pod_set: PodSet) -> TopologyRequest:
    """A Workload's own field wins over the annotations from which Kueue made it."""
    asked = pod_set.topology_request or _from_annotations(pod_set.template.metadata.annotations)
    _check_combination(asked)
    return asked


def _from_annotations(annotations: Mapping[str, str]) -> TopologyRequest:
    unconstrained, size = annotations.get(_UNCONSTRAINED), annotations.get(_SLICE_SIZE)
    if unconstrained is not None and unconstrained not in _BOOLEANS:
        raise PlacementError(f'{_UNCONSTRAINED} is {unconstrained!r}; write "true" or "false"')
    if size is not None and not re.fullmatch(r"[+-]?[0-9]{1,10}", size):
        raise PlacementError(f"{_SLICE_SIZE} is {size!r}; write a whole number")
    return TopologyRequest(
        required=annotations.get(_REQUIRED),
        preferred=annotations.get(_PREFERRED),
        unconstrained=None if unconstrained is None else _BOOLEANS[unconstrained],
        pod_set_group_name=annotations.get(_GROUP),
        pod_set_slice_required_topology=annotations.get(_SLICE_LEVEL),
        pod_set_slice_size=None if size is None else int(size),
        podset_slice_required_topology_constraints=_layers(annotations.get(_SLICE_LAYERS)),
    )


def _layers(text: str | None) -> tuple[SliceConstraint, ...]:
    if text is None:
        return ()
    try:
        layers = msgspec.json.decode(text, type=tuple[SliceConstraint, ...])
    except msgspec.DecodeError:
        layers = ()
    if not 1 <= len(layers) <= _MOST_LAYERS or not all(layer.topology for layer in layers):
        form = f'a JSON list of 1 to {_MOST_LAYERS} entries like {{"topology": "LABEL", "size": 8}}'
        raise PlacementError(f"{_SLICE_LAYERS} is {text!r}; write {form}")
    return layers


def _check_combination(asked: TopologyRequest) -> None:
    modes = {_REQUIRED: asked.required, _PREFERRED: asked.preferred, _UNCONSTRAINED: asked.unconstrained}
    if len(given := [name for name, value in modes.items() if value is not None]) > 1:
        raise PlacementError(f"{' and '.join(given)} exclude each other; keep one")
    if (asked.pod_set_slice_required_topology is None) != (asked.pod_set_slice_size is None):
        raise PlacementError(f"{_SLICE_LEVEL} and {_SLICE_SIZE} go together; give both or neither")
    if asked.pod_set_slice_size is not None and asked.podset_slice_required_topology_constraints:
        raise PlacementError(f"{_SLICE_LEVEL} and {_SLICE_LAYERS} exclude each other; keep one")


def check_slice_sizes(asked: TopologyRequest, count: int) -> None:
    whole = count
    for constraint in slice_constraints(asked):
        if constraint.size < 1 or whole % constraint.size:
            raise PlacementError(f"a slice size of {constraint.size} does not divide {whole} pods")
        whole = constraint.size
