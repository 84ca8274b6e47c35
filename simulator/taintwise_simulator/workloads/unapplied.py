"""Workloads that have no `uid` have not been applied yet, and stand for their pods.

So does a ProvisioningRequest that nobody has answered.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.kueue import Workload
from taintwise_simulator.objects.meta import KubeObject, object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.workloads.adapters import ADAPTERS, controllers_of, pods_of, why_suspended
from taintwise_simulator.workloads.pod_sets import (
    MOST_PODS,
    ControllerPodSet,
    UnknownPodsError,
    WorkloadError,
    WorkloadPods,
    describe,
)
from taintwise_simulator.workloads.pods import pod_of, renamed
from taintwise_simulator.workloads.provisioning_request import KNOWN_CLASSES, is_open


class FuturePod(NamedTuple):
    pod: Pod
    workload: KubeObject
    held: Reason | None  # why it will not be created yet


class Unapplied(NamedTuple):
    pods: list[FuturePod]
    warnings: list[str]  # of the workloads that are left out


def unapplied_pods(snapshot: Snapshot) -> Unapplied:
    """Raises FieldError for a workload that contradicts itself, and for absurd numbers."""
    workloads, warnings = _read(snapshot)
    if not workloads:
        return Unapplied([], warnings)
    taken, found = set(snapshot.of(Pod)), []
    existing = Counter(
        id(owner)
        for pod in snapshot.of(Pod).values()
        if not pod.is_finished
        for owner in controllers_of(pod, snapshot)
    )
    for workload, pods in workloads:
        held = _why_held(workload, pods)
        for each in pods.pod_sets:
            present = min(existing[id(workload)], pods.count(each))
            existing[id(workload)] -= present
            names = _free_names(workload.namespace, each.prefix, taken)
            made = _make(workload, each, range(present, pods.count(each)))
            found += [FuturePod(renamed(pod, next(names)), workload, held) for pod in made]
    return Unapplied(found, warnings)


def _read(snapshot: Snapshot) -> tuple[list[tuple[KubeObject, WorkloadPods]], list[str]]:
    workloads, warnings, total = [], [], 0
    for workload in _standing_for_pods(snapshot):
        try:
            if isinstance(workload, Workload):
                raise UnknownPodsError("a Workload makes no pods; give its job, or ask `taintwise place`")
            pods = pods_of(workload, snapshot)
            own = sum(map(pods.count, pods.pod_sets))
            if total + own > MOST_PODS:
                problem = f"a plan takes at most {MOST_PODS} pods that are not applied yet; ask about fewer"
                raise FieldError(f"the number of pods of {describe(workload)}", own, problem)
        except (WorkloadError, FieldError) as error:
            # What somebody else has stored must not cost everyone their answer.
            if not (workload.metadata.uid or isinstance(error, UnknownPodsError)):
                raise _as_field_error(workload, error) from None
            warnings.append(f"{describe(workload)} is left out: {error}")
        else:
            workloads.append((workload, pods))
            total += own
    return workloads, warnings


def _as_field_error(workload: KubeObject, error: ValueError) -> FieldError:
    return error if isinstance(error, FieldError) else FieldError(describe(workload), NO_VALUE, str(error))


def _standing_for_pods(snapshot: Snapshot) -> Iterator[KubeObject]:
    for model in ADAPTERS:
        for _, workload in sorted(snapshot.of(model).items()):
            if isinstance(workload, ProvisioningRequest):
                if is_open(workload):
                    yield workload
            elif not workload.metadata.uid and not any(controllers_of(workload, snapshot)):
                yield workload


def _why_held(workload: KubeObject, pods: WorkloadPods) -> Reason | None:
    if (
        isinstance(workload, ProvisioningRequest)
        and workload.spec.provisioning_class_name not in KNOWN_CLASSES
    ):
        detail = f"has the class {workload.spec.provisioning_class_name}, which another controller answers"
        return because(Code.PROVISIONING_REQUEST, subject=describe(workload), detail=detail)
    return why_suspended(workload) if pods.suspended else None


def _make(workload: KubeObject, pod_set: ControllerPodSet, indexes: range) -> Iterator[Pod]:
    """The pods of one group are one object."""
    template, size = pod_set.template, pod_set.group_size
    pod = pod_of(template, workload, pod_set.prefix)
    for index in indexes:
        if pod_set.for_group and (index == indexes.start or index % size == 0):
            pod = pod_of(pod_set.for_group(template, index // size), workload, pod_set.prefix)
        yield pod


def _free_names(namespace: str, prefix: str, taken: set[str]) -> Iterator[str]:
    for name in (f"{prefix}-{index}" for index in count()):
        if (key := object_key(namespace, name)) not in taken:
            taken.add(key)
            yield name
