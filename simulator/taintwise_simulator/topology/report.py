"""The answer of `taintwise place`."""

from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.reasons import Reason
from taintwise_simulator.scale_up.report import ScaleUp
from taintwise_simulator.topology.request import Mode


class DomainCount(Report, frozen=True):
    values: tuple[str, ...]  # one for each of the answer's `levels`
    count: int


class NodeCount(Report, frozen=True):
    node: str
    count: int


class PodSetPlacement(Report, frozen=True):
    name: str
    count: int
    mode: Mode
    level: str  # empty if unconstrained
    # The narrowest domain that holds all of it, now or after the scale-ups, from the top level down.
    within: tuple[str, ...] = ()
    domains: tuple[DomainCount, ...] = ()
    nodes: tuple[NodeCount, ...] = ()


class Shortfall(Report, frozen=True):
    """The first PodSet that has no place."""

    pod_set: str
    needed: int
    available: int
    domain: tuple[str, ...]  # the roomiest that could serve; empty for the whole topology
    message: str


class KueueAnswer(Report, frozen=True):
    fits: bool
    domains: tuple[DomainCount, ...]
    differs: bool


class Placement(Report, frozen=True):
    kind: str
    gang: str  # namespace/name
    flavor: str
    topology: str
    levels: tuple[str, ...]  # as in Kueue's assignment: the hostname alone if it is the lowest level
    fits: bool
    domains: tuple[DomainCount, ...]  # of all PodSets together
    pod_sets: tuple[PodSetPlacement, ...]
    shortfall: Shortfall | None
    reasons: tuple[Reason, ...]
    scale_ups: tuple[ScaleUp, ...]
    awaited_nodes: int  # nodes that are ordered already, and that the gang needs
    kueue: KueueAnswer
    warnings: tuple[str, ...]
