"""LeaderWorkerSets, AppWrappers and KubeRay's kinds, as far as they decide which pods are made."""

from typing import Annotated, TypeAlias

from msgspec import Meta, field

from taintwise_simulator.objects.meta import KubeObject, Manifest, Model
from taintwise_simulator.objects.pod import PodTemplate, Resources
from taintwise_simulator.objects.storage import ClaimTemplate

Count: TypeAlias = Annotated[int, Meta(ge=0)]
PositiveCount: TypeAlias = Annotated[int, Meta(ge=1)]


class LeaderWorkerTemplate(Model, frozen=True):
    worker_template: PodTemplate
    leader_template: PodTemplate | None = None
    size: PositiveCount = 1  # with the leader
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class LeaderWorkerSetSpec(Model, frozen=True):
    leader_worker_template: LeaderWorkerTemplate
    replicas: Count = 1


class LeaderWorkerSet(KubeObject, frozen=True, kw_only=True):
    spec: LeaderWorkerSetSpec


class DeclaredPodSet(Model, frozen=True):
    path: str
    replicas: Count = 1


class Component(Model, frozen=True):
    template: Manifest
    pod_sets: tuple[DeclaredPodSet, ...] = ()


class AppWrapperSpec(Model, frozen=True):
    components: tuple[Component, ...]
    suspend: bool = False


class AppWrapper(KubeObject, frozen=True, kw_only=True):
    spec: AppWrapperSpec


class HeadGroup(Model, frozen=True):
    template: PodTemplate


class WorkerGroup(Model, frozen=True):
    group_name: str
    template: PodTemplate
    replicas: Count = 0
    min_replicas: Count = 0
    max_replicas: Count = 2**31 - 1
    num_of_hosts: Count = 1
    suspend: bool = False


class AutoscalerOptions(Model, frozen=True):
    resources: Resources | None = None


class RayClusterSpec(Model, frozen=True):
    head_group_spec: HeadGroup
    worker_group_specs: tuple[WorkerGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: AutoscalerOptions = AutoscalerOptions()
    suspend: bool = False


class RayCluster(KubeObject, frozen=True, kw_only=True):
    spec: RayClusterSpec


class RayJobSpec(Model, frozen=True):
    ray_cluster_spec: RayClusterSpec | None = None
    cluster_selector: dict[str, str] = {}
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: PodTemplate | None = None
    suspend: bool = False


class RayClusterName(Model, frozen=True):
    ray_cluster_name: str = ""


class RayJob(KubeObject, frozen=True):
    spec: RayJobSpec = field(default_factory=RayJobSpec)
    status: RayClusterName = RayClusterName()


class RayServiceSpec(Model, frozen=True):
    ray_cluster_config: RayClusterSpec


class RayServiceStatus(Model, frozen=True):
    active_service_status: RayClusterName = RayClusterName()
    pending_service_status: RayClusterName = RayClusterName()


class RayService(KubeObject, frozen=True, kw_only=True):
    spec: RayServiceSpec
    status: RayServiceStatus = RayServiceStatus()
