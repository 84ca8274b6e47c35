"""Learns a group's blueprint from its two newest healthy nodes.

Good news is taken from the newest at once. Bad news, which is fewer devices or a new lasting taint, needs the
second newest to agree, so that one broken node cannot poison its group.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from taintwise_simulator.objects.codec import fingerprint
from taintwise_simulator.objects.meta import Model, Time
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.templates.anonymise import anonymise
from taintwise_simulator.templates.blueprint import Blueprint
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.machine import Machine, PlacedTaint
from taintwise_simulator.templates.sighting import Sighting

TAINT_LIFETIME = timedelta(days=1)
_NONE = Quantity(0)


class History(Model, frozen=True):
    declaration: str = ""  # a digest of the blueprint that was declared
    learn_after: Time | None = None
    learned: Blueprint | None = None
    taints_seen: dict[str, Time] = {}

    def may_learn_from(self, node: Node) -> bool:
        created = node.metadata.creation_timestamp
        return self.learn_after is None or (created is not None and created > self.learn_after)


def follow_declaration(history: History | None, declared: Blueprint | None, now: datetime) -> History:
    """A changed declaration outdates every node that exists. A withdrawn one outdates nothing."""
    digest = hashlib.sha256(fingerprint(declared.machine)).hexdigest() if declared else ""
    if history is None:
        return History(digest)
    return history if digest in ("", history.declaration) else History(digest, learn_after=now)


def learn(
    history: History,
    declared: Blueprint | None,
    newest: Sequence[Sighting],
    classifier: TaintClassifier,
    now: datetime,
) -> History:
    """`newest` holds up to two nodes that are fit to learn from, the newest first."""
    learned, seen = history.learned, history.taints_seen
    if newest:
        learned = _follow(learned or declared, declared, newest, classifier)
        seen = {**seen, **dict.fromkeys(_count_taints(_machine_of(newest[0])), now)}
    if learned is None:
        return history
    learned = _expire(learned, declared, seen, classifier, now)
    seen = {name: seen.get(name, now) for name in _count_taints(learned.machine)}
    return replace(history, learned=learned, taints_seen=seen)


def _follow(
    current: Blueprint | None,
    declared: Blueprint | None,
    newest: Sequence[Sighting],
    classifier: TaintClassifier,
) -> Blueprint:
    first, second = newest[0], newest[1] if len(newest) > 1 else None
    machine, held = anonymise(_machine_of(first)), first.held
    if current is None:
        slices = tuple(s for s in machine.slices if s.spec.driver in first.inventory.complete_drivers)
        return Blueprint(Machine(machine.node, slices), first.node.name, first.static_requests, held)
    vouched = _count_taints(current.machine) | _count_taints(declared.machine if declared else None)
    vouched |= _count_taints(_machine_of(second) if second else None)
    machine = _with_trusted_devices(machine, current.machine, first, second)
    machine, unconfirmed = _limit_taints(machine, vouched, classifier)
    # A DaemonSet's pod reaches a new node a little later than its devices do.
    held += tuple(old for old in current.held if all(old.daemon_set != new.daemon_set for new in first.held))
    return Blueprint(machine, first.node.name, first.static_requests, tuple(sorted(held)), unconfirmed)


def _with_trusted_devices(
    new: Machine, current: Machine, first: Sighting, second: Sighting | None
) -> Machine:
    known = Inventory(current.slices)

    def trusted(driver: str) -> bool:
        count = first.inventory.count(driver)
        agreed = (
            second is not None
            and driver not in second.inventory.incomplete_drivers
            and second.inventory.count(driver) == count
        )
        return driver not in first.inventory.incomplete_drivers and (agreed or count >= known.count(driver))

    slices = [slice_ for slice_ in new.slices if trusted(slice_.spec.driver)]
    slices += [slice_ for slice_ in current.slices if not trusted(slice_.spec.driver)]
    node = _with_trusted_plugin_devices(new.node, current.node, second.node if second else None)
    return Machine(node, tuple(sorted(slices, key=lambda slice_: slice_.name)))


def _with_trusted_plugin_devices(new: Node, current: Node, second: Node | None) -> Node:
    """Extended resources such as `nvidia.com/gpu` are devices too, though they stand among the room."""
    doubted = {
        name: amount
        for name, amount in current.allocatable.items()
        if "/" in name
        and (count := new.allocatable.get(name, _NONE)) < amount
        and (second is None or second.allocatable.get(name, _NONE) != count)
    }
    status = replace(
        new.status, capacity=new.status.capacity | doubted, allocatable=new.allocatable | doubted
    )
    return replace(new, status=status)


def _expire(
    learned: Blueprint,
    declared: Blueprint | None,
    seen: dict[str, datetime],
    classifier: TaintClassifier,
    now: datetime,
) -> Blueprint:
    present = _count_taints(learned.machine)
    fresh = Counter({name: n for name, n in present.items() if now - seen.get(name, now) < TAINT_LIFETIME})
    machine, removed = _limit_taints(
        learned.machine, fresh | _count_taints(declared.machine if declared else None), classifier
    )
    return replace(learned, machine=machine, expired=learned.expired + removed) if removed else learned


def _limit_taints(
    machine: Machine, allowed: Counter[str], classifier: TaintClassifier
) -> tuple[Machine, tuple[PlacedTaint, ...]]:
    """Keeps each lasting taint on as many devices as allowed. The others stay, for the filter to explain."""
    remaining = allowed.copy()
    removed = []

    def keep(placed: PlacedTaint) -> bool:
        remaining[_name(placed)] -= 1
        if remaining[_name(placed)] >= 0 or classifier.classify(placed.taint.key):
            return True
        removed.append(placed)
        return False

    return machine.keep_taints(keep), tuple(removed)


def _machine_of(sighting: Sighting) -> Machine:
    return Machine(sighting.node, sighting.inventory.slices)


def _count_taints(machine: Machine | None) -> Counter[str]:
    return Counter(_name(placed) for placed in machine.taints()) if machine else Counter()


def _name(placed: PlacedTaint) -> str:
    return f"{placed.driver} {placed.taint}".strip()
