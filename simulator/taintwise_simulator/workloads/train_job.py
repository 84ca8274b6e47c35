"""Kubeflow Trainer's TrainJobs: the JobSet of a runtime, with the job's own settings laid over it."""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise_simulator.objects.kubeflow import (
    ClusterTrainingRuntime,
    MLPolicy,
    Runtime,
    TrainingRuntime,
    TrainJob,
)
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Affinity, Container, PodTemplate, Resources
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.workloads import JobSet, JobSetSpec, ReplicatedJob
from taintwise_simulator.workloads.jobs import job_set_pods
from taintwise_simulator.workloads.pod_sets import UnknownPodsError, WorkloadError, WorkloadPods

_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"  # the name of the training container, and of an MPI runtime's workers


def train_job_pods(job: TrainJob, snapshot: Snapshot) -> WorkloadPods:
    runtime = _runtime_of(job, snapshot).spec
    annotations = dict(runtime.template.metadata.annotations)
    for patch in job.spec.runtime_patches:
        annotations |= patch.training_runtime_spec.template.metadata.annotations
    jobs = tuple(_rendered(each, job, runtime.ml_policy) for each in runtime.template.spec.replicated_jobs)
    return job_set_pods(
        JobSet(replace(job.metadata, annotations=annotations), JobSetSpec(jobs, job.spec.suspend))
    )


def _runtime_of(job: TrainJob, snapshot: Snapshot) -> Runtime:
    reference = job.spec.runtime_ref
    runtime: Runtime | None
    if reference.kind == "ClusterTrainingRuntime":
        runtime = snapshot.of(ClusterTrainingRuntime).get(key := reference.name)
    elif reference.kind == "TrainingRuntime":
        runtime = snapshot.of(TrainingRuntime).get(key := object_key(job.namespace, reference.name))
    else:
        raise WorkloadError(
            f"its runtimeRef.kind is {reference.kind!r}; write ClusterTrainingRuntime or TrainingRuntime"
        )
    if runtime is None:
        raise UnknownPodsError(f"its {reference.kind} {key} is missing; add it")
    return runtime


def _rendered(replicated: ReplicatedJob, job: TrainJob, policy: MLPolicy | None) -> ReplicatedJob:
    step, spec = replicated.template.metadata.labels.get(_STEP_LABEL), replicated.template.spec
    template = spec.template
    for patch in _patches(job, replicated.name):
        template = _patched(template, patch)
    count = spec.parallelism
    if policy:
        is_trainer, mpi, nodes = step == "trainer", policy.mpi, job.spec.trainer.num_nodes
        count = policy.num_nodes if is_trainer else count
        is_mpi_worker = mpi is not None and replicated.name == _NODE
        launcher_works = mpi is not None and mpi.run_launcher_as_node
        if nodes is not None and (is_mpi_worker if mpi else is_trainer):
            count = max(nodes - 1, 1) if launcher_works else nodes
        if (resources := job.spec.trainer.resources_per_node) and (
            is_trainer or (is_mpi_worker and launcher_works)
        ):
            containers = tuple(_with_resources(each, resources) for each in template.spec.containers)
            template = replace(template, spec=replace(template.spec, containers=containers))
    spec = replace(spec, parallelism=count, completions=count, template=template)
    return ReplicatedJob(
        replicated.name, 1 if step else replicated.replicas, replace(replicated.template, spec=spec)
    )


def _with_resources(container: Container, given: Resources) -> Container:
    own = container.resources
    merged = Resources(own.requests | given.requests, own.limits | given.limits)
    return replace(container, resources=merged) if container.name == _NODE else container


def _patches(job: TrainJob, target: str) -> Iterator[PodTemplate]:
    for old in job.spec.pod_spec_overrides:
        if any(each.name == target for each in old.target_jobs):
            yield PodTemplate(spec=old)
    for override in job.spec.pod_template_overrides:
        if any(each.name == target for each in override.target_jobs):
            yield override
    for patch in job.spec.runtime_patches:
        jobs = patch.training_runtime_spec.template.spec.replicated_jobs
        yield from (each.template.spec.template for each in jobs if each.name == target)


def _patched(template: PodTemplate, patch: PodTemplate) -> PodTemplate:
    """A strategic merge of the fields that a patch may hold: tolerations are replaced, the rest merged."""
    own, new = template.spec, patch.spec
    spec = replace(
        own,
        node_selector=own.node_selector | new.node_selector,
        affinity=_merged(own.affinity, new.affinity),
        tolerations=new.tolerations or own.tolerations,
        volumes=tuple({volume.name: volume for volume in (*own.volumes, *new.volumes)}.values()),
        scheduling_gates=tuple(dict.fromkeys((*own.scheduling_gates, *new.scheduling_gates))),
    )
    metadata = replace(
        template.metadata,
        labels=template.metadata.labels | patch.metadata.labels,
        annotations=template.metadata.annotations | patch.metadata.annotations,
    )
    return PodTemplate(metadata, spec)


def _merged(own: Affinity | None, new: Affinity | None) -> Affinity | None:
    if own is None or new is None:
        return own or new
    parts = {name: getattr(new, name) for name in new.__struct_fields__}
    return replace(own, **{name: part for name, part in parts.items() if part and part.required})
