"""What an adapter says of a workload: the PodSets that its controller creates."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.pod import PodTemplate

MOST_PODS = 150_000  # that Kubernetes supports in one cluster
MAIN = "main"  # Kueue's name for a workload's only PodSet


class ControllerPodSet(NamedTuple):
    pod_set: PodSet
    prefix: str  # of the pods' names
    labels: Mapping[str, str] = {}  # that the controller adds

    @property
    def template(self) -> PodTemplate:
        return labelled(self.pod_set.template, self.labels)


class WorkloadPods(NamedTuple):
    pod_sets: tuple[ControllerPodSet, ...]
    suspended: bool = False


def labelled(template: PodTemplate, labels: Mapping[str, str]) -> PodTemplate:
    metadata = template.metadata
    return replace(template, metadata=replace(metadata, labels={**labels, **metadata.labels}))


def describe(workload: KubeObject) -> str:
    return f"{type(workload).__name__} {workload.key}"
