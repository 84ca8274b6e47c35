"""Workloads that have no `uid` have not been applied yet, and stand for their pods."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects import workloads
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import KubeObject, object_key
from taintwise_simulator.objects.pod import Pod, PodTemplate
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.storage import EphemeralSource, Volume
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.workloads.pods import daemon_pods, pod_of, renamed

_MOST_PODS = 150_000  # that Kubernetes supports in one cluster
_REPLICATED = (
    workloads.Deployment,
    workloads.ReplicaSet,
    workloads.ReplicationController,
    workloads.StatefulSet,
)
_OWNERS = {model.__name__: model for model in (*_REPLICATED, workloads.Job, workloads.JobSet)}


class _Batch(NamedTuple):
    prefix: str
    template: PodTemplate
    size: int


def unapplied_pods(snapshot: Snapshot) -> Iterator[tuple[Pod, Reason | None]]:
    """Each with the reason, if any, why it will not be created yet. Raises FieldError for absurd numbers."""
    owners = [
        owner
        for model in _OWNERS.values()
        for _, owner in sorted(snapshot.of(model).items())
        if not owner.metadata.uid and _top_owner(owner, snapshot) is owner
    ]
    if not owners:
        return
    _check_total(owners)
    taken = set(snapshot.of(Pod))
    existing = Counter(
        id(_top_owner(pod, snapshot)) for pod in snapshot.of(Pod).values() if not pod.is_finished
    )
    for owner in owners:
        reason = because(Code.SUSPENDED, subject=_describe(owner)) if _is_suspended(owner) else None
        for batch in _batches(owner):
            present = min(existing[id(owner)], batch.size)
            existing[id(owner)] -= present
            model = pod_of(batch.template, owner, batch.prefix)
            for name in islice(_free_names(owner.namespace, batch.prefix, taken), batch.size - present):
                yield renamed(model, name), reason


def place_unapplied_daemons(simulation: Simulation) -> None:
    """Gives each node the pods of DaemonSets that are not applied yet, unless it shows one already."""
    snapshot = simulation.cluster.snapshot
    for daemon in daemon_pods(snapshot):
        if not daemon.metadata.owner_references[0].uid:
            for node in simulation.node_names():
                if not any(_has_same_controller(pod, daemon) for pod in simulation.pods_on(node)):
                    simulation.place(renamed(daemon, f"{daemon.name}-{node}"), node)


def _has_same_controller(pod: Pod, daemon: Pod) -> bool:
    owner = pod.metadata.controller
    return owner is not None and (owner.kind, owner.name, pod.namespace) == (
        "DaemonSet",
        daemon.name,
        daemon.namespace,
    )


def _top_owner(obj: KubeObject, snapshot: Snapshot) -> KubeObject:
    """Two steps reach from a pod to its Deployment or JobSet, and cannot loop."""
    for _ in range(2):
        reference = obj.metadata.controller
        if reference and reference.kind in _OWNERS:
            obj = snapshot.of(_OWNERS[reference.kind]).get(object_key(obj.namespace, reference.name), obj)
    return obj


def _batches(owner: KubeObject) -> Iterator[_Batch]:
    if isinstance(owner, workloads.StatefulSet):
        yield _Batch(owner.name, _with_own_volumes(owner.spec), max(owner.spec.replicas, 0))
    elif isinstance(owner, workloads.Replicated):
        yield _Batch(owner.name, owner.spec.template, max(owner.spec.replicas, 0))
    elif isinstance(owner, workloads.Job):
        labels = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), owner.name)
        yield _Batch(owner.name, _labelled(owner.spec.template, labels), max(owner.spec.pods_at_once, 0))
    elif isinstance(owner, workloads.JobSet):
        for job in owner.spec.replicated_jobs:
            labels = {
                "jobset.sigs.k8s.io/jobset-name": owner.name,
                "jobset.sigs.k8s.io/replicatedjob-name": job.name,
            }
            spec = job.template.spec
            size = max(job.replicas, 0) * max(spec.pods_at_once, 0)
            yield _Batch(f"{owner.name}-{job.name}", _labelled(spec.template, labels), size)


def _with_own_volumes(spec: workloads.StatefulSetSpec) -> PodTemplate:
    """Like an ephemeral volume, each is a claim that is made for the pod and is not bound yet."""
    own = (Volume(claim.name, ephemeral=EphemeralSource()) for claim in spec.volume_claim_templates)
    return replace(
        spec.template, spec=replace(spec.template.spec, volumes=(*spec.template.spec.volumes, *own))
    )


def _labelled(template: PodTemplate, labels: dict[str, str]) -> PodTemplate:
    return replace(template, metadata=replace(template.metadata, labels=labels | template.metadata.labels))


def _is_suspended(owner: KubeObject) -> bool:
    return isinstance(owner, workloads.Job | workloads.JobSet) and owner.spec.suspend


def _free_names(namespace: str, prefix: str, taken: set[str]) -> Iterator[str]:
    for name in (f"{prefix}-{index}" for index in count()):
        if (key := object_key(namespace, name)) not in taken:
            taken.add(key)
            yield name


def _check_total(owners: list[KubeObject]) -> None:
    pods = 0
    for owner in owners:
        pods += (own := sum(batch.size for batch in _batches(owner)))
        if pods > _MOST_PODS:
            problem = f"a plan takes at most {_MOST_PODS} pods that are not applied yet; ask about fewer"
            raise FieldError(f"the number of pods of {_describe(owner)}", own, problem)


def _describe(owner: KubeObject) -> str:
    return f"{type(owner).__name__} {owner.key}"
