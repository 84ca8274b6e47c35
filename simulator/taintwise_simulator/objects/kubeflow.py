"""Kubeflow's jobs: the training and MPI operators' kinds, and Trainer's TrainJob with its runtimes."""

from typing import TypeAlias

from msgspec import field

from taintwise_simulator.objects.custom_workloads import Count
from taintwise_simulator.objects.meta import KubeObject, Model, ObjectMeta
from taintwise_simulator.objects.pod import PodSpec, PodTemplate, Resources
from taintwise_simulator.objects.workloads import JobSetSpec, ReplicatedJob


class ReplicaSpec(Model, frozen=True):
    template: PodTemplate
    replicas: Count | None = None


ReplicaSpecs: TypeAlias = dict[str, ReplicaSpec]


class RunPolicy(Model, frozen=True):
    suspend: bool = False


class TrainingJobSpec(Model, frozen=True):
    """Each kind has one of these maps."""

    run_policy: RunPolicy = RunPolicy()
    mpi_replica_specs: ReplicaSpecs = {}
    pytorch_replica_specs: ReplicaSpecs = {}
    tf_replica_specs: ReplicaSpecs = {}
    jax_replica_specs: ReplicaSpecs = {}
    xgb_replica_specs: ReplicaSpecs = {}
    paddle_replica_specs: ReplicaSpecs = {}


class TrainingJob(KubeObject, frozen=True):
    spec: TrainingJobSpec = field(default_factory=TrainingJobSpec)


class MPIJob(TrainingJob, frozen=True):
    pass


class PyTorchJob(TrainingJob, frozen=True):
    pass


class TFJob(TrainingJob, frozen=True):
    pass


class JAXJob(TrainingJob, frozen=True):
    pass


class XGBoostJob(TrainingJob, frozen=True):
    pass


class PaddleJob(TrainingJob, frozen=True):
    pass


class MPIPolicy(Model, frozen=True):
    run_launcher_as_node: bool = False


class MLPolicy(Model, frozen=True):
    num_nodes: Count = 1
    mpi: MPIPolicy | None = None


class JobSetTemplate(Model, frozen=True):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: JobSetSpec = JobSetSpec()


class RuntimeSpec(Model, frozen=True):
    ml_policy: MLPolicy | None = None
    template: JobSetTemplate = field(default_factory=JobSetTemplate)


class Runtime(KubeObject, frozen=True):
    spec: RuntimeSpec = field(default_factory=RuntimeSpec)


class TrainingRuntime(Runtime, frozen=True):
    pass


class ClusterTrainingRuntime(Runtime, frozen=True):
    pass


class RuntimeRef(Model, frozen=True):
    name: str
    kind: str = "ClusterTrainingRuntime"


class Trainer(Model, frozen=True):
    num_nodes: Count | None = None
    resources_per_node: Resources | None = None


class RuntimePatch(Model, frozen=True):
    training_runtime_spec: RuntimeSpec = field(default_factory=RuntimeSpec)


class PodTemplateOverride(PodTemplate, frozen=True):
    target_jobs: tuple[ReplicatedJob, ...] = ()  # only their names


class PodSpecOverride(PodSpec, frozen=True):
    target_jobs: tuple[ReplicatedJob, ...] = ()


class TrainJobSpec(Model, frozen=True):
    runtime_ref: RuntimeRef
    trainer: Trainer = Trainer()
    suspend: bool = False
    # Three forms of one thing, from the newest release to the oldest.
    runtime_patches: tuple[RuntimePatch, ...] = ()
    pod_template_overrides: tuple[PodTemplateOverride, ...] = ()
    pod_spec_overrides: tuple[PodSpecOverride, ...] = ()


class TrainJob(KubeObject, frozen=True, kw_only=True):
    spec: TrainJobSpec
