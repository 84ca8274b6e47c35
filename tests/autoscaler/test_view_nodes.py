"""Nodes that are sick, late or not as declared. Without the expander, which could hide a mistake."""

import pytest

from tests.support.manifests import DRIVER, gpus, taint
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler

MYSTERY = taint("example.com/mystery")


def test_one_sick_node_among_healthy_ones(rig):
    rig.serve(simulated_group(initial=3))
    rig.set_devices("gpu-2", gpus(8, taints=[taint("gpu.nvidia.com/gpu-lost")], tainted=6))
    rig.autoscale(expander=False)

    rig.deploy(34)

    rig.wait_until_bound(34)
    assert rig.outcome() == (2, 34)


@pytest.mark.parametrize("place", ["devices", "node"])
def test_a_lone_node_with_a_taint_that_we_do_not_know(rig, place):
    rig.serve(simulated_group(initial=1))
    rig.autoscale(expander=False)
    if place == "devices":
        rig.set_devices("gpu-0", gpus(8, taints=[MYSTERY]))
    else:
        rig.api.patch("Node", "gpu-0", {"spec": {"taints": [MYSTERY]}})
    rig.autoscaler.wait_for_loops(2)

    rig.deploy(4)

    rig.wait_until_bound(4)
    assert rig.outcome() == (1, 4)


def test_a_machine_type_that_changes_to_fewer_devices(rig):
    rig.serve(simulated_group(initial=1))
    rig.autoscale(expander=False)
    rig.server.write_config({"autoscalerVersion": rig.release, "nodeGroups": [simulated_group(devices=4)]})
    rig.server.restart()

    rig.deploy(8 + 16)

    rig.wait_until_bound(24)
    assert rig.outcome() == (4, 24)
    assert len(list(rig.server.template().devices())) == 4


def test_nodes_with_their_own_uuids_are_copied(rig):
    rig.serve(simulated_group(initial=2, devices=gpus(8, uuid_prefix="declared")))
    rig.set_devices("gpu-0", gpus(8, uuid_prefix="6f1c"))
    rig.set_devices("gpu-1", gpus(8, uuid_prefix="a90e"))
    rig.deploy(16 + 24)
    rig.wait_until_bound(16)

    rig.autoscale(expander=False)

    rig.wait_until_bound(40)
    assert rig.outcome() == (3, 40)
    # From our template it would have ordered one node first.
    assert rig.orders() == [3]


def test_a_node_that_lost_a_device(rig):
    rig.serve(simulated_group(initial=1))
    rig.autoscale(expander=False)
    rig.set_devices("gpu-0", gpus(7))
    rig.autoscaler.wait_for_loops(2)

    rig.deploy(7 + 8)

    rig.wait_until_bound(15)
    assert rig.outcome() == (1, 15)


@pytest.mark.parametrize("initial", [0, 1])
def test_slices_that_come_long_after_the_node(rig, initial):
    rig.serve(simulated_group(initial=initial, timing={"driverTime": "15s"}))
    rig.autoscale(expander=False)

    rig.deploy(8 * initial + 8)

    rig.wait_until_bound(8 * initial + 8)
    assert rig.outcome() == (1, 8 * initial + 8)


def test_a_node_that_a_readiness_taint_holds_back(rig):
    rig.serve(simulated_group(taints=[taint("readiness.k8s.io/fabric")], timing={"startupTime": "15s"}))
    rig.autoscale(expander=False)

    rig.deploy(4)

    rig.wait_until_bound(4)
    assert rig.outcome() == (1, 4)


def test_a_declared_driver_that_never_runs_costs_three_nodes_and_stays_in_the_template(rig):
    rig.serve(simulated_group(timing={"absentDrivers": [DRIVER]}), maxNodeStartupTime="5s")
    rig.autoscale(expander=False)
    rig.deploy(4)
    rig.wait_for(lambda: "refused to order" in rig.server.process.log, "the brake to refuse an order")

    assert rig.outcome() == (3, 0)
    assert rig.server.template().slices
