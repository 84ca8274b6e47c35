"""Workloads that have no `uid` have not been applied yet, and stand for their pods."""

from collections import Counter
from collections.abc import Iterator
from itertools import count as numbers
from itertools import islice

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import KubeObject, object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.workloads.adapters import CONTROLLERS, pods_of
from taintwise_simulator.workloads.pod_sets import MOST_PODS, describe
from taintwise_simulator.workloads.pods import daemon_pods, pod_of, renamed


def unapplied_pods(snapshot: Snapshot) -> Iterator[tuple[Pod, Reason | None]]:
    """Each with the reason, if any, why it will not be created yet. Raises FieldError for absurd numbers."""
    owners = [
        owner
        for model in CONTROLLERS.values()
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
        pods = pods_of(owner)
        reason = because(Code.SUSPENDED, subject=describe(owner)) if pods.suspended else None
        for each in pods.pod_sets:
            count = max(each.pod_set.count, 0)
            present = min(existing[id(owner)], count)
            existing[id(owner)] -= present
            model = pod_of(each.template, owner, each.prefix)
            for name in islice(_free_names(owner.namespace, each.prefix, taken), count - present):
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
        if reference and reference.kind in CONTROLLERS:
            obj = snapshot.of(CONTROLLERS[reference.kind]).get(object_key(obj.namespace, reference.name), obj)
    return obj


def _free_names(namespace: str, prefix: str, taken: set[str]) -> Iterator[str]:
    for name in (f"{prefix}-{index}" for index in numbers()):
        if (key := object_key(namespace, name)) not in taken:
            taken.add(key)
            yield name


def _check_total(owners: list[KubeObject]) -> None:
    pods = 0
    for owner in owners:
        pods += (own := sum(max(each.pod_set.count, 0) for each in pods_of(owner).pod_sets))
        if pods > MOST_PODS:
            problem = f"a plan takes at most {MOST_PODS} pods that are not applied yet; ask about fewer"
            raise FieldError(f"the number of pods of {describe(owner)}", own, problem)
