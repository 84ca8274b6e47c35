"""Works what nodes show into a machine, one label, resource, driver and taint at a time."""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.templates.anonymise import LABEL_STAND_IN
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.labels import ZONE_LABELS
from taintwise_simulator.templates.node_with_slices import NodeWithSlices, PlacedTaint
from taintwise_simulator.templates.observation import NodeObservation
from taintwise_simulator.templates.resources import is_about_equal, is_extended, keeps_devices

Value = TypeVar("Value")


class Room(NamedTuple):
    allocatable: Quantity
    capacity: Quantity


class Outcome(NamedTuple):
    machine: NodeWithSlices
    unconfirmed: tuple[PlacedTaint, ...]


def agreed(
    current: NodeWithSlices,
    declared: NodeWithSlices | None,
    newest: Sequence[NodeObservation],
    varying: Collection[str],
    classifier: TaintClassifier,
) -> Outcome:
    """Takes the changes on which the two newest of two or more nodes agree."""
    first, second = newest[0].machine, newest[1].machine
    known = _known_taints(current, declared)
    shown = (first.count_taints(), second.count_taints())
    allowed = (shown[0] & shown[1]) | (known & (shown[0] | shown[1]))
    drivers = current.drivers.union(*(seen.inventory.complete_drivers for seen in newest[:2]))
    slices = [slice_ for driver in drivers for slice_ in _agreed_slices(driver, current, newest, allowed)]
    on_first = {str(taint) for taint in first.node.spec.taints}
    kept = (t for t in second.node.spec.taints if str(t) not in on_first and not classifier.classify(t.key))
    taints = (*first.node.spec.taints, *(taint for taint in kept if allowed[str(taint)]))
    node = replace(first.node, spec=replace(first.node.spec, taints=taints))
    # As with taints, one node alone neither adds a feature nor takes one away.
    had, ours, theirs = (set(each.node.status.declared_features) for each in (current, first, second))
    node = _declaring(node, (ours & theirs) | (had & (ours | theirs)))
    machine = assemble(node, _agreed_labels(current, newest, varying), _agreed_room(current, newest), slices)
    return limit_taints(machine, allowed, classifier)


def extended(
    current: NodeWithSlices,
    declared: NodeWithSlices | None,
    shown: NodeWithSlices,
    doubted_labels: Collection[str],
    classifier: TaintClassifier,
) -> Outcome:
    """Takes only what adds to `current`, and the true CPU, memory and disk."""
    known = current.node.labels
    labels = {key: value for key, value in shown.node.labels.items() if key not in doubted_labels} | known
    room = room_of(current.node)
    for name, own in room_of(shown.node).items():
        if not (is_extended(name) and name in room and own.capacity < room[name].capacity):
            room[name] = own
    taken = {driver for driver in shown.drivers if keeps_devices(shown, current, driver)}
    slices = [slice_ for slice_ in shown.slices if slice_.spec.driver in taken]
    slices += [slice_ for slice_ in current.slices if slice_.spec.driver not in taken]
    node = _declaring(
        shown.node, {*shown.node.status.declared_features, *current.node.status.declared_features}
    )
    return limit_taints(assemble(node, labels, room, slices), _known_taints(current, declared), classifier)


def limit_taints(machine: NodeWithSlices, allowed: Counter[str], classifier: TaintClassifier) -> Outcome:
    """Keeps each lasting taint on as many devices as allowed. The others stay, for the filter to explain."""
    remaining = allowed.copy()
    removed = []

    def keep(placed: PlacedTaint) -> bool:
        remaining[placed.kind] -= 1
        if remaining[placed.kind] >= 0 or classifier.classify(placed.taint.key):
            return True
        removed.append(placed)
        return False

    return Outcome(machine.keep_taints(keep), tuple(removed))


def room_of(node: Node) -> dict[str, Room]:
    return {
        name: Room(amount, node.status.capacity.get(name, amount))
        for name, amount in node.allocatable.items()
    }


