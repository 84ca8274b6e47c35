"""Finds the gangs among pods: Kubernetes' PodGroups, Kueue's pod groups, and ProvisioningRequests."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.gangs import PodGroup, ProvisioningRequest
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod, PodTemplate
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.workloads.provisioning_request import CHECK_CAPACITY

_GROUP_NAME = "kueue.x-k8s.io/pod-group-name"
_TOTAL_COUNT = "kueue.x-k8s.io/pod-group-total-count"
_FAST_ADMISSION = "kueue.x-k8s.io/pod-group-fast-admission"
_POD_GROUP, _KUEUE_GROUP, _REQUEST = "PodGroup", "Kueue pod group", "ProvisioningRequest"


class Gang(NamedTuple):
    """Pods that are of no use unless `min_count` of them get a node."""

    name: str  # for reasons, such as "PodGroup ml/ranks"
    pods: Sequence[Pod]  # on no node
    min_count: int
    topology_key: str = ""  # all of them must share one value of this node label
    running_on: tuple[str, ...] = ()  # the nodes of members that have one, and are not among `pods`
    may_scale_up: bool = True
    held: Reason | None = None  # why no scheduler will try it yet


class _GangId(NamedTuple):
    kind: str
    key: str

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


def in_kueue_pod_group(template: PodTemplate, name: str, total: int) -> PodTemplate:
    """As Kueue's webhook marks the pods of a kind that it admits as a pod group."""
    marks = {_GROUP_NAME: name, _TOTAL_COUNT: str(total), _FAST_ADMISSION: "true"}
    return replace(
        template, metadata=replace(template.metadata, annotations=template.metadata.annotations | marks)
    )


def find_gangs(pods: Iterable[Pod], snapshot: Snapshot) -> list[Gang]:
    """The gangs of these pods, which need a node, each with all its other members that wait."""
    given: dict[_GangId, dict[str, Pod]] = defaultdict(dict)
    for pod in pods:
        if gang_id := _gang_id(pod, snapshot):
            given[gang_id][pod.key] = pod
    others: dict[_GangId, list[Pod]] = defaultdict(list)
    for pod in snapshot.of(Pod).values() if given else ():
        gang_id = _gang_id(pod, snapshot)
        if gang_id in given and pod.key not in given[gang_id] and not pod.metadata.deletion_timestamp:
            others[gang_id].append(pod)
    return [_gang(id_, list(own.values()), others[id_], snapshot) for id_, own in given.items()]


def _gang_id(pod: Pod, snapshot: Snapshot) -> _GangId | None:
    metadata = pod.metadata
    if not metadata.uid and (owner := metadata.controller) and owner.kind == _REQUEST:
        return _GangId(_REQUEST, object_key(pod.namespace, owner.name))
    if pod.spec.scheduling_group:
        group = snapshot.of(PodGroup).get(pod.pod_group_key)
        # The group of a stored pod may just not have reached us yet.
        is_missing = not (metadata.uid or PodGroup in snapshot.unread)
        if _binds_together(group) if group else is_missing:
            return _GangId(_POD_GROUP, pod.pod_group_key)
    name = metadata.annotations.get(_GROUP_NAME) or metadata.labels.get(_GROUP_NAME)
    return _GangId(_KUEUE_GROUP, object_key(pod.namespace, name)) if name else None


def _binds_together(group: PodGroup) -> bool:
    return bool(group.spec.scheduling_policy.gang or group.spec.scheduling_constraints.topology)


def _gang(gang_id: _GangId, given: list[Pod], others: list[Pod], snapshot: Snapshot) -> Gang:
    nodes = [
        (pod, pod.spec.node_name or pod.status.nominated_node_name) for pod in others if not pod.is_finished
    ]
    pods = [*given, *(pod for pod, node in nodes if not node)]
    gang = Gang(str(gang_id), pods, len(pods), running_on=tuple(node for _, node in nodes if node))
    if gang_id.kind == _POD_GROUP:
        return _of_pod_group(gang, snapshot.of(PodGroup).get(gang_id.key))
    if gang_id.kind == _KUEUE_GROUP:
        return _of_kueue(gang, succeeded=sum(pod.status.phase == "Succeeded" for pod in others))
    request = snapshot.of(ProvisioningRequest).get(gang_id.key)
    return gang._replace(may_scale_up=not request or request.spec.provisioning_class_name != CHECK_CAPACITY)


def _of_pod_group(gang: Gang, group: PodGroup | None) -> Gang:
    if group is None:
        return gang._replace(held=because(Code.MISSING_OBJECT, subject=gang.name))
    policy, present = group.spec.scheduling_policy.gang, len(gang.pods) + len(gang.running_on)
    least = policy.min_count if policy else 1
    return gang._replace(
        min_count=max(least - len(gang.running_on), 0),
        topology_key=next((each.key for each in group.spec.scheduling_constraints.topology), ""),
        held=_incomplete(gang, present, least) if present < least else None,
    )


def _of_kueue(gang: Gang, succeeded: int) -> Gang:
    """Kueue holds a group back until it is complete, so one whose pods are stored and ungated is admitted."""
    first = gang.pods[0].metadata
    written = first.annotations.get(_TOTAL_COUNT, "")
    if not (written.isdecimal() and len(written) <= 10 and int(written)):
        detail = f"{_TOTAL_COUNT} is {written!r}, not a number above 0"
        return gang._replace(held=None if first.uid else because(Code.UNREADABLE, detail=detail))
    total, done = int(written), len(gang.running_on) + succeeded
    is_held = done + len(gang.pods) < total and not (
        first.uid or first.annotations.get(_FAST_ADMISSION) == "true"
    )
    return gang._replace(
        min_count=min(len(gang.pods), max(total - done, 0)),
        held=_incomplete(gang, done + len(gang.pods), total) if is_held else None,
    )


def _incomplete(gang: Gang, present: int, needed: int) -> Reason:
    return because(Code.GANG_INCOMPLETE, subject=gang.name, available=str(present), needed=str(needed))
