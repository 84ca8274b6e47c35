"""Sorts node taints and device taints into those that a new node will keep and those that it will not."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec.structs import replace

from taintwise_simulator.objects.meta import Setting, find_condition
from taintwise_simulator.objects.node import TO_BE_DELETED_TAINT, Node
from taintwise_simulator.objects.rules import ConditionRequirement, NodeReadinessRule

_AUTOSCALER_TRANSIENT_KEYS = frozenset(
    {
        TO_BE_DELETED_TAINT,
        "DeletionCandidateOfClusterAutoscaler",
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/unschedulable",
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/memory-pressure",
        "node.kubernetes.io/pid-pressure",
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cloudprovider.kubernetes.io/shutdown",
        "cloud.google.com/impending-node-termination",
        "NodeWithImpairedVolumes",
    }
)
# Whole keys only: the prefix `nvidia.com/` would also match the lasting `nvidia.com/gpu`.
_DRIVER_TRANSIENT_KEYS = frozenset(
    {
        "gpu.nvidia.com/xid",
        "gpu.nvidia.com/gpu-lost",
        "gpu.nvidia.com/unmonitored",
        "nvidia.com/gpu-error",
        "nvidia.com/gpu-xid-error",
        "nvidia.com/gpu-nvlink-error",
        "nvidia.com/syslog-xid-error",
        "gpu.amd.com/memory-partition-conflict",
        "amd-dcm",
        "UnboundUnmanaged",
        "gaudi.intel.com/unhealthy",
        "gpu.example.com/unhealthy",
        "neuron.aws.com/device-unhealthy",
        "neuron.aws.com/peer-tainted",
    }
)
_DRIVER_TRANSIENT_PREFIXES = ("HealthIssues-",)
# Cluster API puts it on the nodes that a rollout is about to replace.
_ROLLOUT_KEY = "node.cluster.x-k8s.io/outdated-revision"
# A node registers with these, and a well-known agent lifts each once it runs there.
_BOOT_KEYS = frozenset(
    {
        "node.cluster.x-k8s.io/uninitialized",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cilium.io/agent-not-ready",
        "ebs.csi.aws.com/agent-not-ready",
        "efs.csi.aws.com/agent-not-ready",
        "fsx.csi.aws.com/agent-not-ready",
        "s3.csi.aws.com/agent-not-ready",
        "disk.csi.azure.com/agent-not-ready",
        "cni.istio.io/not-ready",
        "karpenter.sh/unregistered",
        "node.gardener.cloud/critical-components-not-ready",
        "nodewright.nvidia.com",
        "skyhook.nvidia.com",
    }
)
_RESERVED_STARTUP_PREFIXES = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_RESERVED_STATUS_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
_READINESS_PREFIX = "readiness.k8s.io/"


class TaintClass(StrEnum):
    TRANSIENT = "transient"
    STARTUP = "startup"
    STATUS = "status"


class TaintClassifier(Setting, frozen=True):
    """The configured keys and prefixes, which add to the built-in ones."""

    startup: tuple[str, ...] = ()
    startup_prefixes: tuple[str, ...] = ()
    status: tuple[str, ...] = ()
    status_prefixes: tuple[str, ...] = ()

    def classify(self, key: str) -> TaintClass | None:
        """None for a lasting taint. Startup wins over the others, as in the autoscaler.

        A boot taint that is built in gives way to a configured status taint.
        """
        startup_prefixes = (*_RESERVED_STARTUP_PREFIXES, _READINESS_PREFIX, *self.startup_prefixes)
        if key in self.startup or key.startswith(startup_prefixes):
            return TaintClass.STARTUP
        if key in self.status or key.startswith((_RESERVED_STATUS_PREFIX, *self.status_prefixes)):
            return TaintClass.STATUS
        if key in _BOOT_KEYS:
            return TaintClass.STARTUP
        if key in _AUTOSCALER_TRANSIENT_KEYS or key in _DRIVER_TRANSIENT_KEYS or key == _ROLLOUT_KEY:
            return TaintClass.TRANSIENT
        return TaintClass.TRANSIENT if key.startswith(_DRIVER_TRANSIENT_PREFIXES) else None


def autoscaler_strips(key: str) -> bool:
    """Whether the autoscaler drops this node taint from a node that it copies, whatever its flags."""
    return key in _AUTOSCALER_TRANSIENT_KEYS or key.startswith(
        (*_RESERVED_STARTUP_PREFIXES, _RESERVED_STATUS_PREFIX)
    )


_COMPLETED_PREFIX = "readiness.k8s.io/bootstrap-completed-"


def with_readiness_keys(classifier: TaintClassifier, rules: Iterable[NodeReadinessRule]) -> TaintClassifier:
    """The taint of an enforced rule is a startup taint, whatever its key."""
    keys = sorted({rule.spec.taint.key for rule in rules if not rule.spec.dry_run})
    return replace(classifier, startup=(*classifier.startup, *keys))


def awaited_conditions(rule: NodeReadinessRule, node: Node) -> list[ConditionRequirement]:
    """Empty if the rule leaves this node alone, or is satisfied."""
    spec = rule.spec
    if spec.dry_run or not spec.node_selector.matches(node.labels) or _has_bootstrapped(rule, node):
        return []
    unmet = [wanted for wanted in spec.conditions if _status(node, wanted) != wanted.required_status]
    return [] if spec.condition_policy == "anyOf" and len(unmet) < len(spec.conditions) else unmet


def _status(node: Node, wanted: ConditionRequirement) -> str:
    condition = find_condition(node.status.conditions, wanted.type)
    return condition.status if condition else wanted.default_status


def _has_bootstrapped(rule: NodeReadinessRule, node: Node) -> bool:
    # Older controllers wrote the rule's name where newer ones write its UID.
    return rule.spec.enforcement_mode == "bootstrap-only" and any(
        _COMPLETED_PREFIX + suffix in node.metadata.annotations for suffix in (rule.metadata.uid, rule.name)
    )
