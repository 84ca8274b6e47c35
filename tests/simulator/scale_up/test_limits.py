import pytest

from taintwise_server.config.loader import ConfigSource
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.scale_up.limits import headroom_for_autoscaler, headroom_for_us
from taintwise_simulator.templates.states import Assessment, NodeState
from tests.simulator.scale_up.plans import offer
from tests.support.engine import cluster_of
from tests.support.manifests import ROOM, node, taint
from tests.support.runtimes import config_of

H100 = {"labels": {"accelerator": "h100"}, "room": ROOM | {"nvidia.com/gpu": "8"}}


def members(state=NodeState.TYPICAL, *names, **fields):
    return {"nodes": dict.fromkeys(names, Assessment(state)), "target_size": len(names), **fields}


def headrooms(limits, *objects, groups=None, release="1.36"):
    """The nodes that the autoscaler may order, and those that we may."""
    settings = {"limits": limits, "autoscalerVersion": release}
    cluster = cluster_of(*objects, groups=groups or [offer(**H100)], settings=settings)
    found = (count(cluster, "gpu", "accelerator") for count in (headroom_for_autoscaler, headroom_for_us))
    return tuple(each and each.nodes for each in found)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, (None, 1000)),
        ({"maxNodesTotal": 4}, (3, 3)),
        ({"maxNodesTotal": 1}, (0, 0)),
        ({"maxNodesPerScaleup": 2}, (None, 2)),
        ({"coresTotal": 127}, (2, 2)),
        ({"coresTotal": "64:128"}, (3, 3)),
        ({"coresTotal": "0:0"}, (0, 0)),
        ({"memoryTotal": 1024}, (3, 3)),
        ({"gpuTotal": ["h100:0:31"]}, (2, 2)),
        ({"gpuTotal": ["a100:0:0"]}, (None, 1000)),
        ({"maxNodesTotal": 9, "memoryTotal": 512, "coresTotal": 999}, (1, 1)),
        ({"maxNodesPerScaleup": 20_000}, (None, 9999)),
    ],
)
def test_each_limit_counts_the_nodes_outside_the_groups_too(limits, expected):
    assert headrooms(limits, node("other", **H100)) == expected


def test_the_limit_that_binds_is_named():
    settings = {"limits": {"maxNodesTotal": 9, "gpuTotal": ["h100:0:8"]}}
    cluster = cluster_of(groups=[offer(**H100)], settings=settings)

    assert headroom_for_us(cluster, "gpu", "accelerator").limit.name == "limits.gpuTotal for h100"


def test_other_groups_orders_count_and_a_starting_node_counts_once():
    state = members(NodeState.STARTING, "a", target_size=3, upcoming=3, arriving=frozenset({"a"}))
    groups = [offer(**H100), offer("other", state=state, **H100)]

    assert headrooms({"maxNodesTotal": 5}, node("a"), groups=groups) == (2, 2)
    assert headrooms({"gpuTotal": ["h100:0:32"]}, node("a"), groups=groups) == (1, 1)


def test_an_order_that_nobody_expects_any_longer_holds_back_only_us():
    groups = [offer(), offer("other", state={"target_size": 2, "upcoming": 0})]

    assert headrooms({"maxNodesTotal": 3}, groups=groups) == (3, 1)


@pytest.mark.parametrize(
    ("fields", "release", "counted"),
    [
        ({"ready": "False"}, "1.34", False),
        ({"unschedulable": True}, "1.34", False),
        ({"ready": "False"}, "1.35", True),
        ({"taints": [taint("ToBeDeletedByClusterAutoscaler")]}, "1.36", False),
    ],
)
def test_a_node_that_the_autoscaler_may_not_count_holds_back_only_us(fields, release, counted):
    assert headrooms({"maxNodesTotal": 3}, node("a", **fields), release=release) == (3 - counted, 2)


def test_the_autoscaler_may_size_a_group_by_any_of_its_nodes():
    groups = [offer(state=members(NodeState.ATYPICAL, "small"))]

    assert headrooms({"coresTotal": 96}, node("small", room=ROOM | {"cpu": "16"}), groups=groups) == (5, 2)


def test_cores_are_rounded_up_and_virtual_nodes_have_none():
    nodes = node("a", room={"cpu": "100m"}), node("virtual", labels={"type": "virtual-kubelet"})

    assert headrooms({"coresTotal": 64}, *nodes) == (1, 1)
    assert headrooms({"coresTotal": 65}, *nodes) == (2, 2)


def test_the_autoscaler_may_bring_a_group_to_its_minimum():
    assert headrooms({"maxNodesTotal": 2}, node("a"), node("b"), groups=[offer(minSize=2)]) == (2, 0)


@pytest.mark.parametrize(
    "limits",
    [
        {"coresTotal": "320"},
        {"coresTotal": ""},
        {"coresTotal": "9:8"},
        {"memoryTotal": "512Gi"},
        {"maxNodesTotal": -1},
        {"gpuTotal": ["h100:8"]},
        {"gpuTotal": [":0:8"]},
        {"gpuTotal": ["a\n--v=9:0:8"]},
        {"gpuTotal": ["h100:0:8", "h100:0:16"]},
    ],
)
def test_a_limit_that_the_autoscaler_would_not_take_is_refused(limits):
    with pytest.raises(FieldError) as caught:
        config_of(limits=limits)

    assert caught.value.field == f"limits.{next(iter(limits))}"


def test_a_range_without_quotes_is_not_a_number_in_base_60(tmp_path):
    (tmp_path / "config.yaml").write_text("limits:\n  coresTotal: 8:40\n")

    assert list(ConfigSource(str(tmp_path / "config.yaml")).load().limits.flags()) == [
        ("cores-total", "8:40")
    ]
