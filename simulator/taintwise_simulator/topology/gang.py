"""A Job, JobSet or Workload as the PodSets that are placed together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from taintwise_simulator.objects.kinds import KIND_OF
from taintwise_simulator.objects.kueue import PodSet, TopologyRequest, Workload
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.workloads import Job, JobSet
from taintwise_simulator.topology.request import PlacementError, topology_request
from taintwise_simulator.workloads.adapters import pods_of
from taintwise_simulator.workloads.pod_sets import MOST_PODS

Owner: TypeAlias = Job | JobSet | Workload
_MODELS: tuple[type[Owner], ...] = (Job, JobSet, Workload)


class GroupedPodSets(NamedTuple):
    """One PodSet, or two that share a group name."""

    asked: TopologyRequest
    workers: PodSet
    leader: PodSet | None = None


@dataclass(frozen=True)
class Gang:
    owner: Owner
    pod_sets: tuple[PodSet, ...]
    grouped_pod_sets: tuple[GroupedPodSets, ...]  # in the order of placement, without empty PodSets

    @property
    def kind(self) -> str:
        return type(self.owner).__name__


def find_gang(snapshot: Snapshot, kind: str, name: str, namespace: str | None) -> Gang:
    owner = _find_owner(snapshot, _model_named(kind), name, namespace)
    pod_sets = tuple(each.pod_set for each in pods_of(owner).pod_sets)
    try:
        return Gang(owner, pod_sets, tuple(_grouped_pod_sets(pod_sets)))
    except PlacementError as error:
        raise PlacementError(f"{type(owner).__name__} {owner.key}: {error}") from None


def _model_named(kind: str) -> type[Owner]:
    """Takes kubectl's spellings: Job, job, jobs, job.batch."""
    word, _, group = kind.lower().partition(".")
    for model in _MODELS:
        known = KIND_OF[model]
        if word in (known.name.lower(), known.plural) and group in ("", known.group):
            return model
    raise PlacementError(f"cannot place a {kind!r}; name a Job, a JobSet or a Workload")


def _find_owner(snapshot: Snapshot, model: type[Owner], name: str, namespace: str | None) -> Owner:
    """Without a namespace: the one in `default`, or else the only one of that name."""
    owners: list[Owner] = list(snapshot.of(model).values())
    named = {owner.namespace: owner for owner in owners if owner.name == name}
    if owner := named.get(namespace or "default"):
        return owner
    if namespace or not named:
        where = f" in namespace {namespace}" if namespace else ""
        raise PlacementError(f"there is no {model.__name__} named {name}{where}")
    if len(named) > 1:
        places = ", ".join(sorted(named))
        raise PlacementError(f"there is a {model.__name__} {name} in each of {places}; name the namespace")
    return named.popitem()[1]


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
            yield grouped


def _alone(pod_set: PodSet) -> GroupedPodSets:
    try:
        if not 0 <= pod_set.count <= MOST_PODS:
            raise PlacementError(f"its count is {pod_set.count}; write 0 to {MOST_PODS}")
        return GroupedPodSets(topology_request(pod_set), pod_set)
    except PlacementError as error:
        raise PlacementError(f"PodSet {pod_set.name}: {error}") from None


def _paired(group: str, members: Sequence[GroupedPodSets]) -> GroupedPodSets:
    if len(members) != 2:
        raise PlacementError(f"group {group} needs exactly two PodSets, and has {len(members)}")
    larger, smaller = sorted(members, key=lambda grouped: -grouped.workers.count)
    if 1 not in (larger.workers.count, smaller.workers.count):
        raise PlacementError(f"group {group} needs a leader, which is a PodSet of one pod")
    if (larger.asked.required, larger.asked.preferred) != (smaller.asked.required, smaller.asked.preferred):
        raise PlacementError(f"the PodSets of group {group} ask for different topologies; make them equal")
    return larger._replace(leader=smaller.workers) if smaller.workers.count else larger
