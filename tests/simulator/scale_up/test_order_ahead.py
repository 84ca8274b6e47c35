import pytest

from taintwise_simulator.scale_up.order_ahead import nodes_needed
from taintwise_simulator.templates.states import Assessment, NodeState
from tests.simulator.scale_up.plans import BASICS, gpu_pods, offer
from tests.support.engine import cluster_of
from tests.support.manifests import DRIVER, gpus, node, pod, resource_slice, rule, workload

SIX = gpu_pods(6, claim="8-gpus")


def needed(*objects, groups=None, **settings):
    settings = {"orderAhead": True, **settings}
    return nodes_needed(cluster_of(*BASICS, *objects, groups=groups or [offer()], settings=settings), "gpu")


def test_an_empty_group_needs_what_the_plan_says_up_to_its_maximum():
    assert needed(*SIX) == 6
    assert needed(*gpu_pods(17)) == 3
    assert needed(*SIX, groups=[offer(maxSize=4)]) == 4


@pytest.mark.parametrize("settings", [{"orderAhead": False}, {"autoscalerVersion": "1.37"}])
def test_nothing_where_it_is_off_or_the_autoscaler_reads_slices(settings):
    assert needed(*SIX, **settings) == 0


@pytest.mark.parametrize(("state", "expected"), [(NodeState.TYPICAL, 0), (NodeState.ATYPICAL, 5)])
def test_only_while_there_is_no_node_to_copy(state, expected):
    groups = [offer(state={"nodes": {"a": Assessment(state)}, "target_size": 1})]

    assert needed(*SIX, node("a"), resource_slice("a", gpus(8)), groups=groups) == expected


def test_nodes_that_are_on_order_anywhere_are_not_bought_again():
    ordered = {"target_size": 2, "upcoming": 2}

    assert needed(*SIX, groups=[offer(state=ordered), offer("other", price=99, state=ordered)]) == 2


def test_pods_that_a_cheaper_group_serves_are_left_to_it():
    assert needed(*SIX, groups=[offer(price=12), offer("cheap", price=8, maxSize=4)]) == 2


def test_the_autoscaler_counts_pods_without_devices_itself():
    assert needed(*(pod(f"cpu-{index}", cpu="20") for index in range(6))) == 0


def test_nothing_for_pods_that_no_new_node_helps():
    assert needed(*SIX, rule("freeze", driver=DRIVER)) == 0


def test_nothing_for_pods_that_the_autoscaler_would_not_buy_for():
    booked = {"annotations": {"autoscaling.x-k8s.io/consume-provisioning-request": "gang"}}
    others = [
        pod("booked", booked, claim="8-gpus"),
        pod("foreign", claim="8-gpus", schedulerName="volcano"),
        pod("expendable", claim="8-gpus", priority=-100),
        pod("gated", claim="8-gpus", schedulingGates=[{"name": "queue"}]),
        workload("Deployment", "unapplied", 3, claim="8-gpus"),
    ]

    assert needed(*SIX, *others, allowedSchedulerNames=["default-scheduler"]) == 6
