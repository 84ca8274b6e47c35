"""What a sick node's pods allow: whether they may be evicted, and whether they would find room."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.drain_settings import Outcome
from taintwise_simulator.objects.gangs import PodGroup
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.repair.report import Blocker, RepairReason
from taintwise_simulator.scale_down.built_in_rules import eviction_refusal
from taintwise_simulator.scale_down.removal import hardest_first, is_up
from taintwise_simulator.scale_down.rules import Chain
from taintwise_simulator.scale_down.status import Context
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation

# The labels and annotations of pods that are admitted, scheduled or restarted together.
_GANG_MARKS = (
    "kueue.x-k8s.io/pod-group-name",
    "kueue.x-k8s.io/podset",
    "kueue.x-k8s.io/workload",
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
    "jobset.sigs.k8s.io/jobset-name",
    "leaderworkerset.sigs.k8s.io/name",
    "training.kubeflow.org/job-name",
    "ray.io/cluster",
    "scheduling.k8s.io/group-name",
    "scheduling.x-k8s.io/pod-group",
    "pod-group-name",
)
_MOST_REASONS = 5


class NodePods(NamedTuple):
    to_evict: list[Pod]
    to_place: list[Pod]  # those of them that need another node
    terminating: list[Pod]
    reasons: list[RepairReason]


class Drains:
    """Pods that are given room keep it, so two repairs never count on the same."""

    def __init__(self, cluster: Cluster) -> None:
        self.sick: set[str] = set()  # no destination, as their turn may come next
        self._cluster, self._chain = cluster, Chain(cluster.settings)
        self._context = Context(cluster.snapshot, cluster.settings, cluster.now)

    def pods_on(self, node: Node, break_gangs: bool) -> NodePods:
        found = NodePods([], [], [], [])
        for pod in sorted(self._cluster.snapshot.pods_by_node.get(node.name, ()), key=lambda pod: pod.key):
            rule, status = self._chain.decide(pod, self._context)
            if pod.metadata.deletion_timestamp:
                if pod.is_workload and rule != "LongTerminating":
                    found.terminating.append(pod)
                continue
            if status.outcome.holds_node:
                message = f"rule {rule} keeps pod {pod.key}: {status.message}"
                found.reasons.append(RepairReason(Blocker.BLOCKED_BY_POD, message))
            elif pod.is_workload:
                found.reasons.extend(self._budget_reasons(pod))
            if not pod.is_workload:
                continue
            if not break_gangs and (gang := self._gang_of(pod)):
                message = f"pod {pod.key} is part of a gang ({gang}), and breakGangs is off"
                found.reasons.append(RepairReason(Blocker.RUNNING_GANG, message))
            found.to_evict.append(pod)
            if status.outcome is not Outcome.SKIP_DRAIN and not self._cluster.settings.is_expendable(pod):
                found.to_place.append(pod)
        del found.reasons[_MOST_REASONS:]
        return found

    def unplaced(self, pods: Sequence[Pod], spare_of: str = "") -> Pod | None:
        """One that finds no room, even with a new node of the group `spare_of`."""
        if not pods:
            return None
        simulation = self._simulation
        before = simulation.checkpoint()
        for pod in pods:
            simulation.remove_pod(pod)
        spare = [simulation.add_node(spare_of)] if spare_of else []
        placed = Packer(simulation, [*self._destinations, *spare]).place_all(sorted(pods, key=hardest_first))
        left = next((pod for pod in pods if pod.key not in placed), None)
        if left:
            simulation.roll_back(before)
        return left

    def _budget_reasons(self, pod: Pod) -> Iterator[RepairReason]:
        """A rule may overrule a budget for the autoscaler, but not for the eviction API."""
        budgets = self._context.budgets
        if refusal := eviction_refusal(pod, self._context):
            yield RepairReason(Blocker.BLOCKED_BY_POD, f"pod {pod.key}: {refusal.message}")
        elif spent := [key for key in budgets.matching(pod) if budgets.left[key] < 1]:
            message = f"pod {pod.key}: PodDisruptionBudget {spent[0]} has no disruption left"
            yield RepairReason(Blocker.BLOCKED_BY_POD, message)

    def _gang_of(self, pod: Pod) -> str:
        if key := pod.pod_group_key:
            group = self._cluster.snapshot.of(PodGroup).get(key)
            if group is None or group.spec.scheduling_policy.gang:
                return f"PodGroup {key}"
        marks = pod.metadata.labels | pod.metadata.annotations
        return next((f"{key}={marks[key]}" for key in _GANG_MARKS if key in marks), "")

    @cached_property
    def _simulation(self) -> Simulation:
        return Simulation(self._cluster)

    @cached_property
    def _destinations(self) -> Collection[str]:
        closed = self.sick.union(*(group.arriving for group in self._cluster.groups.values()))
        nodes = self._cluster.snapshot.of(Node).items()
        return [n for n, node in nodes if n not in closed and is_up(node) and not node.is_being_deleted]
