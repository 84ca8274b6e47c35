"""What runs on every node, and groups of other shapes."""

import pytest

from tests.support.manifests import claim_template, pod, rule, workload
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler


def daemon_set(**spec):
    return workload("DaemonSet", "agent", priorityClassName="system-node-critical", **spec)


def test_a_group_without_devices_gets_all_its_nodes_at_once(rig):
    rig.serve(simulated_group("cpu", devices=0))
    rig.deploy(6, claim=None, cpu="16")

    rig.autoscale()

    rig.wait_until_bound(6)
    assert rig.outcome(group="cpu") == (3, 6)
    assert rig.orders("cpu") == [3]


def test_daemon_sets_count_against_a_new_node(rig):
    rig.api.create(daemon_set(cpu="8"))
    rig.serve(simulated_group(devices=0))
    rig.deploy(1, "too-large", claim=None, cpu="28")
    rig.autoscale(expander=False)
    assert rig.outcome("too-large") == (0, 0)
    rig.api.patch("Deployment", "too-large", {"spec": {"replicas": 0}})

    rig.deploy(6, claim=None, cpu="8")

    rig.wait_until_bound(2, "agent")
    rig.wait_until_bound(6)
    assert rig.outcome() == (2, 6)


def test_static_pods_count_against_a_new_node_after_the_last_has_left(rig):
    rig.serve(simulated_group(initial=1, devices=0))
    mirror = {"annotations": {"kubernetes.io/config.mirror": "1"}}
    rig.api.create(pod("proxy-gpu-0", mirror, cpu="8", nodeName="gpu-0"))
    rig.autoscale(expander=False, scale_down=True)
    rig.wait_for(lambda: not rig.nodes(), "the node to go")

    rig.deploy(1, "too-large", claim=None, cpu="28")
    assert rig.outcome("too-large") == (0, 0)
    rig.api.patch("Deployment", "too-large", {"spec": {"replicas": 0}})
    rig.deploy(1, claim=None, cpu="24")

    rig.wait_until_bound(1)
    assert rig.outcome() == (1, 1)


def test_a_device_that_a_daemon_set_was_seen_to_hold_is_not_offered(rig):
    rig.api.create(daemon_set(claim="one-gpu"), claim_template("all-eight", count=8))
    rig.serve(simulated_group(initial=1))
    rig.wait_until_bound(1, "agent")
    rig.autoscale(expander=False, scale_down=True)
    rig.wait_for(lambda: not rig.nodes(), "the node to go")

    rig.deploy(1, "too-large", claim="all-eight")
    assert rig.outcome("too-large") == (0, 0)
    rig.api.patch("Deployment", "too-large", {"spec": {"replicas": 0}})
    rig.deploy(7)

    rig.wait_until_bound(7)
    assert rig.outcome() == (1, 7)
    assert rig.bound("agent") == rig.nodes()


@pytest.mark.parametrize("atypical", [False, True], ids=["both copied", "one from our template"])
def test_balanced_groups_grow_evenly(rig, atypical):
    rig.serve(*(simulated_group(id_, initial=1, devices=0, labels={}) for id_ in "ab"))
    rig.deploy(6, claim=None, cpu="32")
    rig.wait_until_bound(2)
    if atypical:
        rig.api.patch("Node", "b-0", {"spec": {"unschedulable": True}})

    rig.autoscale("--balance-similar-node-groups")

    rig.wait_until_bound(6)
    assert (rig.outcome(group="a"), rig.ordered("b")) == ((2, 6), 2)


def test_balanced_device_groups_grow_evenly_past_a_tainted_pool(rig):
    rig.serve(*(simulated_group(id_, initial=2, labels={}) for id_ in "ab"))
    rig.api.create(rule("repair", pool="b-1"))
    rig.deploy(24 + 16)
    rig.wait_until_bound(24)

    rig.autoscale("--balance-similar-node-groups")

    rig.wait_until_bound(40)
    assert (rig.outcome(group="a"), rig.ordered("b")) == ((1, 40), 1)
