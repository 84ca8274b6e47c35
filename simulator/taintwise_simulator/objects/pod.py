"""Pods, with their hard placement constraints. Preferences never decide a fit, so they are left out."""

from msgspec import field

from taintwise_simulator.objects.meta import KubeObject, Model, ObjectMeta, UntimedCondition, object_key
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.selectors import LabelSelector, NodeSelector
from taintwise_simulator.objects.storage import Volume
from taintwise_simulator.objects.taint import Toleration

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Model, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)


class PodAffinityTerm(Model, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodAffinity(Model, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)


class Affinity(Model, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class TopologySpreadConstraint(Model, frozen=True):
    max_skew: int = 0
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


DEFAULT_SCHEDULER = "default-scheduler"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
DAEMONSET_ANNOTATION = "cluster-autoscaler.kubernetes.io/daemonset-pod"


class Resources(Model, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class ContainerPort(Model, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class RestartRule(Model, frozen=True):
    action: str = ""


class Container(Model, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class PodResourceClaim(Model, frozen=True):
    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class SchedulingGate(Model, frozen=True):
    name: str = ""


class SchedulingGroup(Model, frozen=True):
    pod_group_name: str = ""


class PodSpec(Model, frozen=True):
    node_name: str = ""
    scheduler_name: str = DEFAULT_SCHEDULER
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    host_network: bool = False
    host_users: bool | None = None
    priority: int | None = None
    priority_class_name: str = ""
    service_account_name: str = ""
    restart_policy: str = "Always"
    termination_grace_period_seconds: int = 30


class ContainerStatus(Model, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class PodResourceClaimStatus(Model, frozen=True):
    name: str = ""
    resource_claim_name: str | None = None


class ExtendedResourceClaimStatus(Model, frozen=True):
    resource_claim_name: str = ""


class PodStatus(Model, frozen=True):
    phase: str = ""
    nominated_node_name: str = ""
    conditions: tuple[UntimedCondition, ...] = ()  # without times, replicas can share one status
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaimStatus, ...] = ()
    extended_resource_claim_status: ExtendedResourceClaimStatus | None = None
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class PodTemplate(Model, frozen=True):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: PodSpec = field(default_factory=PodSpec)


class Pod(KubeObject, frozen=True):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_unbound(self) -> bool:
        """It has no node, and may still get one."""
        return not self.spec.node_name and not self.is_finished

    @property
    def is_mirror(self) -> bool:
        return MIRROR_ANNOTATION in self.metadata.annotations

    @property
    def is_daemon(self) -> bool:
        controller = self.metadata.controller
        owned = controller is not None and controller.kind == "DaemonSet"
        return owned or self.metadata.annotations.get(DAEMONSET_ANNOTATION) == "true"

    @property
    def is_workload(self) -> bool:
        """Whether the pod is something that a node is there for, rather than part of the node."""
        return not (self.is_finished or self.is_mirror or self.is_daemon)

    @property
    def pod_group_key(self) -> str:
        group = self.spec.scheduling_group
        return object_key(self.namespace, group.pod_group_name) if group else ""

    @property
    def claim_names(self) -> list[str]:
        """The claims that the pod names or that were made for it."""
        names = [claim.resource_claim_name for claim in self.spec.resource_claims]
        names += [status.resource_claim_name for status in self.status.resource_claim_statuses]
        if self.status.extended_resource_claim_status:
            names.append(self.status.extended_resource_claim_status.resource_claim_name)
        return [name for name in names if name]


class Namespace(KubeObject, frozen=True):
    pass


class PriorityClass(KubeObject, frozen=True):
    value: int = 0
    global_default: bool = False
