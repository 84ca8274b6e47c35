"""The source of a template: an anonymised node and its slices, before any taint is filtered or added."""

from typing import NamedTuple

from taintwise_simulator.objects.meta import Model
from taintwise_simulator.templates.node_with_slices import NodeWithSlices, PlacedTaint


class HeldDevice(NamedTuple):
    driver: str
    device: str
    daemon_set: str  # namespace/name


class DaemonCost(NamedTuple):
    """For a DaemonSet whose running pods request other amounts than its spec. Amounts are in thousandths."""

    specified: dict[str, int]
    admitted: dict[str, int]


class BaseTemplate(Model, frozen=True):
    machine: NodeWithSlices
    learned_from: str = ""  # a node's name; empty if declared
    static_requests: dict[str, int] = {}  # what static pods take, in thousandths
    held: tuple[HeldDevice, ...] = ()
    unconfirmed: tuple[PlacedTaint, ...] = ()  # on the newest node only
    expired: tuple[PlacedTaint, ...] = ()
    daemon_costs: dict[str, DaemonCost] = {}  # by namespace/name
    uneven_labels: frozenset[str] = frozenset()  # the keys on which the group's nodes differ
    varying_labels: frozenset[str] = frozenset()  # of those, the ones that follow no single change
