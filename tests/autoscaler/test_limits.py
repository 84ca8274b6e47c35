import pytest

from tests.support.manifests import claim_template
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler

ROOMY = {"maxNodesPerScaleup": 9, "memoryTotal": 9999, "gpuTotal": ["h100:0:8"]}


def test_ordering_ahead_and_the_autoscaler_stop_at_the_same_limits(rig):
    """The rig has a node of its own, and each node has 32 cores."""
    rig.api.create(claim_template("all-eight", count=8))
    groups = simulated_group(), simulated_group("cpu", devices=0)
    rig.serve(*groups, orderAhead=True, limits={"maxNodesTotal": 4, **ROOMY})
    rig.deploy(6, claim="all-eight")
    rig.autoscale()

    rig.wait_until_bound(3)
    assert rig.outcome() == (3, 3)

    rig.autoscaler.stop()
    rig.api.patch("Deployment", "work", {"spec": {"replicas": 0}})
    config = {"autoscalerVersion": rig.release, "nodeGroups": groups, "orderAhead": True}
    rig.server.write_config(config | {"limits": {"coresTotal": 6 * 32 + 31, **ROOMY}})
    rig.wait_for(lambda: "--cores-total=0:223" in (rig.handover / "flags").read_text(), "the new flags")
    rig.deploy(5, "batch", claim=None, cpu="30", nodeSelector={"pool": "cpu"})
    rig.autoscale()

    rig.wait_until_bound(2, "batch")
    assert rig.outcome("batch", "cpu") == (2, 2)
    assert "leaves room for" not in rig.server.process.log + rig.autoscaler.log
