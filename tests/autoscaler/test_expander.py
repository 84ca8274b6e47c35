import pytest

from tests.support.manifests import DRIVER, claim_template, pod, rule
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler


def test_without_the_view_a_driver_wide_rule_buys_nothing(rig):
    rig.api.create(rule("freeze", driver=DRIVER))
    rig.serve(simulated_group(initial=1), view=False)
    rig.autoscale()

    rig.deploy(32)

    log = rig.server.process
    rig.wait_for(lambda: "vetoed a scale-up of group gpu" in log.log, "the autoscaler to offer a purchase")
    assert rig.outcome() == (0, 0)
    assert "from DeviceTaintRule freeze, which request gpu does not tolerate" in log.log

    rig.api.delete("DeviceTaintRule", "freeze")

    rig.wait_until_bound(32)
    assert rig.outcome() == (3, 32)


def test_with_the_view_all_pods_end_up_on_the_cheaper_of_two_empty_groups(rig):
    dear = simulated_group("dear", hourlyPrice=12.0)
    rig.serve(dear, simulated_group("cheap", hourlyPrice=8.0, boot="10s"))
    rig.autoscale()

    rig.deploy(32)

    rig.wait_until_bound(32)
    assert rig.outcome(group="cheap") == (4, 32)
    assert rig.orders("dear") == []
    assert "group cheap serves the pod for less" in rig.server.process.log


def test_a_gang_is_bought_in_rounds_if_it_can_fit_and_not_at_all_if_it_cannot(rig):
    def create(name, size):
        marks = {
            "labels": {"app": name, "kueue.x-k8s.io/pod-group-name": name},
            "annotations": {"kueue.x-k8s.io/pod-group-total-count": str(size)},
        }
        rig.api.create(*(pod(f"{name}-{index}", marks, claim="whole-node") for index in range(size)))

    rig.api.create(claim_template("whole-node", count=8))
    rig.serve(simulated_group(maxSize=3))
    create("large", 4)
    rig.autoscale()

    log = rig.server.process
    rig.wait_for(lambda: "default/large needs a place for 4 pods" in log.log, "the gang to be vetoed")
    assert rig.outcome("large") == (0, 0)

    for index in range(4):
        rig.api.delete("Pod", f"large-{index}")
    create("small", 3)

    rig.wait_until_bound(3, "small")
    assert rig.outcome("small") == (3, 3)
    assert rig.orders()[0] == 1
