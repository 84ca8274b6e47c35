"""taintwise as an ordinary provider: no view, no expander, no devices."""

import os

import pytest

from tests.support.recorder import Recorder
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler


def test_a_group_goes_from_zero_to_running_pods_and_back(rig):
    """With RECORD_CALLS=1 it renews the recording that tests/server/api/provider/test_replay.py plays."""
    options = {"scaleDownUtilizationThreshold": 0.4}
    rig.serve(simulated_group("cpu", devices=0, hourlyPrice=2.0, options=options), view=False)
    recorder = rig.enter_context(Recorder(rig.server.channel))
    (rig.handover / "cloud-config.yaml").write_text(f"address: {recorder.address}")
    rig.deploy(4, claim=None, cpu="12")

    rig.autoscale("--expander=price", scale_down=True, expander=False)

    rig.wait_for(lambda: [pod["status"]["phase"] for pod in rig.pods()] == ["Running"] * 4, "the pods to run")
    assert rig.outcome(group="cpu") == (2, 4)
    rig.api.patch("Deployment", "work", {"spec": {"replicas": 0}})
    rig.wait_for(lambda: not rig.nodes("cpu"), "the nodes to go")
    rig.autoscaler.wait_for_loops(2)
    assert (rig.server.target("cpu"), rig.ordered("cpu")) == (0, 2)
    if os.environ.get("RECORD_CALLS"):
        recorder.save(rig.release)


def test_a_groups_option_overrides_the_flag_except_in_the_releases_that_it_would_harm(rig):
    rig.serve(
        simulated_group("cpu", initial=1, devices=0, options={"scaleDownUnneededTime": "1s"}), view=False
    )

    rig.autoscale(expander=False).wait_for_loops(15)

    assert rig.nodes("cpu") == (["cpu-0"] if rig.release in ("1.35", "1.36") else [])
