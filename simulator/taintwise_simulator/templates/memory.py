"""All that is known of a group's past, which the cluster's present objects cannot tell."""

from taintwise_simulator.objects.meta import Model, Time
from taintwise_simulator.templates.learning import History


class GroupMemory(Model, frozen=True):
    history: History
    # These three hold the fields of each Node's `Progress`, by its uid.
    cleared: dict[str, frozenset[str]] = {}
    overdue: frozenset[str] = frozenset()
    complete: frozenset[str] = frozenset()
    orders: dict[Time, int] = {}  # how many of those placed at each time have no Node yet
