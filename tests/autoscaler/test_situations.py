"""The seven situations that an ordinary provider gets wrong, in each way of running taintwise.

docs/concepts.md has the figures. `-rP` prints them.
"""

from typing import NamedTuple

import pytest

from tests.support.manifests import DRIVER, gpus, rule, taint
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler

XID = taint("gpu.nvidia.com/xid", value="79")
WARMING = taint("startup-taint.cluster-autoscaler.kubernetes.io/warming")
SETUPS = {
    "view": {"view": True, "expander": True},
    "expander": {"view": False, "expander": True},
    "provider": {"view": False, "expander": False},
}


class Outcome(NamedTuple):
    ordered: int
    bound: int
    evicted: int = 0


def group_at_zero(rig, start):
    start(simulated_group())
    rig.deploy(16)
    return Outcome(*rig.outcome())


def rule_on_the_only_pool(rig, start):
    rig.api.create(rule("repair", pool="gpu-0"))
    start(simulated_group(initial=1))
    rig.deploy(4)
    return Outcome(*rig.outcome())


def driver_taints_all_eight(rig, start):
    start(simulated_group(initial=1), then=lambda: rig.set_devices("gpu-0", gpus(8, taints=[XID])))
    rig.deploy(4)
    return Outcome(*rig.outcome())


def driver_taints_seven(rig, start):
    start(simulated_group(initial=1), then=lambda: rig.set_devices("gpu-0", gpus(8, taints=[XID], tainted=7)))
    rig.deploy(9)
    return Outcome(*rig.outcome())


def rule_on_the_whole_driver(rig, start):
    rig.api.create(rule("freeze", driver=DRIVER))
    start(simulated_group(initial=1))
    rig.deploy(32)
    return Outcome(*rig.outcome())


def startup_taint_on_new_devices(rig, start):
    start(simulated_group(initial=1, devices=gpus(8, taints=[WARMING]), timing={"startupTime": "20s"}))
    rig.deploy(16)
    rig.wait_until_bound(16)
    return Outcome(*rig.outcome())


def only_tainted_gpus_elsewhere(rig, start):
    def occupy():
        keep = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
        rig.api.patch("Node", "gpu-1", {"metadata": {"annotations": keep}})
        rig.api.patch("Node", "gpu-1", {"spec": {"unschedulable": True}})
        rig.deploy(2)
        rig.wait_until_bound(2)
        rig.api.create(rule("repair", pool="gpu-1"))
        rig.api.patch("Node", "gpu-1", {"spec": {"unschedulable": False}})
        running.update(pod["metadata"]["uid"] for pod in rig.pods())

    running = set()
    start(simulated_group(initial=2), then=occupy, scale_down=True)
    rig.autoscaler.wait_for_loops(10)
    outcome = rig.outcome()
    return Outcome(*outcome, evicted=len(running - {pod["metadata"]["uid"] for pod in rig.pods()}))


# Each situation, the right outcome, and the set-ups that reach it.
SITUATIONS = [
    (group_at_zero, Outcome(2, 16), {"view"}),
    (rule_on_the_only_pool, Outcome(1, 4), {"view"}),
    (driver_taints_all_eight, Outcome(1, 4), {"view"}),
    (driver_taints_seven, Outcome(1, 9), {"view"}),
    (rule_on_the_whole_driver, Outcome(0, 0), {"view", "expander"}),
    (startup_taint_on_new_devices, Outcome(1, 16), {"view", "expander"}),
    (only_tainted_gpus_elsewhere, Outcome(0, 2), {"view"}),
]


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize(
    ("situation", "right", "reached_by"), SITUATIONS, ids=[s.__name__ for s, *_ in SITUATIONS]
)
def test_situation(rig, situation, right, reached_by, setup):
    def start(group, then=lambda: None, **options):
        rig.serve(group, view=SETUPS[setup]["view"])
        then()
        rig.autoscale(expander=SETUPS[setup]["expander"], **options)

    outcome = situation(rig, start)

    print(f"{rig.release} {setup} {situation.__name__}: {outcome}")
    assert (outcome == right) == (setup in reached_by), outcome
