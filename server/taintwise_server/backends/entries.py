"""Adds the configuration's `nodeGroups` to the groups that a real back end finds."""

import dataclasses
from collections.abc import Container

from msgspec.structs import asdict, replace

from taintwise_server.backends.backend import BackendGroup
from taintwise_server.config.schema import Config, GroupConfig
from taintwise_server.config.validation import declared_machine
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import ObjectMeta
from taintwise_simulator.objects.node import Node, NodeSpec, NodeStatus
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.declaration import check_complete
from taintwise_simulator.templates.node_with_slices import NodeWithSlices


class Entries:
    def __init__(self, config: Config) -> None:
        self._entries = {entry.id: entry for entry in config.node_groups}
        self._declared = {entry.id: declared_machine(entry) for entry in config.node_groups}

    def add_to(self, group: BackendGroup) -> BackendGroup:
        entry = self._entries.get(group.id) or GroupConfig(group.id)
        chosen = {name: value for name, value in asdict(entry.options).items() if value is not None}
        max_size = group.max_size if entry.max_size is None else entry.max_size
        return dataclasses.replace(
            group,
            min_size=min(max_size, group.min_size if entry.min_size is None else entry.min_size),
            max_size=max_size,
            declared=if_complete(_merged(group.declared, self._declared.get(group.id))),
            hourly_price=group.hourly_price if entry.hourly_price is None else entry.hourly_price,
            options=replace(group.options, **chosen),
        )

    def unmatched(self, found: Container[str]) -> dict[str, str]:
        problem = "nodeGroups has an entry with this id, but the back end has no such group"
        return {id_: problem for id_ in self._entries if id_ not in found}


def if_complete(machine: NodeWithSlices | None) -> NodeWithSlices | None:
    """A template without room would only mislead. The group then waits to learn one."""
    try:
        if machine:
            check_complete(machine)
    except FieldError:
        return None
    return machine


def merged_taints(*layers: tuple[Taint, ...]) -> tuple[Taint, ...]:
    """A later taint replaces one with its key and effect."""
    return tuple({(taint.key, taint.effect): taint for layer in layers for taint in layer}.values())


def _merged(base: NodeWithSlices | None, added: NodeWithSlices | None) -> NodeWithSlices | None:
    if base is None or added is None:
        return base or added
    below, above = base.node, added.node
    node = Node(
        ObjectMeta(name=above.name or below.name, labels=below.labels | above.labels),
        NodeSpec(taints=merged_taints(below.spec.taints, above.spec.taints)),
        NodeStatus(
            (below.status.capacity or below.allocatable) | (above.status.capacity or above.allocatable),
            below.allocatable | above.allocatable,
            declared_features=above.status.declared_features or below.status.declared_features,
        ),
    )
    kept = tuple(slice_ for slice_ in base.slices if slice_.spec.driver not in added.drivers)
    return NodeWithSlices(node, kept + added.slices)
