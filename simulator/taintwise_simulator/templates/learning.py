"""Learns a group's base template from its newest nodes, because they show what is being built now.

One odd node must never cost the group a purchase, or cause one. So a change needs the two newest to agree,
and a node that is alone can only add.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from taintwise_simulator.objects.codec import fingerprint
from taintwise_simulator.objects.meta import Model, Time
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.requests import Amounts, effective_requests
from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.templates.base_template import BaseTemplate, DaemonCost, HeldDevice
from taintwise_simulator.templates.consensus import Outcome, agreed, assemble, extended, limit_taints, room_of
from taintwise_simulator.templates.daemons import specified_pods
from taintwise_simulator.templates.labels import uneven_keys, varies
from taintwise_simulator.templates.losses import losses, restored
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.observation import NodeObservation
from taintwise_simulator.templates.resources import count_devices, is_extended


def sound_nodes(
    newest: Sequence[NodeObservation], current: NodeWithSlices, declared: NodeWithSlices | None
) -> list[NodeObservation]:
    """Leaves out nodes whose driver, plugin or agent failed, since they also lack its labels."""
    expected = count_devices(current.node, current.slices)
    promised = count_devices(declared.node, declared.slices) if declared else Counter()
    sound = [seen for seen in newest if not seen.is_stuck and _explains_its_losses(seen, expected, promised)]
    if declared is None and not expected and len(sound) == 2:
        # The group's first node may have been learned before its devices appeared, or never have got them.
        return [seen for seen in sound if seen.device_counts or seen.workloads] or sound
    return sound


def _explains_its_losses(seen: NodeObservation, expected: Counter[str], promised: Counter[str]) -> bool:
    counts = seen.device_counts
    lost = expected - counts
    if not lost:
        return True
    if seen.was_complete and not counts - expected:
        if lost.keys() & counts.keys():
            return False  # it once had every device, so the next node will too
        withdrawn = all(map(is_extended, lost)) and lost.keys().isdisjoint(
            {*promised, *seen.wanted_resources}
        )
        if withdrawn and seen.workloads:
            return True  # a plugin that nobody declared, and no pod uses, has been uninstalled
    return seen.runs_pods_on_devices


def first_model(newest: Sequence[NodeObservation], classifier: TaintClassifier) -> NodeObservation:
    """With no template yet, the oldest node of the commonest kind that seems to have all its devices."""

    def kind(seen: NodeObservation) -> frozenset[tuple[str, int]]:
        return frozenset(seen.device_counts.items())

    def is_whole(seen: NodeObservation) -> bool:
        return not any(seen.device_counts < other.device_counts for other in newest)

    def lasting_taints(seen: NodeObservation) -> int:
        taints = NodeWithSlices(seen.node, seen.inventory.slices).taints()
        return sum(not classifier.classify(placed.taint.key) for placed in taints)

    likely = [seen for seen in reversed(newest) if is_whole(seen) or seen.workloads]
    counts = Counter(map(kind, likely))
    return max(likely, key=lambda s: (not s.is_stuck, counts[kind(s)], is_whole(s), -lasting_taints(s)))


# A learned taint or loss that contradicts the declaration expires this long after it was last seen.
LIFETIME = timedelta(days=1)
# Enough to tell which labels vary, and to find two sound nodes behind a batch that failed.
NODES_CONSULTED = 32


class History(Model, frozen=True):
    declaration: str = ""  # a digest of the declared node and slices
    learn_after: Time | None = None
    learned: BaseTemplate | None = None
    taints_seen: dict[str, Time] = {}
    losses_seen: dict[str, Time] = {}

    def may_learn_from(self, node: Node) -> bool:
        created = node.metadata.creation_timestamp
        return self.learn_after is None or (created is not None and created > self.learn_after)


def follow_declaration(history: History | None, declared: BaseTemplate | None, now: datetime) -> History:
    """Once the declaration changes, only later nodes are learned from. Removing it resets nothing."""
    digest = hashlib.sha256(fingerprint(declared.machine)).hexdigest() if declared else ""
    if history is None:
        return History(digest)
    return history if digest in ("", history.declaration) else History(digest, learn_after=now)


def learn(
    history: History,
    declared: NodeWithSlices | None,
    newest: Sequence[NodeObservation],
    classifier: TaintClassifier,
    daemon_sets: Mapping[str, DaemonSet],
    now: datetime,
) -> History:
    """`declared` is anonymised. `newest` lists the nodes that may be learned from, the newest first."""
    learned, samples = history.learned, newest[:2]
    if newest:
        current = learned or BaseTemplate(_starting_point(declared, newest, classifier))
        sound = sound_nodes(newest, current.machine, declared)
        samples = (sound or newest)[:2]
        learned = _follow(current, declared, sound or samples, classifier, only_adding=not sound)
        learned = _with_overhead(learned, samples, daemon_sets)
    if learned is None:
        return history
    history = replace(history, learned=learned)
    if declared is None:
        return history
    return _expire(history, learned, declared, [seen.machine for seen in samples], classifier, now)


def base_template_of(seen: NodeObservation) -> BaseTemplate:
    """A base template made from this node alone."""
    return BaseTemplate(seen.machine, seen.node.name, seen.static_requests, seen.held)


def _starting_point(
    declared: NodeWithSlices | None, newest: Sequence[NodeObservation], classifier: TaintClassifier
) -> NodeWithSlices:
    """Without history, starts from older nodes, so that files give the same answer as a running server."""
    if declared is None:
        return first_model(newest[1:] if len(newest) > 2 else newest, classifier).machine
    if len(newest) <= 2 or count_devices(declared.node, declared.slices):
        return declared
    # Many back ends cannot declare devices.
    older = first_model(newest[2:], classifier).machine
    plugins = {name: room for name, room in room_of(older.node).items() if is_extended(name)}
    machine = assemble(declared.node, declared.node.labels, room_of(declared.node) | plugins, older.slices)
    return limit_taints(machine, declared.count_taints(), classifier).machine


def _follow(
    current: BaseTemplate,
    declared: NodeWithSlices | None,
    nodes: Sequence[NodeObservation],
    classifier: TaintClassifier,
    *,
    only_adding: bool,
) -> BaseTemplate:
    machine, unconfirmed = Outcome(nodes[0].machine, ())
    if len(nodes) > 1:
        labels = [seen.bare_node.labels for seen in nodes]
        uneven = uneven_keys(labels)
        varying = frozenset(key for key in uneven if varies([each.get(key) for each in labels]))
        machine, unconfirmed = agreed(current.machine, declared, nodes, varying, classifier)
        if not only_adding:
            current = replace(current, uneven_labels=uneven, varying_labels=varying)
    if len(nodes) == 1 or only_adding:
        machine, unconfirmed = extended(current.machine, declared, machine, current.uneven_labels, classifier)
    return replace(
        current, machine=machine, learned_from=nodes[0].node.name, unconfirmed=unconfirmed, expired=()
    )


def _with_overhead(
    learned: BaseTemplate, samples: Sequence[NodeObservation], daemon_sets: Mapping[str, DaemonSet]
) -> BaseTemplate:
    """Learns what DaemonSet and static pods use. A missing pod changes nothing, as it may only be late."""
    costs = {key: cost for key, cost in learned.daemon_costs.items() if key in daemon_sets}
    for key, pod in specified_pods(daemon_sets).items():
        if shown := [seen.daemon_requests[key] for seen in samples if key in seen.daemon_requests]:
            specified, known = effective_requests(pod), costs.pop(key, None)
            admitted = _agreed_requests(known.admitted if known else specified, shown)
            if admitted != specified:
                costs[key] = DaemonCost(specified, admitted)
    held: list[HeldDevice] = []
    for source in (*(seen.held for seen in samples), learned.held):
        placed = {device.daemon_set for device in held}
        held += [device for device in source if device.daemon_set not in placed]
    static = _agreed_requests(learned.static_requests, [seen.static_requests for seen in samples])
    return replace(learned, static_requests=static, held=tuple(sorted(held)), daemon_costs=costs)


def _agreed_requests(current: Amounts, shown: Sequence[Amounts]) -> Amounts:
    return current if current in shown else shown[0]


def _expire(
    history: History,
    learned: BaseTemplate,
    declared: NodeWithSlices,
    shown: Sequence[NodeWithSlices],
    classifier: TaintClassifier,
    now: datetime,
) -> History:
    def last_seen(names: set[str], before: Mapping[str, datetime], present: set[str]) -> dict[str, datetime]:
        times = {name: now if name in present else before.get(name, now) for name in sorted(names)}
        return {name: at for name, at in times.items() if now - at < LIFETIME}

    lost = losses(learned.machine, declared) - {f"label {key}" for key in learned.varying_labels}
    still_lost = set().union(*(losses(machine, declared) for machine in shown if lost))
    losses_seen = last_seen(lost, history.losses_seen, still_lost)
    machine = learned.machine
    if outdated := lost - losses_seen.keys():
        machine = restored(machine, declared, outdated)
    taints = machine.count_taints()
    taints_seen = last_seen(
        set(taints), history.taints_seen, {kind for m in shown for kind in m.count_taints()}
    )
    fresh = Counter({kind: taints[kind] for kind in taints_seen})
    machine, removed = limit_taints(machine, fresh | declared.count_taints(), classifier)
    # A declared taint stays, and keeps its time, so that there is nothing new to store.
    taints_seen = {
        kind: taints_seen.get(kind) or history.taints_seen[kind] for kind in machine.count_taints()
    }
    learned = replace(learned, machine=machine, expired=learned.expired + removed)
    return replace(history, learned=learned, taints_seen=taints_seen, losses_seen=losses_seen)


class GroupMemory(Model, frozen=True):
    history: History
    # These three hold the fields of each Node's `Progress`, by its uid.
    cleared: dict[str, frozenset[str]] = {}
    overdue: frozenset[str] = frozenset()
    complete: frozenset[str] = frozenset()
    orders: dict[Time, int] = {}  # by the time of a scale-up, its nodes that have not registered
