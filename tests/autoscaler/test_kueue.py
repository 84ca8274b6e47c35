"""A real Kueue admits the example's Job through our class."""

import pytest

from tests.support.kueue import VERSION, example, needs_kueue, start_kueue

pytestmark = [pytest.mark.autoscaler, needs_kueue]


def test_kueue_admits_a_topology_aware_job_with_claims_from_an_empty_group(rig):
    kueue = start_kueue(rig.plane)
    [config] = example("config.yaml")
    groups = [
        group | {"simulated": {"bootTime": "2s", "driverTime": "5s"}} for group in config.pop("nodeGroups")
    ]
    rig.serve(*groups, **config)
    rig.autoscale(scale_down=True)

    rig.api.create(*example("queue.yaml"), *example("job.yaml"))

    kueue.wait_until(lambda: len(rig.bound("train")) == 4, "the Job's pods to be bound", timeout=180)
    # The cheaper rack cannot hold all four.
    assert (rig.orders("rack-1"), rig.orders("rack-2")) == ([], [4])
    assert rig.bound("train") == sorted(rig.nodes("rack-2"))
    assert {pod["spec"]["nodeSelector"]["example.com/rack"] for pod in rig.pods("train")} == {"r2"}
    [workload] = rig.api.list("Workload", api_version=VERSION)
    assert workload["status"]["admissionChecks"][0]["state"] == "Ready"
    rig.wait_for(lambda: "all its pods are bound" in rig.server.process.log, "the booking to end")
