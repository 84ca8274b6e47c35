"""Reads and checks a PodSet's topology request, as Kueue's webhooks do."""

import re
from collections.abc import Mapping

import msgspec

from taintwise_simulator.objects.kueue import PodSet, SliceConstraint, TopologyRequest
from taintwise_simulator.topology.errors import PlacementError
from taintwise_simulator.topology.request import slice_constraints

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
    _check_sizes(asked, pod_set.count)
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
    if asked.pod_set_group_name is None:
        return
    if slice_constraints(asked):
        raise PlacementError(f"{_GROUP} and slices exclude each other; keep one")
    if asked.required is None and asked.preferred is None:
        raise PlacementError(f"{_GROUP} needs {_REQUIRED} or {_PREFERRED}; add one")


def _check_sizes(asked: TopologyRequest, count: int) -> None:
    whole = count
    for constraint in slice_constraints(asked):
        if constraint.size < 1 or whole % constraint.size:
            raise PlacementError(f"a slice size of {constraint.size} does not divide {whole} pods")
        whole = constraint.size
