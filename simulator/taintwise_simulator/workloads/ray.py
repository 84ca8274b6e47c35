"""KubeRay's RayClusters, RayJobs and RayServices."""

from msgspec.structs import replace

from taintwise_simulator.objects.custom_workloads import (
    RayCluster,
    RayClusterSpec,
    RayJob,
    RayService,
    WorkerGroup,
)
from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.pod import Container, PodSpec, PodTemplate, Resources
from taintwise_simulator.objects.quantity import parse_quantity
from taintwise_simulator.workloads.pod_sets import ControllerPodSet, WorkloadError, WorkloadPods

_CLUSTER_LABEL = "ray.io/cluster"
_SUBMISSION_MODES = ("K8sJobMode", "SidecarMode", "HTTPMode", "InteractiveMode")
# What KubeRay requests for the containers that it adds.
_AUTOSCALER = Resources({"cpu": parse_quantity("500m"), "memory": parse_quantity("512Mi")})
_SUBMITTER = Container(
    "ray-job-submitter",
    resources=Resources({"cpu": parse_quantity("500m"), "memory": parse_quantity("200Mi")}),
)


def ray_cluster_pods(cluster: RayCluster) -> WorkloadPods:
    return WorkloadPods(_cluster(cluster.name, cluster.spec), cluster.spec.suspend)


def ray_service_pods(service: RayService) -> WorkloadPods:
    spec, status = service.spec.ray_cluster_config, service.status
    clusters = (status.active_service_status, status.pending_service_status)
    labels = tuple((_CLUSTER_LABEL, each.ray_cluster_name) for each in clusters)
    return WorkloadPods(_cluster(service.name, spec), spec.suspend, pod_labels=labels)


def ray_job_pods(job: RayJob) -> WorkloadPods:
    spec, pod_sets = job.spec, list[ControllerPodSet]()
    if spec.submission_mode not in _SUBMISSION_MODES:
        raise WorkloadError(
            f"its submissionMode is {spec.submission_mode!r}; write {' or '.join(_SUBMISSION_MODES)}"
        )
    if not spec.cluster_selector:  # With one, it runs on a cluster that exists.
        if spec.ray_cluster_spec is None:
            raise WorkloadError("it has neither rayClusterSpec nor clusterSelector; add one")
        sidecars = [_SUBMITTER] if spec.submission_mode == "SidecarMode" else []
        pod_sets += _cluster(job.name, spec.ray_cluster_spec, *sidecars)
    if spec.submission_mode == "K8sJobMode":
        template = spec.submitter_pod_template or PodTemplate(spec=PodSpec(containers=(_SUBMITTER,)))
        pod_sets.append(ControllerPodSet(PodSet("submitter", 1, template), f"{job.name}-submitter"))
    labels = () if spec.cluster_selector else ((_CLUSTER_LABEL, job.status.ray_cluster_name),)
    return WorkloadPods(tuple(pod_sets), spec.suspend, pod_labels=labels)


def _cluster(name: str, spec: RayClusterSpec, *sidecars: Container) -> tuple[ControllerPodSet, ...]:
    def pod_set(group: str, node_type: str, count: int, template: PodTemplate) -> ControllerPodSet:
        labels = {_CLUSTER_LABEL: name, "ray.io/node-type": node_type, "ray.io/group": group}
        own = PodSet("head" if node_type == "head" else group.lower(), count, template)
        return ControllerPodSet(own, f"{name}-{own.name}", labels)

    if spec.enable_in_tree_autoscaling:
        sidecars += (Container("autoscaler", resources=spec.autoscaler_options.resources or _AUTOSCALER),)
    head = spec.head_group_spec.template
    head = replace(head, spec=replace(head.spec, containers=(*head.spec.containers, *sidecars)))
    workers = (pod_set(g.group_name, "worker", _pod_count(g), g.template) for g in spec.worker_group_specs)
    return (pod_set("headgroup", "head", 1, head), *workers)


def _pod_count(group: WorkerGroup) -> int:
    if group.min_replicas > group.max_replicas:
        raise WorkloadError(f"worker group {group.group_name} has minReplicas above maxReplicas; lower it")
    replicas = min(max(group.replicas, group.min_replicas), group.max_replicas)
    return 0 if group.suspend else replicas * group.num_of_hosts
