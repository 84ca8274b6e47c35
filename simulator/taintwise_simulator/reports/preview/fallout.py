"""What follows from the rules beyond the evictions: budgets overdrawn, gangs broken, and nodes removed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.dra.pending_claims import claims_of, extended_claim_key
from taintwise_simulator.objects.meta import find_condition, object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.workloads import Job, PodDisruptionBudget
from taintwise_simulator.reports.devices import map_devices
from taintwise_simulator.reports.groups import group_by_node
from taintwise_simulator.reports.wording import some
from taintwise_simulator.scale_down.holds import SCALE_DOWN_DISABLED
from taintwise_simulator.scale_down.removal import annotation_reasons, drain
from taintwise_simulator.scale_down.status import Budgets
from taintwise_simulator.workloads.pod_groups import find_gangs

# The autoscaler's default for --scale-down-utilization-threshold and its GPU counterpart.
_UTILIZATION_THRESHOLD = 0.5
# The labels or annotations whose values, together, name the gang of a running pod. The first counts.
_GANG_MARKS = {
    "LeaderWorkerSet group": ("leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"),
    "JobSet": ("jobset.sigs.k8s.io/jobset-name",),
    "Kubeflow job": ("training.kubeflow.org/job-name",),
    "coscheduling PodGroup": ("scheduling.x-k8s.io/pod-group",),
    "Volcano PodGroup": ("scheduling.k8s.io/group-name",),
    "Kueue Workload": ("kueue.x-k8s.io/workload",),
}
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def overdrawn_budgets(cluster: Cluster, evicted: Sequence[Pod]) -> dict[str, str]:
    """By budget, the warning. A pod that is not ready is missing from its budget already."""
    budgets = Budgets(cluster.snapshot.of(PodDisruptionBudget).values())
    taken = Counter(key for pod in evicted if not _is_unready(pod) for key in budgets.matching(pod))
    return {
        key: f"the evictions ignore PodDisruptionBudget {key}: they take {count} of its pods, "
        f"and it allows {budgets.left[key]}"
        for key, count in sorted(taken.items())
        if count > budgets.left[key]
    }


def _is_unready(pod: Pod) -> bool:
    ready = find_condition(pod.status.conditions, "Ready")
    return ready is not None and ready.status != "True"


def broken_gangs(cluster: Cluster, evicted: Sequence[Pod]) -> dict[str, str]:
    """By gang, the warning. One that keeps its minimum of pods is not broken."""
    keys, sizes, judged = {pod.key for pod in evicted}, {}, set()
    for gang in find_gangs(evicted, cluster.snapshot):
        lost = keys.intersection(pod.key for pod in gang.pods)
        judged |= lost
        if gang.min_count:
            sizes[gang.name] = len(lost), len(lost) + len(gang.running_on)
    if hit := Counter(name for pod in evicted if pod.key not in judged and (name := _gang_of(pod, cluster))):
        running = (pod for pods in cluster.snapshot.pods_by_node.values() for pod in pods)
        members = Counter(_gang_of(pod, cluster) for pod in running)
        sizes |= {name: (count, members[name]) for name, count in hit.items() if members[name] > 1}
    return {
        name: f"the evictions break the gang {name}: they take {count} of its {size} running pods"
        + (", and the rest hold their devices but may not work alone" if count < size else "")
        for name, (count, size) in sorted(sizes.items())
    }


def _gang_of(pod: Pod, cluster: Cluster) -> str:
    marks = pod.metadata.labels | pod.metadata.annotations
    for kind, keys in _GANG_MARKS.items():
        if all(key in marks for key in keys):
            return f"{kind} {object_key(pod.namespace, '-'.join(marks[key] for key in keys))}"
    owner = pod.metadata.controller
    job = (
        cluster.snapshot.of(Job).get(object_key(pod.namespace, owner.name))
        if owner and owner.kind == "Job"
        else None
    )
    return f"Job {job.key}" if job and _QUEUE_LABEL in job.metadata.labels else ""


class Removals(NamedTuple):
    soon: tuple[str, ...]
    once_idle: tuple[str, ...]

    def warnings(self) -> Iterator[str]:
        advice = f"to keep them, annotate them {SCALE_DOWN_DISABLED}=true"
        if self.soon:
            yield f"the autoscaler will then remove these unneeded nodes: {some(self.soon, 8)}; {advice}"
        if self.once_idle:
            yield f"the autoscaler may remove, once their pods end: {some(self.once_idle, 8)}; {advice}"


def removals(
    cluster: Cluster, tainted: Collection[str], evicted: Sequence[Pod], refilled: Collection[str]
) -> Removals:
    """Among the `tainted` nodes. `cluster` has the rules, and `refilled` nodes get pods that wait."""
    groups, nodes = group_by_node(cluster), cluster.snapshot.of(Node)
    candidates = [
        name
        for name in sorted(tainted)
        if name in groups and not nodes[name].is_being_deleted and not any(annotation_reasons(nodes[name]))
    ]
    if not candidates:
        return Removals((), ())
    after = cluster.with_objects(replace(pod, status=replace(pod.status, phase="Failed")) for pod in evicted)
    use, blocked = _device_use(after, candidates)
    idle = [name for name in candidates if name not in refilled and use[name] < _UTILIZATION_THRESHOLD]
    soon = tuple(node.node for node in drain(after, idle).nodes if node.removable) if idle else ()
    gone = Counter(groups[name] for name in soon)
    may_shrink = {
        id_ for id_, group in cluster.groups.items() if len(group.nodes) - gone[id_] > group.min_size
    }
    return Removals(soon, tuple(name for name in sorted(blocked - {*soon}) if groups[name] in may_shrink))


def _device_use(cluster: Cluster, names: Sequence[str]) -> tuple[dict[str, float], set[str]]:
    """The use of each node's fullest pool, as the autoscaler counts; and the nodes with a tainted pool."""
    snapshot = cluster.snapshot
    use: dict[str, float] = defaultdict(float)
    blocked = set()
    for node in map_devices(cluster, set(names)).nodes:
        pods = snapshot.pods_by_node.get(node.node, ())
        claims = {claim.key for pod in pods for claim in claims_of(pod, snapshot)}
        claims.update(map(extended_claim_key, pods))
        pools = defaultdict(list)
        for device in node.devices:
            pools[device.driver, device.pool].append(device)
        for devices in pools.values():
            held = sum(not claims.isdisjoint(device.claims) for device in devices)
            use[node.node] = max(use[node.node], held / len(devices))
            if all(any(applied.taint.blocks for applied in device.taints) for device in devices):
                blocked.add(node.node)
    return use, blocked
