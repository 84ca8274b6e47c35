from msgspec import field

from taintwise_simulator.objects.meta import Condition, KubeObject, Model, find_condition
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.taint import Taint

HOSTNAME_LABEL = "kubernetes.io/hostname"
GROUP_LABEL = "taintwise.dev/node-group"
TO_BE_DELETED_TAINT = "ToBeDeletedByClusterAutoscaler"

_UNREADY_CONDITIONS = ("DiskPressure", "NetworkUnavailable")
_UNREADY_TAINTS = frozenset(
    f"node.kubernetes.io/{name}" for name in ("not-ready", "disk-pressure", "network-unavailable")
)


class NodeSpec(Model, frozen=True):
    provider_id: str = field(default="", name="providerID")
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Model, frozen=True):
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(KubeObject, frozen=True):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def allocatable(self) -> dict[str, Quantity]:
        """The API server defaults this to the capacity."""
        return self.status.allocatable or self.status.capacity

    @property
    def ready_condition(self) -> Condition | None:
        return find_condition(self.status.conditions, "Ready")

    @property
    def is_schedulable(self) -> bool:
        """Ready and not cordoned, which is what Kueue asks of a node."""
        ready = self.ready_condition
        return ready is not None and ready.status == "True" and not self.spec.unschedulable

    @property
    def is_ready(self) -> bool:
        """Ready as the autoscaler sees it, which asks for more than the Ready condition."""
        true = {condition.type for condition in self.status.conditions if condition.status == "True"}
        return (
            "Ready" in true
            and true.isdisjoint(_UNREADY_CONDITIONS)
            and not any(taint.key in _UNREADY_TAINTS for taint in self.spec.taints)
        )

    @property
    def is_being_deleted(self) -> bool:
        return self.metadata.deletion_timestamp is not None or any(
            taint.key == TO_BE_DELETED_TAINT for taint in self.spec.taints
        )
