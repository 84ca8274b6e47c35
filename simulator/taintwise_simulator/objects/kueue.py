"""Kueue's objects for topology-aware scheduling."""

from collections.abc import Iterator

from msgspec import field

from taintwise_simulator.objects.meta import Condition, KubeObject, Model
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


class SliceConstraint(Model, frozen=True):
    topology: str = ""
    size: int = 0


class TopologyRequest(Model, frozen=True):
    required: str | None = None
    preferred: str | None = None
    unconstrained: bool | None = None
    pod_set_group_name: str | None = None
    pod_set_slice_required_topology: str | None = None
    pod_set_slice_size: int | None = None
    podset_slice_required_topology_constraints: tuple[SliceConstraint, ...] = ()


class PodSet(Model, frozen=True):
    name: str = "main"
    count: int = 1
    template: PodTemplate = field(default_factory=PodTemplate)
    topology_request: TopologyRequest | None = None


class WorkloadSpec(Model, frozen=True):
    pod_sets: tuple[PodSet, ...] = ()


class AssignedDomain(Model, frozen=True):
    values: tuple[str, ...] = ()
    count: int = 0


class IndividualValues(Model, frozen=True):
    prefix: str = ""
    suffix: str = ""
    roots: tuple[str, ...] = ()


class LevelValues(Model, frozen=True):
    universal: str | None = None
    individual: IndividualValues = IndividualValues()

    def at(self, index: int) -> str:
        if self.universal is not None:
            return self.universal
        prefix, suffix, roots = self.individual.prefix, self.individual.suffix, self.individual.roots
        return prefix + roots[index] + suffix if index < len(roots) else ""


class PodCounts(Model, frozen=True):
    universal: int | None = None
    individual: tuple[int, ...] = ()


class AssignmentSlice(Model, frozen=True):
    """A compressed run of domains. It has nothing to do with a PodSet's slices."""

    domain_count: int = 0
    values_per_level: tuple[LevelValues, ...] = ()
    pod_counts: PodCounts = PodCounts()

    def domains(self) -> Iterator[AssignedDomain]:
        same = self.pod_counts.universal
        counts = self.pod_counts.individual if same is None else (same for _ in range(self.domain_count))
        for index, count in enumerate(counts):
            yield AssignedDomain(tuple(level.at(index) for level in self.values_per_level), count)


class TopologyAssignment(Model, frozen=True):
    levels: tuple[str, ...] = ()
    domains: tuple[AssignedDomain, ...] = ()  # v1beta1
    slices: tuple[AssignmentSlice, ...] = ()  # v1beta2

    @property
    def all_domains(self) -> list[AssignedDomain]:
        return [*self.domains, *(domain for slice_ in self.slices for domain in slice_.domains())]


class PodSetAssignment(Model, frozen=True):
    name: str = "main"
    flavors: dict[str, str] = {}  # by resource
    topology_assignment: TopologyAssignment | None = None


class Admission(Model, frozen=True):
    pod_set_assignments: tuple[PodSetAssignment, ...] = ()


class WorkloadStatus(Model, frozen=True):
    admission: Admission = Admission()
    conditions: tuple[Condition, ...] = ()


class Workload(KubeObject, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()
