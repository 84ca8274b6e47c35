"""ProvisioningRequests: room for so many copies of each PodTemplate, all at once."""

from taintwise_simulator.objects.gangs import PodTemplate, ProvisioningRequest
from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.workloads.pod_sets import ControllerPodSet, UnknownPodsError, WorkloadPods

CHECK_CAPACITY = "check-capacity.autoscaling.x-k8s.io"
KNOWN_CLASSES = (CHECK_CAPACITY, "best-effort-atomic-scale-up.autoscaling.x-k8s.io", "atomic.taintwise.dev")
_ANSWERS = ("Provisioned", "Failed", "BookingExpired", "CapacityRevoked")
_CONSUMER_ANNOTATIONS = (
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
)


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
    is_answered = any(each.type in _ANSWERS and each.status == "True" for each in request.status.conditions)
    return not (is_answered or request.metadata.deletion_timestamp)


def consumed_request(pod: Pod) -> str | None:
    """The key of the request that is to make room for the pod."""
    names = (pod.metadata.annotations.get(key) for key in _CONSUMER_ANNOTATIONS)
    return next((object_key(pod.namespace, name) for name in names if name is not None), None)
