"""What ties pods together: PodGroups, ProvisioningRequests and NVIDIA's ComputeDomains."""

from msgspec import field

from taintwise_simulator.objects import pod
from taintwise_simulator.objects.custom_workloads import PositiveCount
from taintwise_simulator.objects.meta import Condition, KubeObject, Model


class GangPolicy(Model, frozen=True):
    min_count: PositiveCount


class SchedulingPolicy(Model, frozen=True):
    gang: GangPolicy | None = None


class TopologyConstraint(Model, frozen=True):
    key: str


class SchedulingConstraints(Model, frozen=True):
    topology: tuple[TopologyConstraint, ...] = ()  # at most one


class PodGroupSpec(Model, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    scheduling_constraints: SchedulingConstraints = SchedulingConstraints()
    resource_claims: tuple[pod.PodResourceClaim, ...] = ()


class PodGroupStatus(Model, frozen=True):
    resource_claim_statuses: tuple[pod.PodResourceClaimStatus, ...] = ()


class PodGroup(KubeObject, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


class PodTemplate(KubeObject, frozen=True):
    """The core kind, which stores a template under a name."""

    template: pod.PodTemplate = field(default_factory=pod.PodTemplate)


class Reference(Model, frozen=True):
    name: str = ""


class RequestedPodSet(Model, frozen=True):
    pod_template_ref: Reference
    count: PositiveCount


class ProvisioningRequestSpec(Model, frozen=True):
    provisioning_class_name: str
    pod_sets: tuple[RequestedPodSet, ...]
    parameters: dict[str, str] = {}


class RequestCondition(Condition, frozen=True):
    message: str = ""
    observed_generation: int = 0


class ProvisioningRequestStatus(Model, frozen=True):
    conditions: tuple[RequestCondition, ...] = ()


class ProvisioningRequest(KubeObject, frozen=True, kw_only=True):
    spec: ProvisioningRequestSpec
    status: ProvisioningRequestStatus = ProvisioningRequestStatus()


class Channel(Model, frozen=True):
    resource_claim_template: Reference = Reference()


class ComputeDomainSpec(Model, frozen=True):
    channel: Channel = Channel()


class ComputeDomain(KubeObject, frozen=True):
    spec: ComputeDomainSpec = ComputeDomainSpec()
