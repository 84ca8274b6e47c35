import pytest

from taintwise_simulator.taints.classifier import TaintClassifier, autoscaler_strips

CONFIGURED = TaintClassifier(
    startup=("example.com/boot", "example.com/both", "a,b"),
    startup_prefixes=("boot.example.com/",),
    status=("example.com/audit", "example.com/both"),
    status_prefixes=("audit.example.com/",),
)


@pytest.mark.parametrize(
    ("key", "expected", "stripped_by_autoscaler"),
    [
        ("ToBeDeletedByClusterAutoscaler", "transient", True),
        ("DeletionCandidateOfClusterAutoscaler", "transient", True),
        ("node.kubernetes.io/memory-pressure", "transient", True),
        ("node.cloudprovider.kubernetes.io/uninitialized", "startup", True),
        ("node.cluster.x-k8s.io/uninitialized", "startup", False),
        ("node.cilium.io/agent-not-ready", "startup", False),
        ("nodewright.nvidia.com", "startup", False),
        ("node.cluster.x-k8s.io/outdated-revision", "transient", False),
        ("neuron.aws.com/device-unhealthy", "transient", False),
        ("neuron.aws.com/peer-tainted", "transient", False),
        ("gpu.nvidia.com/xid", "transient", False),
        ("gpu.amd.com/memory-partition-conflict", "transient", False),
        ("HealthIssues-Memory_Power", "transient", False),
        ("nvidia.com/gpu-xid-error", "transient", False),
        ("startup-taint.cluster-autoscaler.kubernetes.io/x", "startup", True),
        ("ignore-taint.cluster-autoscaler.kubernetes.io/x", "startup", True),
        ("readiness.k8s.io/gpu", "startup", False),
        ("example.com/boot", "startup", False),
        ("boot.example.com/x", "startup", False),
        ("example.com/both", "startup", False),
        ("status-taint.cluster-autoscaler.kubernetes.io/x", "status", True),
        ("example.com/audit", "status", False),
        ("audit.example.com/x", "status", False),
        ("nvidia.com/gpu", None, False),
        ("node.kubernetes.io/out-of-service", None, False),
        ("example.com/boot-not", None, False),
        ("a", None, False),
    ],
)
def test_a_key_has_one_class(key, expected, stripped_by_autoscaler):
    assert CONFIGURED.classify(key) == expected
    assert autoscaler_strips(key) == stripped_by_autoscaler


def test_a_built_in_boot_taint_can_be_declared_a_status_taint():
    key = "node.cilium.io/agent-not-ready"

    assert TaintClassifier(status=(key,)).classify(key) == "status"
