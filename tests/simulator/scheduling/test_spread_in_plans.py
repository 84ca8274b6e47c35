"""Spread and affinity refuse a node only until other pods are placed."""

from collections import Counter

import pytest

from taintwise_simulator.scale_up.plan import plan
from tests.simulator.scheduling.cases import labelled, required, spread
from tests.support.engine import cluster_of, node_group
from tests.support.manifests import node, pod

ROOM = {"cpu": "4", "memory": "8Gi", "pods": "110"}
SETTINGS = {"bypassedSchedulerNames": ["default-scheduler"]}


def group_in(zone, **fields):
    template = node("new", labels={"zone": zone}, room=ROOM)
    return node_group(
        {"id": zone, "minSize": 0, "maxSize": 9, "node": template, "resourceSlices": []}, **fields
    )


@pytest.mark.parametrize(("upcoming", "bought"), [(0, {"c": 1}), (1, {})])
def test_existing_nodes_are_used_again_once_a_zone_has_caught_up(upcoming, bought):
    nodes = [node(zone, labels={"zone": zone}, room=ROOM) for zone in "abc"]
    pods = [
        pod(f"p{n}", labelled("web"), cpu="1", topologySpreadConstraints=spread("zone", "web"))
        for n in range(12)
    ]
    groups = [group_in("a"), group_in("b"), group_in("c", upcoming=upcoming, target_size=upcoming)]

    result = plan(
        cluster_of(*nodes, pod("full", cpu="4", nodeName="c"), *pods, groups=groups, settings=SETTINGS)
    )

    assert {up.node_group: up.nodes for up in result.scale_ups} == bought
    assert Counter(p.node for p in result.pods) == {"a": 4, "b": 4, "": 4}
    assert Counter((p.verdict, p.node_group) for p in result.pods) == {
        ("FITS_NOW", ""): 2,
        ("NEEDS_NODES", "c"): 10,
    }


def test_a_pod_follows_its_affinity_to_an_existing_node_that_no_group_could_replace():
    large = node("large", labels={"zone": "a", "size": "large"}, room=ROOM | {"cpu": "1"})
    follower = pod(
        "web", cpu="1", nodeSelector={"size": "large"}, affinity=required("podAffinity", "zone", "db")
    )

    result = plan(
        cluster_of(
            large, pod("db", labelled("db"), cpu="2"), follower, groups=[group_in("a")], settings=SETTINGS
        )
    )

    assert [(p.verdict, p.node, p.node_group) for p in result.pods] == [
        ("NEEDS_NODES", "", "a"),
        ("NEEDS_NODES", "large", "a"),
    ]
