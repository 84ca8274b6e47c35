"""Builders for the workloads that other projects define."""

from taintwise_server.manifests.objects import load_objects
from taintwise_simulator.objects.snapshot import Snapshot
from tests.support.manifests import pod_spec

VERSIONS = {
    "Job": "batch/v1",
    "StatefulSet": "apps/v1",
    "CronJob": "batch/v1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "AppWrapper": "workload.codeflare.dev/v1beta2",
    "ProvisioningRequest": "autoscaling.x-k8s.io/v1",
    "PodGroup": "scheduling.k8s.io/v1alpha2",
    "ComputeDomain": "resource.nvidia.com/v1beta1",
    "MPIJob": "kubeflow.org/v2beta1",
    **dict.fromkeys(["PyTorchJob", "TFJob", "JAXJob"], "kubeflow.org/v1"),
    **dict.fromkeys(["RayCluster", "RayJob", "RayService"], "ray.io/v1"),
    **dict.fromkeys(
        ["TrainJob", "TrainingRuntime", "ClusterTrainingRuntime"], "trainer.kubeflow.org/v1alpha1"
    ),
}
QUEUED = {"labels": {"kueue.x-k8s.io/queue-name": "research"}}
ATOMIC = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"


def custom(kind, name="w", metadata=None, **spec):
    metadata = {"name": name, "namespace": "default", **(metadata or {})}
    return {"apiVersion": VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec}


def template(metadata=None, **spec):
    return {"metadata": metadata or {}, "spec": pod_spec(**spec)}


def lws(size, replicas=1, leader=None, worker=None, metadata=None, name="w"):
    group = {"size": size, "workerTemplate": worker or template(), "leaderTemplate": leader}
    return custom("LeaderWorkerSet", name, metadata, replicas=replicas, leaderWorkerTemplate=group)


def pod_group(name="ranks", min_count=None, **spec):
    policy = {"gang": {"minCount": min_count}} if min_count else {"basic": {}}
    return custom("PodGroup", name, schedulingPolicy=policy, **spec)


def provisioning_request(count, class_name=ATOMIC, metadata=None, **spec):
    """With its PodTemplate."""
    pod_sets = [{"count": count, "podTemplateRef": {"name": "shape"}}]
    stored = {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"name": "shape", "namespace": "default"},
    }
    return [
        custom("ProvisioningRequest", "w", metadata, provisioningClassName=class_name, podSets=pod_sets),
        stored | {"template": template(**spec)},
    ]


def as_saved(*manifests):
    """With the defaults and checks that files get."""
    return Snapshot().with_objects(each.obj for each in load_objects(manifests, "the test"))
