"""MPIJobs and the training operator's jobs: a number of pods of each replica type."""

from typing import NamedTuple

from taintwise_simulator.objects import kubeflow
from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.workloads.pod_sets import ControllerPodSet, WorkloadError, WorkloadPods

_JOB_LABEL = "training.kubeflow.org/job-name"


class Framework(NamedTuple):
    name: str  # as in `pytorchReplicaSpecs`
    replica_types: tuple[str, ...]  # in Kueue's order
    default_workers: int = 1


FRAMEWORKS: dict[type[kubeflow.TrainingJob], Framework] = {
    kubeflow.MPIJob: Framework("mpi", ("Launcher", "Worker"), default_workers=0),
    kubeflow.PyTorchJob: Framework("pytorch", ("Master", "Worker")),
    kubeflow.TFJob: Framework("tf", ("Chief", "Master", "PS", "Worker", "Evaluator")),
    kubeflow.JAXJob: Framework("jax", ("Worker",)),
    kubeflow.XGBoostJob: Framework("xgb", ("Master", "Worker")),
    kubeflow.PaddleJob: Framework("paddle", ("Master", "Worker")),
}


def training_job_pods(job: kubeflow.TrainingJob) -> WorkloadPods:
    framework = FRAMEWORKS[type(job)]
    specs, pod_sets = _replica_specs(job, framework), []
    for name in map(str.lower, framework.replica_types):
        if spec := specs.get(name):
            default = framework.default_workers if name == "worker" else 1
            pod_set = PodSet(name, default if spec.replicas is None else spec.replicas, spec.template)
            labels = {_JOB_LABEL: job.name, "training.kubeflow.org/replica-type": name}
            pod_sets.append(ControllerPodSet(pod_set, f"{job.name}-{name}", labels))
    return WorkloadPods(tuple(pod_sets), job.spec.run_policy.suspend)


def _replica_specs(job: kubeflow.TrainingJob, framework: Framework) -> kubeflow.ReplicaSpecs:
    """By the type in lower case, since the operator takes any."""
    written: kubeflow.ReplicaSpecs = getattr(job.spec, f"{framework.name}_replica_specs")
    field, types = f"spec.{framework.name}ReplicaSpecs", " or ".join(framework.replica_types)
    if not written:
        raise WorkloadError(f"it has no {field}; add {types} there")
    for name in written:
        if name.lower() not in map(str.lower, framework.replica_types):
            raise WorkloadError(f"{field} has the replica type {name!r}; write {types}")
    return {name.lower(): spec for name, spec in written.items()}
