"""The adapter of each kind of workload, and the objects that belong to one."""

from collections.abc import Callable, Iterator
from typing import Any

from taintwise_simulator.objects import custom_workloads, workloads
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.gangs import PodTemplate, ProvisioningRequest
from taintwise_simulator.objects.kinds import KIND_NAMED, KIND_OF, find_kind
from taintwise_simulator.objects.kubeflow import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from taintwise_simulator.objects.kueue import Workload
from taintwise_simulator.objects.meta import KubeObject, object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.workloads import apps, jobs, kubeflow, kueue, ray
from taintwise_simulator.workloads.app_wrapper import app_wrapper_pods
from taintwise_simulator.workloads.leader_worker_set import leader_worker_set_pods
from taintwise_simulator.workloads.pod_sets import QUEUE_LABEL, WorkloadPods, describe
from taintwise_simulator.workloads.provisioning_request import consumed_request, provisioning_request_pods
from taintwise_simulator.workloads.train_job import train_job_pods

_LONGEST_CHAIN = 6  # of controllers above a pod; it also ends a loop


class NoSuchWorkloadError(LookupError):
    pass


class AmbiguousNameError(LookupError):
    pass


def _alone(adapter: Callable[[Any], WorkloadPods]) -> Callable[[Any, Snapshot], WorkloadPods]:
    return lambda workload, _: adapter(workload)


def _wrapped_pods(wrapper: custom_workloads.AppWrapper, snapshot: Snapshot) -> WorkloadPods:
    return app_wrapper_pods(wrapper, lambda obj: pods_of(obj, snapshot) if type(obj) in ADAPTERS else None)


ADAPTERS: dict[type[KubeObject], Callable[[Any, Snapshot], WorkloadPods]] = {
    workloads.Deployment: _alone(apps.replicated_pods),
    workloads.ReplicaSet: _alone(apps.replicated_pods),
    workloads.ReplicationController: _alone(apps.replicated_pods),
    workloads.StatefulSet: _alone(apps.stateful_set_pods),
    workloads.Job: _alone(jobs.job_pods),
    workloads.JobSet: _alone(jobs.job_set_pods),
    workloads.CronJob: _alone(jobs.cron_job_pods),
    custom_workloads.LeaderWorkerSet: _alone(leader_worker_set_pods),
    custom_workloads.RayCluster: _alone(ray.ray_cluster_pods),
    custom_workloads.RayJob: _alone(ray.ray_job_pods),
    custom_workloads.RayService: _alone(ray.ray_service_pods),
    **dict.fromkeys(kubeflow.FRAMEWORKS, _alone(kubeflow.training_job_pods)),
    TrainJob: train_job_pods,
    custom_workloads.AppWrapper: _wrapped_pods,
    ProvisioningRequest: provisioning_request_pods,
    Workload: _alone(kueue.workload_pods),
}


def pods_of(workload: KubeObject, snapshot: Snapshot) -> WorkloadPods:
    """Raises WorkloadError."""
    return ADAPTERS[type(workload)](workload, snapshot)


def referred_kinds(obj: KubeObject) -> tuple[type[KubeObject], ...]:
    """Those that hold its pod templates."""
    if isinstance(obj, ProvisioningRequest):
        return (PodTemplate,)
    wrapped = obj.spec.components if isinstance(obj, custom_workloads.AppWrapper) else ()
    trains = isinstance(obj, TrainJob) or any(each.template.get("kind") == "TrainJob" for each in wrapped)
    return (ClusterTrainingRuntime, TrainingRuntime) if trains else ()


def why_suspended(workload: KubeObject) -> Reason:
    """Kueue holds a workload in its queue by suspending it."""
    subject = describe(workload)
    if queue := workload.metadata.labels.get(QUEUE_LABEL):
        message = f"{subject} is suspended: it waits for Kueue to admit it from queue {queue}"
        return Reason(Code.SUSPENDED, message, subject=subject, detail=queue)
    return because(Code.SUSPENDED, subject=subject)


def model_named(spelling: str) -> type[KubeObject] | None:
    """Takes kubectl's spellings: Job, job, jobs, job.batch, jobs.v1.batch."""
    word, _, rest = spelling.lower().partition(".")
    for kind in map(KIND_OF.__getitem__, ADAPTERS):
        groups = ("", kind.group, *(f"{version}.{kind.group}" for version in kind.versions))
        if word in (kind.name.lower(), kind.plural, *kind.short_names) and rest in groups:
            return kind.model
    return None


def find_workload(
    snapshot: Snapshot, model: type[KubeObject], name: str, namespace: str | None
) -> KubeObject:
    """Without a namespace: the one in `default`, or else the only one of that name."""
    named = {each.namespace: each for each in snapshot.of(model).values() if each.name == name}
    if workload := named.get(namespace or "default"):
        return workload
    if namespace or not named:
        where = f" in namespace {namespace}" if namespace else ""
        raise NoSuchWorkloadError(f"there is no {model.__name__} named {name}{where}")
    if len(named) > 1:
        places = ", ".join(sorted(named))
        raise AmbiguousNameError(
            f"there is a {model.__name__} {name} in each of {places}; name the namespace"
        )
    return named.popitem()[1]


def controllers_of(obj: KubeObject, snapshot: Snapshot) -> Iterator[KubeObject]:
    """From the nearest up, as far as the snapshot has them. A LeaderWorkerSet's chain holds a Pod."""
    for _ in range(_LONGEST_CHAIN):
        reference = obj.metadata.controller
        kind = reference and (
            find_kind(reference.api_version, reference.kind)
            if reference.api_version
            else KIND_NAMED.get(reference.kind)
        )
        owner = kind and reference and snapshot.of(kind.model).get(object_key(obj.namespace, reference.name))
        if not owner:
            return
        yield (obj := owner)


def own_pods(workload: KubeObject, pods: WorkloadPods, snapshot: Snapshot) -> list[Pod]:
    """Those that exist, finished ones too."""

    def is_own(pod: Pod) -> bool:
        if isinstance(workload, Workload):
            return kueue.is_pod_of(pod, workload)
        if isinstance(workload, ProvisioningRequest):
            return consumed_request(pod) == workload.key
        has_label = any(pod.metadata.labels.get(key) == value for key, value in pods.pod_labels if value)
        return has_label or any(owner is workload for owner in controllers_of(pod, snapshot))

    prefix = f"{workload.namespace}/"
    return [pod for key, pod in snapshot.of(Pod).items() if key.startswith(prefix) and is_own(pod)]
