"""Whole nodes: destinations, devices, budgets and group sizes."""

import pytest

from taintwise_simulator.scale_down.removal import UnknownNodeError, drain
from taintwise_simulator.scale_down.status import Budgets
from taintwise_simulator.templates.states import Assessment, NodeState
from tests.simulator.reports.preview.claims import holding
from tests.simulator.scale_down.pods import WEB, budget, custom, running
from tests.support.engine import cluster_of, decode, node_group
from tests.support.manifests import (
    claim_template,
    device_class,
    gpus,
    group,
    manifest,
    node,
    resource_slice,
    rule,
    taint,
)

DISABLED = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
BEING_DELETED = [taint("ToBeDeletedByClusterAutoscaler")]


def drained(names, *objects, **cluster):
    """`a`, `b` and `spare` exist, unless one of the objects takes their place."""
    nodes = (node("a"), node("b"), node("spare"))
    return drain(cluster_of(WEB, *nodes, *objects, **cluster), names.split()).nodes


def codes(*nodes):
    assert all(each.removable == (not each.reasons) for each in nodes)
    return [[reason.code for reason in each.reasons] for each in nodes]


def destinations(*nodes):
    return {pod.pod.removeprefix("default/"): pod.destination for each in nodes for pod in each.pods}


def gpu_user(*others, **request):
    """Pod `p` holds the GPU of `a`, and `spare` has one too."""
    slices = (resource_slice(name, gpus(1)) for name in ("a", "spare"))
    return drained("a", device_class(), *slices, *holding(running(), "gpu-0", **request), *others)


def test_a_claim_is_allocated_afresh_elsewhere():
    assert destinations(*gpu_user()) == {"p": "spare"}


def test_a_pod_that_could_move_only_to_tainted_devices_keeps_its_node():
    [a] = gpu_user(rule("freeze", pool="spare"))
    assert codes(a) == [["NoPlaceToMovePods"]]
    assert ("spare", "freeze") in [(reason.node, reason.rule) for reason in a.pods[0].refusals]


def test_a_claim_that_tolerates_the_taint_may_move():
    assert codes(*gpu_user(rule("freeze", pool="spare"), tolerations=[{"operator": "Exists"}])) == [[]]


def test_an_undecided_fit_keeps_the_node():
    [a] = gpu_user(selectors=[{"cel": {"expression": "google.protobuf.BoolValue{value: true}"}}])
    assert codes(a) == [["NoPlaceToMovePods"]]
    assert any(reason.is_undecided for reason in a.pods[0].refusals)


def test_devices_that_one_node_takes_are_missing_for_the_next():
    slices = (resource_slice(name, gpus(1)) for name in ("a", "b", "spare"))
    pods = (running(name, name, claim="one-gpu") for name in "ab")
    nodes = drained("a b", device_class(), claim_template(), *slices, *pods)
    assert codes(*nodes) == [[], ["NoPlaceToMovePods"]]


def test_only_pods_that_move_need_room():
    full = {"cpu": "32"}
    [a] = drained(
        "a",
        manifest("DaemonSet", "agent", {"namespace": "default"}),
        running("daemon", owner=("DaemonSet", "agent"), **full),
        running("expendable", owner=None, priority=-11, **full),
        running("finished", owner=None, status={"phase": "Succeeded"}),
        running("mirror", meta={"annotations": {"kubernetes.io/config.mirror": "x"}}, **full),
        *(running(name, name, **full) for name in ("b", "spare")),
    )
    assert a.removable
    assert [(pod.pod, pod.outcome, pod.rule) for pod in a.pods] == [
        ("default/daemon", "DRAIN_OK", "DaemonSet"),
        ("default/expendable", "SKIP_DRAIN", ""),
        ("default/mirror", "SKIP_DRAIN", "Mirror"),
    ]


def test_the_first_blocker_is_the_reason_and_every_pod_is_shown():
    [a] = drained("a", running("x", owner=None), running("y", safe="false"), running("z"))
    assert [(reason.code, reason.subject) for reason in a.reasons] == [("BlockedByPod", "default/x")]
    assert [pod.rule for pod in a.pods] == ["Replicated", "NotSafeToEvict", ""]


def test_a_node_that_waits_for_completion_is_not_removable_but_takes_no_pods():
    nodes = drained("a b", running("job", safe="on-completion"), running("p", "b"))
    assert codes(*nodes) == [["BlockedByOnCompletionPod"], []]
    assert destinations(*nodes) == {"job": "", "p": "spare"}


def test_a_budget_may_fall_below_zero():
    budgets = Budgets([decode(budget(1))])
    budgets.spend(decode(running(name)) for name in "xyz")
    assert budgets.left == {"default/web": -2}


