"""Kueue's objects for topology-aware scheduling."""

from msgspec import field

from taintwise_simulator.objects.meta import KubeObject, Model
from taintwise_simulator.objects.pod import PodTemplate
from taintwise_simulator.objects.taint import Taint, Toleration


class TopologyLevel(Model, frozen=True):
    node_label: str


class TopologySpec(Model, frozen=True):
    levels: tuple[TopologyLevel, ...] = ()


class Topology(KubeObject, frozen=True):
    spec: TopologySpec = TopologySpec()


class ResourceFlavorSpec(Model, frozen=True):
    topology_name: str | None = None
    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()


class ResourceFlavor(KubeObject, frozen=True):
    spec: ResourceFlavorSpec = field(default_factory=ResourceFlavorSpec)


class PodSet(Model, frozen=True):
    name: str = "main"
    count: int = 1
    template: PodTemplate = field(default_factory=PodTemplate)


class WorkloadSpec(Model, frozen=True):
    pod_sets: tuple[PodSet, ...] = ()


class Workload(KubeObject, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
