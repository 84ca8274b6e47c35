import pytest

from taintwise_simulator.cluster.cluster import NodeGroup
from taintwise_simulator.scale_up.expander import Option, OptionJudge, best_groups, groups_awaiting_first_node
from taintwise_simulator.templates.states import Assessment, NodeState
from tests.simulator.scale_up.plans import BASICS, gpu_pods, offer
from tests.simulator.scheduling.cases import allocated, claim, pod_claiming, request
from tests.support.engine import cluster_of, decode
from tests.support.manifests import DRIVER, ROOM, device_class, gpus, node, pod, rule, taint

FREEZE = rule("freeze", driver=DRIVER)
CHEAP, DEAR = offer("cheap", price=8.0), offer("dear", price=12.0)
ORDERED = {"target_size": 1, "upcoming": 1}
GPU = "example.com/gpu"


def option(group_id, nodes, pods, like=None):
    return Option(group_id, nodes, [decode(each) for each in pods], like and decode(like))


def review(options, *objects, groups, **more):
    cluster = cluster_of(*BASICS, *objects, groups=groups, **more)
    offered = {each.key for one in options for each in one.pods}
    judge = OptionJudge(cluster, offered, groups_awaiting_first_node(cluster), lambda: None)
    findings = [judge.judge(one) for one in options]
    return best_groups(findings, cluster), [
        str(reason.code) for found in findings for reason in found.reasons
    ]


def both(pods):
    return [option("dear", 1, pods), option("cheap", 1, pods)]


def test_an_option_that_helps_no_pod_is_dropped():
    assert review([option("cheap", 4, gpu_pods(32))], FREEZE, groups=[CHEAP]) == ([], ["DEVICE_TAINT"])


def test_one_pod_that_it_helps_keeps_it():
    assert review([option("cheap", 1, [*gpu_pods(8), pod("cpu")])], FREEZE, groups=[CHEAP])[0] == ["cheap"]


@pytest.mark.parametrize(
    ("groups", "best"),
    [
        ([CHEAP, DEAR], ["cheap"]),
        ([CHEAP, offer("dear", price=8.0)], ["dear", "cheap"]),
        ([offer("cheap", gpus(8, taints=[taint("lasting")], tainted=3), 8.0), DEAR], ["dear"]),
        ([offer("cheap", 16, 8.0), offer("dear")], ["dear"]),
    ],
)
def test_the_least_cost_for_each_pod_helped_wins(groups, best):
    assert review(both(gpu_pods(8)), groups=groups)[0] == best


@pytest.mark.parametrize("group", [CHEAP, NodeGroup("cheap", max_size=1)])
def test_other_schedulers_pods_do_not_count(group):
    foreign = [option("cheap", 1, gpu_pods(2, schedulerName="other"))]

    assert review(foreign, groups=[group], settings={"allowedSchedulerNames": ["mine"]}) == (
        [],
        ["OTHER_SCHEDULER"],
    )


@pytest.mark.parametrize(("labels", "best"), [({"learned": "yes"}, ["cheap"]), ({}, [])])
def test_all_but_devices_is_judged_on_the_node_in_the_request(labels, best):
    pods = gpu_pods(2, nodeSelector={"learned": "yes"})

    assert review([option("cheap", 1, pods, like=node("copy", labels=labels))], groups=[CHEAP])[0] == best


@pytest.mark.parametrize(("rules", "best"), [([], ["cheap"]), ([FREEZE], [])])
def test_an_extended_resource_is_judged_on_the_devices_behind_it(rules, best):
    wanting = pod("p", containers=[{"name": "c", "resources": {"requests": {GPU: "1"}}}])
    offered = option("cheap", 1, [wanting], like=node("copy", room=ROOM | {GPU: "8"}))

    assert review([offered], device_class(extendedResourceName=GPU), *rules, groups=[CHEAP])[0] == best


@pytest.mark.parametrize(
    ("pods", "group"),
    [
        ([pod_claiming("p", "odd")], DEAR),
        ([pod_claiming("p", "not-in-our-cache-yet")], DEAR),
        ([], DEAR),
        (gpu_pods(1), NodeGroup("dear", max_size=1)),
    ],
)
def test_what_is_unknown_is_kept(pods, group):
    options = [option("dear", 1, pods), option("cheap", 1, gpu_pods(8))]

    assert review(
        options, claim("odd", request("gpu", "google.protobuf.BoolValue{value: true}")), groups=[CHEAP, group]
    )[0] == [
        "dear",
        "cheap",
    ]


@pytest.mark.parametrize(("pending", "best"), [(8, []), (9, ["cheap"]), (16, ["cheap"])])
def test_ordered_nodes_count_in_full_but_first_for_the_pods_that_are_not_on_offer(pending, best):
    pods = gpu_pods(pending)

    assert review([option("cheap", 1, pods[-8:])], *pods, groups=[offer("cheap", state=ORDERED)])[0] == best


@pytest.mark.parametrize(
    ("awaited", "best"),
    [
        (offer("cheap", price=8.0, state=ORDERED), []),
        (offer("cheap", price=12.0, state=ORDERED), ["dear"]),
        (offer("cheap", price=8.0, state=ORDERED, maxSize=2), ["dear"]),
        (offer("cheap", price=8.0, state=ORDERED, taints=[taint("reserved")]), ["dear"]),
        (
            offer("cheap", price=8.0, state=ORDERED | {"nodes": {"n": Assessment(NodeState.TYPICAL)}}),
            ["dear"],
        ),
    ],
)
def test_pods_wait_for_a_better_groups_first_node(awaited, best):
    pods = gpu_pods(32)

    assert review([option("dear", 3, pods[8:])], *pods, groups=[awaited, DEAR])[0] == best


def test_the_pod_of_a_node_that_is_being_drained_needs_new_devices():
    leaving = node("n", taints=[taint("ToBeDeletedByClusterAutoscaler")])
    running = pod_claiming("p", "c", nodeName="n")

    assert review([option("cheap", 1, [running])], leaving, running, allocated("c", "gpu-0"), groups=[CHEAP])[
        0
    ] == ["cheap"]
