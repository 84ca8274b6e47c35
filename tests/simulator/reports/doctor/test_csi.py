import pytest

from taintwise_server.config.autoscaler_flags import wanted_flags
from taintwise_simulator.reports.doctor.deployment import find_autoscalers
from taintwise_simulator.reports.doctor.diagnose import diagnose
from taintwise_simulator.reports.doctor.report import Facts, Fault
from tests.simulator.reports.doctor.set_ups import autoscaler, findings
from tests.support.engine import cluster_of
from tests.support.infrastructure import csi_node
from tests.support.manifests import manifest, node

FLAG = "--enable-csi-node-aware-scheduling"


@pytest.mark.parametrize("prevents", [True, False])
def test_a_driver_that_keeps_pods_from_nodes_without_it(prevents):
    driver = manifest("CSIDriver", "disk.example.com", spec={"preventPodSchedulingIfMissing": prevents})

    found = findings(["NODE_GROUPS"], objects=[driver])

    assert any(f.startswith("WARNING CSIDriver disk.example.com sets") for f in found) == prevents


@pytest.mark.parametrize(
    ("deployment", "unread", "warns"),
    [
        (autoscaler(tag="v1.37.0"), {}, True),
        (autoscaler(FLAG), {}, True),
        (autoscaler(), {}, False),
        (autoscaler(f"{FLAG}=false", tag="v1.37.0"), {}, False),
        (autoscaler(tag="v1.37.0"), {"CSINode": Fault("CSINode", "forbidden", grave=False)}, False),
    ],
)
def test_a_node_without_a_csi_node(deployment, unread, warns):
    cluster = cluster_of(deployment, node("a"), csi_node("a"), node("b"), server_version=(1, 37, 0))
    facts = Facts(wanted_flags, unread=unread)

    found = diagnose(cluster, facts, find_autoscalers(cluster.snapshot)).findings

    assert [f.subject for f in found if "without a CSINode" in f.message] == ["b"] * warns
    assert [f.severity for f in found if f.subject == "CSINode"] == ["WARNING"] * bool(unread)
