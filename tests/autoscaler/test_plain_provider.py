"""taintwise as an ordinary provider: no view, no expander, no devices."""

import pytest

from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler


def test_a_group_goes_from_zero_to_running_pods_and_back(rig):
    rig.serve(simulated_group("cpu", devices=0), view=False)
    rig.autoscale(scale_down=True, expander=False)

    rig.deploy(4, claim=None, cpu="12")
    rig.wait_for(lambda: [pod["status"]["phase"] for pod in rig.pods()] == ["Running"] * 4, "the pods to run")
    assert rig.outcome(group="cpu") == (2, 4)

    rig.api.patch("Deployment", "work", {"spec": {"replicas": 0}})
    rig.wait_for(lambda: not rig.nodes("cpu"), "the nodes to go")
    assert (rig.server.target("cpu"), rig.ordered("cpu")) == (0, 2)
