"""The answer of `taintwise plan`."""

from enum import StrEnum

from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.reasons import Reason


class Verdict(StrEnum):
    FITS_NOW = "FITS_NOW"
    NEEDS_NODES = "NEEDS_NODES"
    CANNOT_FIT = "CANNOT_FIT"
    IGNORED = "IGNORED"
    UNKNOWN = "UNKNOWN"


class PodPlan(Report, frozen=True):
    pod: str  # namespace/name
    verdict: Verdict
    reasons: tuple[Reason, ...] = ()
    # A node with room, though the scheduler may pick another. With NEEDS_NODES, once others have a new node.
    node: str = ""
    node_group: str = ""  # for NEEDS_NODES


class ScaleUp(Report, frozen=True):
    node_group: str
    nodes: int
    pods: int
    hourly_cost: float | None  # of all the nodes; None without a price


class Plan(Report, frozen=True):
    pods: tuple[PodPlan, ...]
    scale_ups: tuple[ScaleUp, ...]
    warnings: tuple[str, ...] = ()
