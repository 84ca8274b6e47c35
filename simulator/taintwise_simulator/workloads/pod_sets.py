"""What an adapter says of a workload: the PodSets that its controller creates."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.pod import PodTemplate

MOST_PODS = 150_000  # that Kubernetes supports in one cluster
MAIN = "main"  # Kueue's name for a workload's only PodSet
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

# Takes the number of a pod's group, such as a JobSet's Job, and adds what the pods of that group get.
GroupChange: TypeAlias = Callable[[PodTemplate, int], PodTemplate]


class WorkloadError(ValueError):
    """A workload's pods cannot be told, because it contradicts itself."""


class UnknownPodsError(WorkloadError):
    """The workload may be sound, but what would tell its pods is absent."""


class ControllerPodSet(NamedTuple):
    pod_set: PodSet  # as Kueue makes it
    prefix: str  # of the pods' names
    labels: Mapping[str, str] = {}  # that the controller adds
    group_size: int = 1
    for_group: GroupChange | None = None

    @property
    def template(self) -> PodTemplate:
        return labelled(self.pod_set.template, self.labels)


class WorkloadPods(NamedTuple):
    pod_sets: tuple[ControllerPodSet, ...]
    suspended: bool = False
    replicas: int = 1  # copies of all the PodSets, which Kueue admits one by one
    # Each names the workload's pods, where their owner references may not lead back to it.
    pod_labels: tuple[tuple[str, str], ...] = ()

    def count(self, each: ControllerPodSet) -> int:
        return max(each.pod_set.count, 0) * self.replicas


def labelled(template: PodTemplate, labels: Mapping[str, str]) -> PodTemplate:
    metadata = template.metadata
    return replace(template, metadata=replace(metadata, labels={**labels, **metadata.labels}))


def describe(workload: KubeObject) -> str:
    return f"{type(workload).__name__} {workload.key}"
