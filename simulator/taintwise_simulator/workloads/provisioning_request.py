"""ProvisioningRequests: room for so many copies of each PodTemplate, all at once."""

from enum import StrEnum

from taintwise_simulator.objects.gangs import PodTemplate, ProvisioningRequest
from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.workloads.pod_sets import ControllerPodSet, UnknownPodsError, WorkloadPods

CHECK_CAPACITY = "check-capacity.autoscaling.x-k8s.io"
OUR_CLASS = "atomic.taintwise.dev"
KNOWN_CLASSES = (CHECK_CAPACITY, "best-effort-atomic-scale-up.autoscaling.x-k8s.io", OUR_CLASS)
PODS_BOUND = "PodsBound"  # the reason of `Provisioned` once a booking has been used
_CLASS_ANNOTATIONS = (
    "autoscaling.x-k8s.io/provisioning-class-name",
    "cluster-autoscaler.kubernetes.io/provisioning-class-name",
)
_CONSUMER_ANNOTATIONS = (
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
)


class Stage(StrEnum):
    OPEN = "open"
    BOOKED = "booked"
    CONSUMED = "consumed"
    EXPIRED = "expired"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_live(self) -> bool:
        return self in (Stage.OPEN, Stage.BOOKED)


def stage_of(request: ProvisioningRequest) -> Stage:
    true = {each.type: each.reason for each in request.status.conditions if each.status == "True"}
    if "Failed" in true or "CapacityRevoked" in true:
        return Stage.FAILED
    if "BookingExpired" in true:
        return Stage.EXPIRED
    if true.get("Provisioned") == PODS_BOUND:
        return Stage.CONSUMED
    if request.metadata.deletion_timestamp:
        return Stage.CANCELLED
    return Stage.BOOKED if "Provisioned" in true else Stage.OPEN


def identity(request: ProvisioningRequest) -> str:
    """A request that is made again under its old name is another. One in a file may have no uid."""
    return request.metadata.uid or request.key


def is_ours(request: ProvisioningRequest) -> bool:
    return request.spec.provisioning_class_name == OUR_CLASS


def buys_alone(request: ProvisioningRequest) -> bool:
    """Whether nothing else may buy for its pods. After a booking, they are pods like any other."""
    return is_ours(request) and stage_of(request) in (Stage.OPEN, Stage.BOOKED, Stage.FAILED)


def provisioning_request_pods(request: ProvisioningRequest, snapshot: Snapshot) -> WorkloadPods:
    pod_sets = []
    for index, wanted in enumerate(request.spec.pod_sets):
        key = object_key(request.namespace, wanted.pod_template_ref.name)
        stored = snapshot.of(PodTemplate).get(key)
        if stored is None:
            raise UnknownPodsError(f"its PodTemplate {key} is missing; add it")
        name = f"{request.name}-{index}"
        pod_sets.append(ControllerPodSet(PodSet(name, wanted.count, stored.template), name))
    return WorkloadPods(tuple(pod_sets))


def is_open(request: ProvisioningRequest) -> bool:
    return stage_of(request) is Stage.OPEN


def names_our_class(pod: Pod) -> bool:
    return OUR_CLASS in map(pod.metadata.annotations.get, _CLASS_ANNOTATIONS)


def consumed_request(pod: Pod) -> str | None:
    """The key of the request that is to make room for the pod."""
    names = (pod.metadata.annotations.get(key) for key in _CONSUMER_ANNOTATIONS)
    return next((object_key(pod.namespace, name) for name in names if name is not None), None)
