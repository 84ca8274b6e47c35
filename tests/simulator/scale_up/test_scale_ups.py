from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulator.scale_up.plans import bought, codes, gpu_pods, offer, planned, verdicts
from tests.simulator.scheduling.cases import claim, labelled, pod_claiming, request, required, spread
from tests.support.manifests import DRIVER, ROOM, gpus, node, pod, resource_slice, rule, taint, workload

BIG, SMALL = offer("big", 8, 8.0), offer("small", 1, 1.5)


def different_pods(count):
    return [pod(f"p-{index}", claim="one-gpu", cpu=f"{100 + index}m") for index in range(count)]


@pytest.mark.parametrize(
    ("objects", "groups", "expected"),
    [
        (gpu_pods(16), [offer()], {"gpu": 2}),
        (gpu_pods(32), [offer("a", price=9.0), offer("b", price=8.0)], {"b": 4}),
        (gpu_pods(9), [BIG, SMALL], {"big": 1, "small": 1}),
        (gpu_pods(5), [BIG, SMALL], {"small": 5}),
        (different_pods(7), [BIG, SMALL], {"big": 1}),
        (different_pods(5), [BIG, SMALL], {"small": 5}),
        (gpu_pods(24), [offer("a", price=9.0), offer("b", price=8.0, maxSize=1)], {"a": 2, "b": 1}),
        (gpu_pods(8), [offer("free", 1, 0.0), BIG], {"free": 8}),
        ([*gpu_pods(16), rule("one", device="gpu-0")], [offer()], {"gpu": 3}),
        ([*gpu_pods(8, cpu="4"), workload("DaemonSet", "d")], [offer()], {"gpu": 2}),
        ([*gpu_pods(2, "a", "4-gpus"), *gpu_pods(4, "b", "2-gpus"), *gpu_pods(8)], [offer()], {"gpu": 3}),
        ([*gpu_pods(8), pod("cpu", priority=5)], [BIG, offer("cpu", 0, 0.1)], {"big": 1}),
        ([pod("cpu")], [BIG, offer("cpu", 0, 0.1)], {"cpu": 1}),
        (gpu_pods(8), [offer("a", price=9.0), offer("b", price=8.0), offer("unpriced", 0)], {"b": 1}),
    ],
)
def test_every_pod_is_served_at_the_least_cost(objects, groups, expected):
    result = planned(*objects, groups=groups)

    assert bought(result) == expected
    assert set(verdicts(result)) == {"NEEDS_NODES"}


def test_without_prices_the_least_is_wasted():
    roomy, snug = offer("a", 8, 1.0, room=ROOM | {"cpu": "96"}), offer("b", 4)

    assert bought(planned(*gpu_pods(4), groups=[roomy, snug])) == {"b": 1}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 20), st.lists(st.tuples(st.integers(1, 8), st.integers(1, 12)), min_size=2, max_size=3))
def test_alike_pods_get_the_cheapest_of_all_purchases(pods, shapes):
    groups = [
        offer(f"g{index}", devices, float(price), maxSize=20) for index, (devices, price) in enumerate(shapes)
    ]
    cheapest = min(
        sum(nodes * price for nodes, (_, price) in zip(counts, shapes, strict=True))
        for counts in product(range(pods + 1), repeat=len(shapes))
        if sum(nodes * devices for nodes, (devices, _) in zip(counts, shapes, strict=True)) >= pods
    )

    assert sum(each.hourly_cost for each in planned(*gpu_pods(pods), groups=groups).scale_ups) == cheapest


def test_existing_nodes_come_first_and_tainted_devices_do_not_count():
    sick = resource_slice("n", gpus(8, taints=[taint("gpu.nvidia.com/xid")], tainted=7))

    result = planned(node("n"), sick, *gpu_pods(9), groups=[offer()])

    assert (verdicts(result), bought(result)) == ({"FITS_NOW": 1, "NEEDS_NODES": 8}, {"gpu": 1})


def test_ordered_nodes_count_once_and_in_full():
    ordered = offer(state={"target_size": 2, "upcoming": 2, "arriving": frozenset({"n"})})

    result = planned(node("n"), resource_slice("n", gpus(3)), *gpu_pods(17), groups=[ordered])

    assert bought(result) == {"gpu": 1}
    assert sum(codes(each) == ["UPCOMING_NODE"] for each in result.pods) == 16


