"""A workload as the PodSets that are placed together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.kueue import PodSet, TopologyRequest
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.workloads import Deployment, ReplicaSet, ReplicationController
from taintwise_simulator.topology.request import PlacementError, check_slice_sizes, topology_request
from taintwise_simulator.workloads.adapters import (
    ADAPTERS,
    AmbiguousNameError,
    NoSuchWorkloadError,
    find_workload,
    model_named,
    pods_of,
)
from taintwise_simulator.workloads.pod_sets import MOST_PODS, WorkloadError, WorkloadPods, describe

# Kueue admits their pods one by one.
_NO_GANGS = (Deployment, ReplicaSet, ReplicationController)


class NoSuchGangError(PlacementError):
    pass


class GroupedPodSets(NamedTuple):
    """One PodSet, or two that share a group name."""

    asked: TopologyRequest
    workers: PodSet
    leader: PodSet | None = None


@dataclass(frozen=True)
class WorkloadToPlace:
    owner: KubeObject
    pods: WorkloadPods
    pod_sets: tuple[PodSet, ...]
    grouped_pod_sets: tuple[GroupedPodSets, ...]  # in the order of placement, without empty PodSets

    @property
    def kind(self) -> str:
        return type(self.owner).__name__


def find_gang(snapshot: Snapshot, kind: str, name: str, namespace: str | None) -> WorkloadToPlace:
    model = model_named(kind)
    if model is None or model in _NO_GANGS:
        kinds = ", ".join(sorted(each.__name__ for each in ADAPTERS if each not in _NO_GANGS))
        raise PlacementError(f"cannot place a {kind!r}; name one of {kinds}")
    try:
        owner = find_workload(snapshot, model, name, namespace)
    except NoSuchWorkloadError as error:
        raise NoSuchGangError(str(error)) from None
    except AmbiguousNameError as error:
        raise PlacementError(str(error)) from None
    try:
        return gang_of(owner, pods_of(owner, snapshot))
    except (PlacementError, WorkloadError) as error:
        raise PlacementError(f"{describe(owner)}: {error}") from None


def gang_of(owner: KubeObject, pods: WorkloadPods) -> WorkloadToPlace:
    """Raises PlacementError."""
    pod_sets = tuple(each.pod_set for each in pods.pod_sets)
    return WorkloadToPlace(owner, pods, pod_sets, _replicated(list(_grouped_pod_sets(pod_sets)), pods))


def _replicated(groups: Sequence[GroupedPodSets], pods: WorkloadPods) -> tuple[GroupedPodSets, ...]:
    """Each replica is a Workload of its own, and they are placed one after another."""
    if pods.replicas == 1:
        return tuple(groups)
    if (total := sum(map(pods.count, pods.pod_sets))) > MOST_PODS:
        raise PlacementError(f"it has {total} pods; write at most {MOST_PODS}")

    def numbered(pod_set: PodSet, replica: int) -> PodSet:
        return replace(pod_set, name=f"{pod_set.name}-{replica}")

    return tuple(
        GroupedPodSets(asked, numbered(workers, replica), leader and numbered(leader, replica))
        for replica in range(pods.replicas)
        for asked, workers, leader in groups
    )


def _grouped_pod_sets(pod_sets: Sequence[PodSet]) -> Iterator[GroupedPodSets]:
    if not pod_sets:
        raise PlacementError("it has no PodSet")
    if len({pod_set.name for pod_set in pod_sets}) < len(pod_sets):
        raise PlacementError("two of its PodSets have the same name; rename one")
    groups: dict[str | int, list[GroupedPodSets]] = defaultdict(list)
    for index, pod_set in enumerate(pod_sets):
        grouped = _alone(pod_set)
        groups[grouped.asked.pod_set_group_name or index].append(grouped)
    for name, members in groups.items():
        grouped = members[0] if isinstance(name, int) else _paired(name, members)
        if grouped.workers.count:
            with _about(grouped.workers):
                check_slice_sizes(grouped.asked, grouped.workers.count)
            yield grouped


@contextmanager
def _about(pod_set: PodSet) -> Iterator[None]:
    try:
        yield
    except PlacementError as error:
        raise PlacementError(f"PodSet {pod_set.name}: {error}") from None


def _alone(pod_set: PodSet) -> GroupedPodSets:
    with _about(pod_set):
        if not 0 <= pod_set.count <= MOST_PODS:
            raise PlacementError(f"its count is {pod_set.count}; write 0 to {MOST_PODS}")
        return GroupedPodSets(topology_request(pod_set), pod_set)


def _paired(group: str, members: Sequence[GroupedPodSets]) -> GroupedPodSets:
    if len(members) != 2:
        raise PlacementError(f"group {group} needs exactly two PodSets, and has {len(members)}")
    larger, smaller = sorted(members, key=lambda grouped: -grouped.workers.count)
    if 1 not in (larger.workers.count, smaller.workers.count):
        raise PlacementError(f"group {group} needs a leader, which is a PodSet of one pod")
    if (larger.asked.required, larger.asked.preferred) != (smaller.asked.required, smaller.asked.preferred):
        raise PlacementError(f"the PodSets of group {group} ask for different topologies; make them equal")
    return larger._replace(leader=smaller.workers) if smaller.workers.count else larger
