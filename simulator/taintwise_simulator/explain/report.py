"""The answer of `taintwise explain`."""

from taintwise_simulator.fit.reasons import Fit, Reason
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.planning.report import Verdict


class Obstacle(Report, frozen=True):
    reason: Reason
    remedy: str


class GroupOutlook(Report, frozen=True):
    """What a group offers the pod if no other pending pod competes."""

    node_group: str  # empty for the nodes outside every group
    nodes: int
    node_with_room: str
    on_nodes: tuple[Obstacle, ...]
    new_node: Fit | None  # None outside every group
    on_new_node: tuple[Obstacle, ...]


class Explanation(Report, frozen=True):
    pod: str  # namespace/name
    waiting: bool
    verdict: Verdict
    node: str
    node_group: str
    summary: str
    obstacles: tuple[Obstacle, ...] = ()  # those that no single group is to blame for
    groups: tuple[GroupOutlook, ...] = ()
    warnings: tuple[str, ...] = ()