def assemble(
    node: Node, labels: Mapping[str, str], room: Mapping[str, Room], slices: Iterable[ResourceSlice]
) -> NodeWithSlices:
    """`node` gives its name and its taints."""
    status = replace(
        node.status,
        capacity={name: room[name].capacity for name in sorted(room)},
        allocatable={name: room[name].allocatable for name in sorted(room)},
    )
    metadata = replace(node.metadata, labels=dict(sorted(labels.items())))
    return NodeWithSlices(
        replace(node, metadata=metadata, status=status), tuple(sorted(slices, key=lambda s: s.name))
    )


def _declaring(node: Node, features: Iterable[str]) -> Node:
    return replace(node, status=replace(node.status, declared_features=tuple(sorted(features))))


def _known_taints(current: NodeWithSlices, declared: NodeWithSlices | None) -> Counter[str]:
    return current.count_taints() | (declared.count_taints() if declared else Counter())


def _backers(
    current: Value, values: Sequence[Value], same: Callable[[Value, Value], bool], *, silent: bool = False
) -> tuple[int, ...]:
    """The positions of the two nodes whose value is taken, or nothing if `current` stays.

    Where the two newest differ and neither has the current value, keeping it would be wrong for certain, so
    the third newest decides between them. It also does where the template is `silent` on the matter.
    """
    if same(values[0], values[1]):
        return (0, 1)
    if len(values) > 2 and (silent or not any(same(current, value) for value in values[:2])):
        return next(((index, 2) for index in (0, 1) if same(values[index], values[2])), ())
    return ()


def _agreed_labels(
    current: NodeWithSlices, newest: Sequence[NodeObservation], varying: Collection[str]
) -> dict[str, str]:
    known, shown = current.node.labels, [seen.bare_node.labels for seen in newest]
    labels = {}
    for key in {*known, *shown[0], *shown[1]}:
        value, values = known.get(key), [each.get(key) for each in shown]
        if key in varying and key in ZONE_LABELS:
            value = value if value and value in values else next(filter(None, values), None)
        elif key in varying:
            value = None if None in values else LABEL_STAND_IN
        elif backers := _backers(value, values, operator.eq, silent=value is None):
            value = values[backers[0]]
        if value is not None:
            labels[key] = value
    return labels


def _agreed_room(current: NodeWithSlices, newest: Sequence[NodeObservation]) -> dict[str, Room]:
    room, shown = room_of(current.node), [room_of(seen.bare_node) for seen in newest[:3]]
    for name in {*room, *shown[0], *shown[1]}:
        values = [each.get(name) for each in shown]
        backers = _backers(room.get(name), values, partial(_is_same_room, name))
        if found := [value for index in backers if (value := values[index])]:
            room[name] = min(found)
        elif backers:
            room.pop(name, None)
    return room


def _is_same_room(resource: str, one: Room | None, other: Room | None) -> bool:
    return is_about_equal(resource, one.allocatable if one else None, other.allocatable if other else None)


def _agreed_slices(
    driver: str, current: NodeWithSlices, newest: Sequence[NodeObservation], allowed: Counter[str]
) -> tuple[ResourceSlice, ...]:
    known = current.slices_of(driver)
    if any(driver in seen.inventory.incomplete_drivers for seen in newest[:2]):
        return known
    shapes = [seen.inventory.descriptions(driver) for seen in newest[:3]]
    backers: tuple[int, ...] = (0, 1)
    if shapes[0] != shapes[1]:  # describing the template's devices is costly, and seldom needed
        shape = Inventory(known, newest[0].inventory.patterns).descriptions(driver)
        backers = _backers(shape, shapes, operator.eq) or tuple(i for i in (0, 1) if shapes[i] == shape)

    def taints_kept(slices: tuple[ResourceSlice, ...]) -> int:
        return (NodeWithSlices(Node(), slices).count_taints() & allowed).total()

    return max((newest[index].machine.slices_of(driver) for index in backers), key=taints_kept, default=known)
