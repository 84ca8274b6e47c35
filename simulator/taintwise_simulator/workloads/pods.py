"""Pods that do not exist yet, made from pod templates."""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise_simulator.objects.meta import KubeObject, ObjectMeta, OwnerReference
from taintwise_simulator.objects.pod import Container, Pod, PodTemplate, Resources
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.taint import NO_EXECUTE, NO_SCHEDULE, Toleration
from taintwise_simulator.objects.workloads import DaemonSet

# What the DaemonSet controller adds to its pods.
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists", effect=effect)
    for effect, names in (
        (NO_EXECUTE, ("not-ready", "unreachable")),
        (NO_SCHEDULE, ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for name in names
)


def pod_of(template: PodTemplate, owner: KubeObject, name: str) -> Pod:
    """An API server defaults requests to limits in a pod, but not in its template."""
    spec = replace(
        template.spec,
        containers=tuple(map(_requesting_limits, template.spec.containers)),
        init_containers=tuple(map(_requesting_limits, template.spec.init_containers)),
    )
    reference = OwnerReference(type(owner).__name__, owner.name, uid=owner.metadata.uid, controller=True)
    metadata = ObjectMeta(
        name,
        owner.namespace,
        labels=template.metadata.labels,
        annotations=template.metadata.annotations,
        owner_references=(reference,),
    )
    return Pod(metadata, spec)


def renamed(pod: Pod, name: str) -> Pod:
    return replace(pod, metadata=replace(pod.metadata, name=name))


def daemon_pods(snapshot: Snapshot) -> Iterator[Pod]:
    """One for each DaemonSet, with its name."""
    for _, daemon_set in sorted(snapshot.of(DaemonSet).items()):
        if not daemon_set.metadata.deletion_timestamp:
            pod = pod_of(daemon_set.spec.template, daemon_set, daemon_set.name)
            yield replace(
                pod, spec=replace(pod.spec, tolerations=(*pod.spec.tolerations, *_DAEMON_TOLERATIONS))
            )


def _requesting_limits(container: Container) -> Container:
    requests, limits = container.resources.requests, container.resources.limits
    return replace(container, resources=Resources({**limits, **requests}, limits)) if limits else container
