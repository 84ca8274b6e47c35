"""Picks the nodes whose word counts in learning. Sequences of sightings have the newest first."""

from collections import Counter
from collections.abc import Sequence

from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.templates.machine import NodeWithSlices
from taintwise_simulator.templates.resources import count_devices, is_extended
from taintwise_simulator.templates.sighting import NodeObservation


def sound_nodes(
    newest: Sequence[NodeObservation], current: NodeWithSlices, declared: NodeWithSlices | None
) -> list[NodeObservation]:
    """Leaves out those on which a driver, a plugin or an agent has failed. They also lack its labels."""
    expected = count_devices(current.node, current.slices)
    promised = count_devices(declared.node, declared.slices) if declared else Counter()
    sound = [seen for seen in newest if not seen.is_stuck and _explains_its_losses(seen, expected, promised)]
    if declared is None and not expected and len(sound) == 2:
        # The group's first node may have taught the template before its devices came, or without them.
        return [seen for seen in sound if seen.device_counts or seen.workloads] or sound
    return sound


def _explains_its_losses(seen: NodeObservation, expected: Counter[str], promised: Counter[str]) -> bool:
    counts = seen.device_counts
    lost = expected - counts
    if not lost:
        return True
    if seen.was_complete and not counts - expected:
        if lost.keys() & counts.keys():
            return False  # it was built with them all, and so will the next one be
        withdrawn = all(map(is_extended, lost)) and lost.keys().isdisjoint(
            {*promised, *seen.wanted_resources}
        )
        if withdrawn and seen.workloads:
            return True  # a plugin that nobody declared, and no pod uses, has been uninstalled
    return seen.runs_pods_on_devices


def first_model(newest: Sequence[NodeObservation], classifier: TaintClassifier) -> NodeObservation:
    """The node to begin with when nothing is known: the oldest of the commonest kind that looks whole."""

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
