"""The controllers that make pods, and the budgets that protect them."""

from msgspec import field

from taintwise_simulator.objects.meta import KubeObject, Model, ObjectMeta
from taintwise_simulator.objects.pod import Container, PodSpec, PodTemplate
from taintwise_simulator.objects.selectors import LabelSelector
from taintwise_simulator.objects.storage import ClaimTemplate


class Program(Container, frozen=True):
    """A container with its command line, which shows an autoscaler's flags. Pods are too many for that."""

    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


class DeployedPodSpec(PodSpec, frozen=True):
    containers: tuple[Program, ...] = ()
    init_containers: tuple[Program, ...] = ()


class DeployedPodTemplate(PodTemplate, frozen=True):
    spec: DeployedPodSpec = field(default_factory=DeployedPodSpec)


class ReplicatedSpec(Model, frozen=True):
    replicas: int = 1
    template: DeployedPodTemplate = field(default_factory=DeployedPodTemplate)


class Replicated(KubeObject, frozen=True):
    spec: ReplicatedSpec = field(default_factory=ReplicatedSpec)


class Deployment(Replicated, frozen=True):
    pass


class ReplicaSet(Replicated, frozen=True):
    pass


class ReplicationController(Replicated, frozen=True):
    pass


class StatefulSetSpec(ReplicatedSpec, frozen=True):
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class StatefulSet(Replicated, frozen=True):
    spec: StatefulSetSpec = field(default_factory=StatefulSetSpec)


class DaemonSetSpec(Model, frozen=True):
    template: PodTemplate = field(default_factory=PodTemplate)


class DaemonSet(KubeObject, frozen=True):
    spec: DaemonSetSpec = field(default_factory=DaemonSetSpec)


class JobSpec(Model, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    template: PodTemplate = field(default_factory=PodTemplate)

    @property
    def pods_at_once(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


class Job(KubeObject, frozen=True):
    spec: JobSpec = field(default_factory=JobSpec)


class JobTemplate(Model, frozen=True):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: JobSpec = field(default_factory=JobSpec)


class CronJobSpec(Model, frozen=True):
    job_template: JobTemplate = field(default_factory=JobTemplate)
    suspend: bool = False


class CronJob(KubeObject, frozen=True):
    spec: CronJobSpec = field(default_factory=CronJobSpec)


class ReplicatedJob(Model, frozen=True):
    name: str = ""
    replicas: int = 1
    template: JobTemplate = field(default_factory=JobTemplate)


class JobSetSpec(Model, frozen=True):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    suspend: bool = False


class JobSet(KubeObject, frozen=True):
    spec: JobSetSpec = JobSetSpec()


class DisruptionBudgetSpec(Model, frozen=True):
    selector: LabelSelector | None = None


class DisruptionBudgetStatus(Model, frozen=True):
    disruptions_allowed: int = 0


class PodDisruptionBudget(KubeObject, frozen=True):
    spec: DisruptionBudgetSpec = DisruptionBudgetSpec()
    status: DisruptionBudgetStatus = DisruptionBudgetStatus()
