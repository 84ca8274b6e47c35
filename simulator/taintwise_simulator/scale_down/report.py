"""The answer of `taintwise drain`."""

from enum import StrEnum

from taintwise_simulator.cluster.drain_settings import Outcome
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.reasons import Reason
from taintwise_simulator.scale_down.status import Blocking


class Unremovable(StrEnum):
    """Spelled as the autoscaler spells them."""

    SCALE_DOWN_DISABLED_ANNOTATION = "ScaleDownDisabledAnnotation"
    NODE_GROUP_MIN_SIZE_REACHED = "NodeGroupMinSizeReached"
    BLOCKED_BY_POD = "BlockedByPod"
    NO_PLACE_TO_MOVE_PODS = "NoPlaceToMovePods"
    BLOCKED_BY_ON_COMPLETION_POD = "BlockedByOnCompletionPod"


class NodeReason(Report, frozen=True):
    code: Unremovable
    subject: str  # the annotation, the group, or the first such pod
    message: str


class PodDrain(Report, frozen=True):
    pod: str  # namespace/name
    outcome: Outcome
    rule: str  # empty if no rule had an opinion
    message: str
    reason: Blocking | None = None
    needs_destination: bool = False
    destination: str = ""  # a node with room; the scheduler may pick another
    refusals: tuple[Reason, ...] = ()  # why it has no destination


class NodeDrain(Report, frozen=True):
    node: str
    node_group: str
    removable: bool
    reasons: tuple[NodeReason, ...]
    # The node needs more disruptions than these budgets allow at once, so its drain will be slow.
    risky_budgets: tuple[str, ...]
    pods: tuple[PodDrain, ...]


class DrainReport(Report, frozen=True):
    nodes: tuple[NodeDrain, ...]
    warnings: tuple[str, ...]
