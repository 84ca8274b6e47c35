"""Finds what a learned template lacks of its declaration, and restores it.

A loss is named by its kind and its subject, such as `label pool`. The names are stored.
"""

from collections.abc import Collection

from taintwise_simulator.templates.anonymise import is_stand_in
from taintwise_simulator.templates.consensus import assemble, room_of
from taintwise_simulator.templates.labels import learnable
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.resources import falls_short, is_extended, keeps_devices


def losses(machine: NodeWithSlices, declared: NodeWithSlices) -> set[str]:
    """Both are anonymised."""
    found = {f"driver {name}" for name in declared.drivers if not keeps_devices(machine, declared, name)}
    for key, value in learnable(declared.node.labels).items():
        if machine.node.labels.get(key) != value and not is_stand_in(value):
            found.add(f"label {key}")
    room = room_of(machine.node)
    for name, (_, promised) in room_of(declared.node).items():
        if name not in room:
            is_lost = bool(promised.value)
        else:
            capacity = room[name].capacity
            is_lost = capacity < promised if is_extended(name) else falls_short(capacity, promised)
        if is_lost:
            found.add(f"resource {name}")
    return found


def restored(machine: NodeWithSlices, declared: NodeWithSlices, names: Collection[str]) -> NodeWithSlices:
    labels = {key: value for key, value in declared.node.labels.items() if f"label {key}" in names}
    room = {name: own for name, own in room_of(declared.node).items() if f"resource {name}" in names}
    slices = [slice_ for slice_ in machine.slices if f"driver {slice_.spec.driver}" not in names]
    slices += [slice_ for slice_ in declared.slices if f"driver {slice_.spec.driver}" in names]
    return assemble(machine.node, machine.node.labels | labels, room_of(machine.node) | room, slices)
