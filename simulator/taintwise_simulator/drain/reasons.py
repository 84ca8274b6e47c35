"""What keeps a node from being removed."""

from collections.abc import Iterator, Sequence

from taintwise_simulator.cluster import NodeGroup
from taintwise_simulator.drain.holds import PROTECTED_BY, SCALE_DOWN_DISABLED
from taintwise_simulator.drain.report import NodeReason, PodDrain, Unremovable
from taintwise_simulator.drain_settings import Outcome
from taintwise_simulator.objects.node import Node


def annotation_reasons(node: Node) -> Iterator[NodeReason]:
    annotations = node.metadata.annotations
    if annotations.get(SCALE_DOWN_DISABLED) == "true":
        why = f", for drain rule {annotations[PROTECTED_BY]}" if PROTECTED_BY in annotations else ""
        message = f"it is annotated {SCALE_DOWN_DISABLED}{why}"
        yield NodeReason(Unremovable.SCALE_DOWN_DISABLED_ANNOTATION, SCALE_DOWN_DISABLED, message)


def size_reasons(group: NodeGroup, size_without_it: int) -> Iterator[NodeReason]:
    if size_without_it < group.min_size:
        message = f"group {group.id} would shrink to {size_without_it}, below its minimum of {group.min_size}"
        yield NodeReason(Unremovable.NODE_GROUP_MIN_SIZE_REACHED, group.id, message)


def pod_reasons(pods: Sequence[PodDrain]) -> Iterator[NodeReason]:
    if blocker := next((pod for pod in pods if pod.outcome is Outcome.BLOCK_DRAIN), None):
        message = f"rule {blocker.rule} blocks pod {blocker.pod}: {blocker.message}"
        yield NodeReason(Unremovable.BLOCKED_BY_POD, blocker.pod, message)
    if homeless := [pod.pod for pod in pods if pod.needs_destination and not pod.destination]:
        others = f" and {len(homeless) - 1} more" if len(homeless) > 1 else ""
        message = f"no node that stays is sure to take pod {homeless[0]}{others}"
        yield NodeReason(Unremovable.NO_PLACE_TO_MOVE_PODS, homeless[0], message)
    if awaited := next((pod for pod in pods if pod.outcome is Outcome.WAIT_FOR_COMPLETION), None):
        message = f"rule {awaited.rule} waits for pod {awaited.pod} to complete"
        yield NodeReason(Unremovable.BLOCKED_BY_ON_COMPLETION_POD, awaited.pod, message)
