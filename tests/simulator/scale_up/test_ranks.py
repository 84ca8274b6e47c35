"""Priorities, and groups that cannot deliver, come before price."""

import pytest

from taintwise_simulator.cluster.cluster import GroupStatus, Outage
from taintwise_simulator.scale_up.plan import plan
from tests.simulator.scale_up.plans import BASICS, bought, gpu_pods, offer, verdicts
from tests.simulator.scale_up.test_expander import both, option, review
from tests.support.engine import cluster_of

SOLD_OUT = {"outage": Outage(GroupStatus.OUT_OF_STOCK, "no capacity")}
ORDERED = {"target_size": 1, "upcoming": 1}


def groups(cheap=None, dear=None, **dear_entry):
    return [offer("cheap", price=8.0, state=cheap), offer("dear", price=12.0, state=dear, **dear_entry)]


@pytest.mark.parametrize(
    ("cheap", "dear", "chosen"),
    [
        ({}, {}, "cheap"),
        ({}, {"priority": 1}, "dear"),
        ({"priority": -1}, {}, "dear"),
        (SOLD_OUT, {}, "dear"),
        (SOLD_OUT | {"priority": 9}, {}, "dear"),
        (SOLD_OUT, SOLD_OUT, "cheap"),
    ],
)
def test_the_plan_and_the_expander_choose_alike(cheap, dear, chosen):
    assert bought(plan(cluster_of(*BASICS, *gpu_pods(8), groups=groups(cheap, dear)))) == {chosen: 1}
    assert review(both(gpu_pods(8)), groups=groups(cheap, dear))[0] == [chosen]


@pytest.mark.parametrize(("cheap", "dear"), [({}, {"priority": 1}), (SOLD_OUT, {})])
def test_a_lower_rank_takes_the_pods_that_the_higher_has_no_room_for(cheap, dear):
    result = plan(cluster_of(*BASICS, *gpu_pods(24), groups=groups(cheap, dear, maxSize=2)))

    assert (bought(result), verdicts(result)) == ({"dear": 2, "cheap": 1}, {"NEEDS_NODES": 24})
    assert ["cheap" in warning and "no capacity" in warning for warning in result.warnings] == [True] * bool(
        cheap
    )


def test_a_higher_rank_that_helps_no_pod_hides_no_other():
    assert review(both(gpu_pods(8)), groups=groups({}, {"priority": 1}, devices=0))[0] == ["cheap"]


@pytest.mark.parametrize(
    ("cheap", "dear", "offered", "kept"),
    [
        (ORDERED, {}, "dear", []),
        (ORDERED | SOLD_OUT, {}, "dear", ["dear"]),
        (ORDERED, {"priority": 1}, "dear", ["dear"]),
        ({}, ORDERED | {"priority": 1}, "cheap", []),
    ],
)
def test_pods_wait_only_for_a_group_that_is_better_by_rank_and_then_price(cheap, dear, offered, kept):
    assert review([option(offered, 1, gpu_pods(16))], groups=groups(cheap, dear))[0] == kept
