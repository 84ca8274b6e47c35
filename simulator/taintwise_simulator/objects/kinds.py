"""Every kind that the engine reads, and where the API serves it."""

from dataclasses import dataclass

from taintwise_simulator.objects import (
    claims,
    custom_workloads,
    gangs,
    kubeflow,
    kueue,
    node,
    pod,
    rules,
    slices,
    storage,
    workloads,
)
from taintwise_simulator.objects.meta import KubeObject


@dataclass(frozen=True)
class Kind:
    model: type[KubeObject]
    group: str
    versions: tuple[str, ...]  # the preferred one first
    plural: str
    namespaced: bool
    short_names: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.model.__name__

    def api_version(self, version: str | None = None) -> str:
        version = version or self.versions[0]
        return f"{self.group}/{version}" if self.group else version


_V1 = ("v1",)
_DRA = "resource.k8s.io"
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1", "v1alpha3")
_KUEUE = "kueue.x-k8s.io"
_KUEUE_VERSIONS = ("v1beta2", "v1beta1")
_RAY, _RAY_VERSIONS = "ray.io", ("v1", "v1alpha1")
_KUBEFLOW, _TRAINER = "kubeflow.org", "trainer.kubeflow.org"
_ALPHA = ("v1alpha1",)

# Those that are watched.
KINDS = (
    Kind(node.Node, "", _V1, "nodes", False),
    Kind(pod.Pod, "", _V1, "pods", True),
    Kind(pod.Namespace, "", _V1, "namespaces", False),
    Kind(pod.PriorityClass, "scheduling.k8s.io", _V1, "priorityclasses", False),
    Kind(storage.PersistentVolume, "", _V1, "persistentvolumes", False),
    Kind(storage.PersistentVolumeClaim, "", _V1, "persistentvolumeclaims", True),
    Kind(storage.StorageClass, "storage.k8s.io", _V1, "storageclasses", False),
    Kind(storage.CSIStorageCapacity, "storage.k8s.io", _V1, "csistoragecapacities", True),
    Kind(storage.VolumeAttachment, "storage.k8s.io", _V1, "volumeattachments", False),
    Kind(storage.CSIDriver, "storage.k8s.io", _V1, "csidrivers", False),
    Kind(storage.CSINode, "storage.k8s.io", _V1, "csinodes", False),
    Kind(slices.ResourceSlice, _DRA, _DRA_VERSIONS, "resourceslices", False),
    Kind(claims.ResourceClaim, _DRA, _DRA_VERSIONS, "resourceclaims", True),
    Kind(claims.ResourceClaimTemplate, _DRA, _DRA_VERSIONS, "resourceclaimtemplates", True),
    Kind(claims.DeviceClass, _DRA, _DRA_VERSIONS, "deviceclasses", False),
    Kind(rules.DeviceTaintRule, _DRA, ("v1", "v1beta2", "v1alpha3"), "devicetaintrules", False),
    Kind(rules.NodeReadinessRule, "readiness.node.x-k8s.io", ("v1alpha1",), "nodereadinessrules", False),
    Kind(workloads.DaemonSet, "apps", _V1, "daemonsets", True),
    Kind(workloads.Deployment, "apps", _V1, "deployments", True, ("deploy",)),
    Kind(workloads.ReplicaSet, "apps", _V1, "replicasets", True, ("rs",)),
    Kind(workloads.StatefulSet, "apps", _V1, "statefulsets", True, ("sts",)),
    Kind(workloads.ReplicationController, "", _V1, "replicationcontrollers", True),
    Kind(workloads.Job, "batch", _V1, "jobs", True),
    Kind(workloads.JobSet, "jobset.x-k8s.io", ("v1alpha2",), "jobsets", True),
    Kind(workloads.PodDisruptionBudget, "policy", _V1, "poddisruptionbudgets", True),
    Kind(gangs.PodGroup, "scheduling.k8s.io", ("v1alpha2",), "podgroups", True),
    Kind(kueue.Topology, _KUEUE, (*_KUEUE_VERSIONS, "v1alpha1"), "topologies", False),
    Kind(kueue.ResourceFlavor, _KUEUE, _KUEUE_VERSIONS, "resourceflavors", False),
    Kind(kueue.Workload, _KUEUE, _KUEUE_VERSIONS, "workloads", True),
)
# The autoscaler's calls need none of these, so a live cluster's are listed only for a question that does.
UNWATCHED_KINDS = (
    Kind(workloads.CronJob, "batch", ("v1", "v1beta1"), "cronjobs", True, ("cj",)),
    Kind(
        custom_workloads.LeaderWorkerSet, "leaderworkerset.x-k8s.io", _V1, "leaderworkersets", True, ("lws",)
    ),
    Kind(custom_workloads.AppWrapper, "workload.codeflare.dev", ("v1beta2",), "appwrappers", True, ("aw",)),
    Kind(custom_workloads.RayCluster, _RAY, _RAY_VERSIONS, "rayclusters", True),
    Kind(custom_workloads.RayJob, _RAY, _RAY_VERSIONS, "rayjobs", True),
    Kind(custom_workloads.RayService, _RAY, _RAY_VERSIONS, "rayservices", True),
    Kind(kubeflow.MPIJob, _KUBEFLOW, ("v2beta1", "v1"), "mpijobs", True),
    Kind(kubeflow.PyTorchJob, _KUBEFLOW, _V1, "pytorchjobs", True),
    Kind(kubeflow.TFJob, _KUBEFLOW, _V1, "tfjobs", True),
    Kind(kubeflow.JAXJob, _KUBEFLOW, _V1, "jaxjobs", True),
    Kind(kubeflow.XGBoostJob, _KUBEFLOW, _V1, "xgboostjobs", True),
    Kind(kubeflow.PaddleJob, _KUBEFLOW, _V1, "paddlejobs", True),
    Kind(kubeflow.TrainJob, _TRAINER, _ALPHA, "trainjobs", True),
    Kind(kubeflow.TrainingRuntime, _TRAINER, _ALPHA, "trainingruntimes", True),
    Kind(kubeflow.ClusterTrainingRuntime, _TRAINER, _ALPHA, "clustertrainingruntimes", False),
    Kind(
        gangs.ProvisioningRequest,
        "autoscaling.x-k8s.io",
        ("v1", "v1beta1"),
        "provisioningrequests",
        True,
        ("provreq", "provreqs"),
    ),
    Kind(gangs.PodTemplate, "", _V1, "podtemplates", True),
    # Never listed: on a live cluster its claim template exists.
    Kind(gangs.ComputeDomain, "resource.nvidia.com", ("v1beta1",), "computedomains", True),
)
ALL_KINDS = (*KINDS, *UNWATCHED_KINDS)
KIND_OF = {kind.model: kind for kind in ALL_KINDS}
KIND_NAMED = {kind.name: kind for kind in ALL_KINDS}


def find_kind(api_version: str, name: str) -> Kind | None:
    """Another API group's kind of the same name, such as Volcano's Job, is not ours."""
    kind = KIND_NAMED.get(name)
    return kind if kind and kind.group == api_version.rpartition("/")[0] else None
