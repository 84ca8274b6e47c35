import time

import pytest

from tests.support.manifests import DRIVER, rule
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler


def test_what_it_missed_while_taintwise_was_dead_causes_no_purchase(rig):
    rig.serve(simulated_group(initial=1))
    rig.autoscale(expander=False, leader_elect=True)
    handed_over = {path.name: path.read_bytes() for path in rig.handover.iterdir()}

    rig.server.process.stop()
    rig.api.create(rule("freeze", driver=DRIVER))
    rig.deploy(16)
    time.sleep(15)
    rig.server.start()

    assert rig.outcome() == (0, 0)
    rig.api.delete("DeviceTaintRule", "freeze")
    rig.wait_until_bound(16)
    assert rig.outcome() == (1, 16)
    assert {path.name: path.read_bytes() for path in rig.handover.iterdir()} == handed_over


def test_taintwise_killed_while_a_node_is_starting(rig):
    rig.serve(simulated_group(timing={"driverTime": "25s"}))
    rig.autoscale(expander=False, leader_elect=True)
    rig.deploy(8)
    rig.wait_for(rig.nodes, "the node to register")

    rig.server.process.stop()
    time.sleep(15)
    rig.server.start()

    rig.wait_until_bound(8)
    assert rig.outcome() == (1, 8)


def test_the_autoscaler_restarted_at_size_zero(rig):
    rig.serve(simulated_group(initial=1))
    rig.autoscale(expander=False, scale_down=True)
    rig.wait_for(lambda: not rig.nodes(), "the node to go")

    rig.autoscaler.stop()
    rig.autoscaler.start().wait_for_loops(1)
    rig.deploy(16)

    rig.wait_until_bound(16)
    assert rig.outcome() == (2, 16)
