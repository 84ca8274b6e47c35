"""All that is known of a group's past, which the cluster's present objects cannot tell."""

from taintwise_simulator.objects.meta import Model
from taintwise_simulator.templates.learning import History


class GroupMemory(Model, frozen=True):
    history: History
    # By each Node's uid: its parts that have been seen free of startup taints.
    cleared: dict[str, frozenset[str]] = {}
