"""Which pods the autoscaler tries to help."""

from datetime import timedelta

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.meta import find_condition
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import DEFAULT_SCHEDULER, Pod
from taintwise_simulator.objects.reasons import Reason, because

_DELAY_ANNOTATION = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
_FIRST_RELEASE_IGNORING_LOST_NOMINATIONS = (1, 36)


def unbound_pods(cluster: Cluster) -> list[Pod]:
    return list(cluster.snapshot.unbound_pods)


def why_ignored(pod: Pod, cluster: Cluster) -> Reason | None:
    """For an unbound pod. The scheduler's name comes first, so that foreign pods cost nothing more."""
    settings = cluster.settings
    if not settings.allows_scheduler_of(pod):
        return other_scheduler(pod)
    if pod.metadata.deletion_timestamp:
        return because(Code.TERMINATING)
    if _is_nominated(pod, cluster):
        return because(Code.NOMINATED, subject=pod.status.nominated_node_name)
    if reason := _why_not_unschedulable(pod, cluster):
        return reason
    if settings.is_expendable(pod):
        cutoff = settings.expendable_pods_priority_cutoff
        return because(Code.EXPENDABLE, available=str(pod.spec.priority), needed=str(cutoff))
    return None


def other_scheduler(pod: Pod) -> Reason:
    return because(Code.OTHER_SCHEDULER, subject=pod.spec.scheduler_name or DEFAULT_SCHEDULER)


def why_no_new_node(pod: Pod, cluster: Cluster) -> Reason | None:
    """Such a pod may still take room that exists."""
    if pod.is_daemon:
        return because(Code.DAEMON_SET_POD)
    created, delay = pod.metadata.creation_timestamp, _delay(pod, cluster.settings.new_pod_scale_up_delay)
    if created and delay.span > timedelta() and cluster.now - created <= delay.span:
        return because(Code.TOO_YOUNG, needed=delay.text)
    return None


def is_marked_unschedulable(pod: Pod) -> bool:
    condition = find_condition(pod.status.conditions, "PodScheduled")
    return condition is not None and (condition.status, condition.reason) == ("False", "Unschedulable")


def _is_nominated(pod: Pod, cluster: Cluster) -> bool:
    name = pod.status.nominated_node_name
    return bool(name) and (
        name in cluster.snapshot.of(Node)
        or cluster.settings.autoscaler_release >= _FIRST_RELEASE_IGNORING_LOST_NOMINATIONS
    )


def _why_not_unschedulable(pod: Pod, cluster: Cluster) -> Reason | None:
    condition = find_condition(pod.status.conditions, "PodScheduled")
    untried = condition is None or (condition.status, condition.reason) == ("False", "")
    if is_marked_unschedulable(pod) or (untried and cluster.settings.bypasses_scheduler_of(pod)):
        return None
    if pod.spec.scheduling_gates or (condition and condition.reason == "SchedulingGated"):
        return because(Code.GATED)
    # No scheduler has had the chance to try a pod that is only in a file, or that stands in for one.
    if untried and (cluster.snapshot.server_version is None or not pod.metadata.uid):
        return None
    return because(Code.NOT_TRIED_YET, subject=pod.spec.scheduler_name or DEFAULT_SCHEDULER)


def _delay(pod: Pod, configured: Duration) -> Duration:
    """The annotation can only lengthen the delay."""
    written = pod.metadata.annotations.get(_DELAY_ANNOTATION)
    try:
        return max(configured, Duration(written), key=lambda delay: delay.span) if written else configured
    except ValueError:
        return configured