@pytest.mark.parametrize(
    ("pods", "served"),
    [
        ([*gpu_pods(1, "large", "8-gpus"), *gpu_pods(8, "small")], {"small"}),
        ([*gpu_pods(1, "large", "8-gpus", priority=1), *gpu_pods(8, "small")], {"large"}),
        ([*gpu_pods(1, "large", "8-gpus"), *gpu_pods(2, "small", priority=1)], {"small"}),
    ],
)
def test_a_size_limit_serves_the_highest_priority_and_then_the_most_pods(pods, served):
    result = planned(*pods, groups=[offer(maxSize=3, state={"target_size": 2})])

    assert bought(result) == {"gpu": 1}
    assert {each.pod[8:13] for each in result.pods if each.verdict == "NEEDS_NODES"} == served
    assert {tuple(codes(each)) for each in result.pods if each.verdict != "NEEDS_NODES"} == {("MAX_SIZE",)}


def test_pods_with_a_choice_leave_a_limited_group_to_those_without():
    pods = [*gpu_pods(8, "any"), *gpu_pods(8, "picky", nodeSelector={"pool": "cheap"})]

    assert bought(planned(*pods, groups=[offer("cheap", 8, 1.0, maxSize=1), BIG])) == {"cheap": 1, "big": 1}


def test_anti_affinity_takes_a_node_for_each_pod():
    apart = required("podAntiAffinity", "kubernetes.io/hostname", "w")

    result = planned(
        node("n"), workload("Deployment", "w", 4, affinity=apart), groups=[BIG, offer("cpu", 0, 1.0)]
    )

    assert (verdicts(result), bought(result)) == ({"FITS_NOW": 1, "NEEDS_NODES": 3}, {"cpu": 3})


def test_spread_buys_in_every_zone():
    full = [node(zone, labels={"zone": zone}) for zone in "abc"]
    groups = [
        offer(zone, price=price, labels={"zone": zone})
        for zone, price in zip("abc", (1.0, 2.0, 3.0), strict=True)
    ]
    spreading = workload(
        "Deployment", "w", 25, claim="one-gpu", topologySpreadConstraints=spread("zone", "w")
    )

    result = planned(*full, spreading, groups=groups)

    assert (verdicts(result), bought(result)) == ({"NEEDS_NODES": 25}, {"a": 2, "b": 1, "c": 1})


@pytest.mark.parametrize(("nodes", "verdict"), [([node("n")], "FITS_NOW"), ([], "NEEDS_NODES")])
def test_a_pod_follows_another_pending_pod(nodes, verdict):
    follower = pod("a", affinity=required("podAffinity", "kubernetes.io/hostname", "db"))

    assert verdicts(planned(*nodes, follower, pod("b", labelled("db")), groups=[offer()])) == {verdict: 2}


def test_pods_that_share_a_claim_share_its_node():
    claims = [claim(name, request(count=8)) for name in "xy"]
    pods = [pod_claiming(f"{name}-{index}", name, cpu="12") for name in "xy" for index in range(3)]

    result = planned(*claims, *pods, groups=[offer()])

    assert (verdicts(result), bought(result)) == ({"NEEDS_NODES": 4, "CANNOT_FIT": 2}, {"gpu": 2})


def test_a_refusal_names_the_group_the_request_the_taint_and_the_rule():
    result = planned(rule("freeze", driver=DRIVER), *gpu_pods(1), groups=[offer()])

    [reason] = result.pods[0].reasons
    assert (result.pods[0].verdict, result.scale_ups) == ("CANNOT_FIT", ())
    assert (reason.node_group, reason.request, reason.rule) == ("gpu", "gpu", "freeze")
    assert (reason.taint, reason.count, reason.total) == ("example.com/freeze:NoSchedule", 8, 8)
    assert reason.message == (
        "gpu: 8 of 8 devices carry example.com/freeze:NoSchedule from DeviceTaintRule freeze, "
        "which request gpu does not tolerate"
    )