def test_three_pods_overdraw_a_budget_of_one():
    a, b = drained("a b", budget(1), *(running(name) for name in "xyz"), running("p", "b"))
    assert (a.removable, a.risky_budgets) == (True, ("default/web",))
    assert b.pods[0].reason == "NotEnoughPdb"


@pytest.mark.parametrize(
    ("on_a", "expected"),
    [
        ([running()], [[], ["BlockedByPod"]]),
        ([running(safe="true")], [[], ["BlockedByPod"]]),
        ([running(owner=("DaemonSet", "d", "x.io/v1"))], [[], []]),
        ([running(), running("bare", owner=None)], [["BlockedByPod"], []]),
    ],
    ids=[
        "a moving pod spends",
        "so does one that is safe to evict",
        "a daemon does not",
        "nor a node that stays",
    ],
)
def test_a_budget_of_one_across_two_nodes(on_a, expected):
    nodes = drained("a b", budget(1), *on_a, running("q", "b"))
    assert codes(*nodes) == expected
    assert not any(each.risky_budgets for each in nodes)


def test_no_pod_goes_to_a_node_that_leaves():
    nodes = drained("a b", running("p"), running("q", "b"), node("spare", unschedulable=True))
    assert codes(*nodes) == [["NoPlaceToMovePods"], []]
    assert destinations(*nodes) == {"p": "", "q": "a"}


def test_a_later_node_that_is_sure_to_stay_takes_pods():
    nodes = drained("a b", running("p"), running("bare", "b", owner=None), node("spare", ready="False"))
    assert destinations(*nodes) == {"p": "b", "bare": ""}


def test_pods_of_a_drain_under_way_take_their_room_first():
    pods = running("p", cpu="20"), running("q", "b", cpu="20")
    assert codes(*drained("a", *pods, node("b", taints=BEING_DELETED))) == [["NoPlaceToMovePods"]]


def test_the_emptied_node_still_counts_for_topology_spread():
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "web"}}
    pods = (running(name, name, topologySpreadConstraints=[spread]) for name in ("a", "b", "spare"))
    assert codes(*drained("a", *pods)) == [["NoPlaceToMovePods"]]


def test_a_node_with_scale_down_disabled_stays():
    annotated = node("a")
    annotated["metadata"]["annotations"] = DISABLED
    assert codes(*drained("a", annotated)) == [["ScaleDownDisabledAnnotation"]]


@pytest.mark.parametrize(
    ("spare", "expected"),
    [
        (node("spare"), [[], ["NodeGroupMinSizeReached"]]),
        (node("spare", taints=BEING_DELETED), [["NodeGroupMinSizeReached"]] * 2),
    ],
)
def test_a_group_keeps_its_minimum_size(spare, expected):
    members = dict.fromkeys(("a", "b", "spare"), Assessment(NodeState.TYPICAL))
    groups = [node_group(group(minSize=2), target_size=3, nodes=members)]
    assert codes(*drained("a b", spare, groups=groups)) == expected


@pytest.mark.parametrize(
    ("pod", "outcome", "protect", "expected"),
    [
        (running(owner=None), "DRAIN_OK", True, ["own rule Replicated keeps it"]),
        (running(), "BLOCK_DRAIN", False, ["unless drain.protectNodes is on"]),
        (running(), "BLOCK_DRAIN", True, []),
        (running(), "DRAIN_OK", False, []),
    ],
)
def test_it_warns_of_custom_rules_that_the_autoscaler_does_not_heed(pod, outcome, protect, expected):
    settings = {"drain": {"protectNodes": protect, "rules": [custom("mine", outcome)]}}
    warnings = drain(cluster_of(WEB, node("a"), pod, settings=settings), ["a"]).warnings
    assert all(warning.endswith(end) for warning, end in zip(warnings, expected, strict=True))


def test_a_node_named_twice_is_judged_once_and_an_unknown_one_is_refused():
    assert [each.node for each in drained("b a b")] == ["b", "a"]
    with pytest.raises(UnknownNodeError, match="nowhere"):
        drained("a nowhere")


@pytest.mark.parametrize(
    ("subject", "second", "expected"),
    [
        (running(), {}, ["BlockedByPod"]),
        (running(safe="true"), {}, ["BlockedByPod"]),
        (running(), {"selector": {}}, ["BlockedByPod"]),
        (running(), {"namespace": "other"}, []),
        (running(status={"phase": "Pending"}), {}, []),
        (running(meta={"deletionTimestamp": "2999-01-01T00:00:00Z"}), {}, []),
        (running(owner=("DaemonSet", "agent", "example.com/v1"), safe="true"), {}, []),
    ],
)
def test_a_running_pod_under_two_budgets_cannot_be_evicted(subject, second, expected):
    [a] = drained("a", subject, budget(5), budget(5, name="also", **second))

    assert codes(a) == [expected]
    assert all("default/also, default/web" in reason.message for reason in a.reasons)
