"""The new nodes that would complete a domain."""

import dataclasses

import pytest
from msgspec.structs import replace

from taintwise_simulator.templates.states import Assessment, NodeState
from tests.simulator.topology.gangs import (
    HOST,
    IN_A_RACK,
    RACK,
    flavor,
    host,
    job,
    labels,
    placed,
    pod_set,
    workload,
)
from tests.support import manifests
from tests.support.engine import base_template_of, node_group
from tests.support.manifests import DRIVER, ROOM, rule, taint

RACKS = [host("a", "r1"), host("b", "r2"), host("c", "r2")]


def group(id_, rack, cpu=4, state=None, **entry):
    entry = manifests.group(id_, **{"labels": labels(rack), "room": ROOM | {"cpu": str(cpu)}, **entry})
    return node_group(entry, **(state or {}))


def bought(answer):
    assert not answer.fits
    assert answer.domains == ()
    return {each.node_group: each.nodes for each in answer.scale_ups}


CASES = {
    "the rack that lacks the least": (job(12), [group("one", "r1"), group("two", "r2")], {"two": 1}),
    "larger nodes beat a fuller rack": (job(20), [group("one", "r1", 16), group("two", "r2")], {"one": 1}),
    "a rack that has no node yet": (job(9), [group("three", "r3")], {"three": 3}),
    "the cheaper of equals": (
        job(12),
        [group("dear", "r2", hourlyPrice=9), group("fair", "r2", hourlyPrice=5), group("any", "r2")],
        {"fair": 1},
    ),
    "two groups in one rack": (
        job(20),
        [group("big", "r2", 8, maxSize=1), group("two", "r2")],
        {"big": 1, "two": 1},
    ),
    "one group before two": (job(32), [group("p", "r2", maxSize=3), group("q", "r2")], {"q": 6}),
    "preferred takes any rack": (job(13, {"preferred-topology": RACK}), [group("three", "r3")], {"three": 1}),
    "one host": (
        job(6, {"required-topology": HOST}),
        [group("two", "r2"), group("big", "r1", 8)],
        {"big": 1},
    ),
    "slices waste odd room": (
        job(12, {**IN_A_RACK, "slice-required-topology": HOST, "slice-size": "3"}),
        [group("two", "r2", 5)],
        {"two": 2},
    ),
    "devices limit a new node": (job(5, claim="one-gpu"), [group("two", "r2", devices=2)], {"two": 3}),
    "a later PodSet uses what is left": (
        workload(pod_set("x", 1, cpu="5"), pod_set("y", 1, cpu="5")),
        [group("big", "r1", 16)],
        {"big": 1},
    ),
}


@pytest.mark.parametrize(("gang", "groups", "expected"), CASES.values(), ids=CASES)
def test_the_fewest_new_nodes(gang, groups, expected):
    assert bought(placed(gang, *RACKS, groups=groups)) == expected


def test_the_answer_names_the_domain_and_the_cost():
    answer = placed(job(13), *RACKS, groups=[group("two", "r2", hourlyPrice=2.5)])
    assert (answer.pod_sets[0].within, answer.scale_ups[0].hourly_cost) == (("b1", "r2"), 5)


def spanning_racks():
    learned = replace(base_template_of(manifests.group(labels=labels("r2"))), learned_from="c")
    members = dict.fromkeys("abc", Assessment(NodeState.TYPICAL))
    return dataclasses.replace(group("wide", "r2", state={"nodes": members}), base_template=learned)


@pytest.mark.parametrize(
    ("useless", "code"),
    [
        (group("g", "r2", labels={"pool": "gpu"}), "TOPOLOGY_LABEL"),
        (spanning_racks(), "TOPOLOGY_LABEL"),
        (group("g", "r2", taints=[taint("reserved")]), "NODE_TAINT"),
        (group("g", "r2", state={"target_size": 9}), "MAX_SIZE"),
        (group("g", "r2", labels=labels("r2") | {"pool": "cpu"}), None),
    ],
    ids=["no rack label", "any rack", "tainted", "nearly full", "another flavor"],
)
def test_groups_that_cannot_help(useless, code):
    answer = placed(job(16), *RACKS, groups=[useless])
    assert (bought(answer), [reason.code for reason in answer.reasons]) == ({}, [code] if code else [])


def test_a_label_that_differs_on_every_machine_promises_no_domain():
    clique = "nvidia.com/gpu.clique"
    groups = [group("g", "r1", labels={"pool": "gpu", clique: "7"})]
    assert bought(placed(job(2, {"required-topology": clique}), levels=(clique, HOST), groups=groups)) == {}


def test_nothing_is_bought_under_a_rule_that_taints_new_nodes():
    answer = placed(job(1, claim="one-gpu"), rule("freeze", driver=DRIVER), groups=[group("g", "r1")])
    assert (bought(answer), [(r.node_group, r.rule) for r in answer.reasons]) == ({}, [("g", "freeze")])


def test_the_flavor_tolerates_for_new_nodes_too():
    tolerant = flavor(tolerations=[{"operator": "Exists"}])
    assert bought(placed(job(1), tolerant, groups=[group("g", "r1", taints=[taint("reserved")])])) == {"g": 1}


def test_daemon_sets_take_their_share_of_a_new_node():
    agent = manifests.workload("DaemonSet", "agent", cpu="2")
    assert bought(placed(job(4), agent, groups=[group("g", "r1")])) == {"g": 2}


@pytest.mark.parametrize(("count", "expected"), [(12, {}), (16, {"two": 1})])
def test_ordered_nodes_are_not_bought_again(count, expected):
    answer = placed(job(count), *RACKS, groups=[group("two", "r2", state={"upcoming": 1, "target_size": 1})])
    assert (bought(answer), answer.awaited_nodes) == (expected, 1)


def test_nothing_is_bought_for_a_gang_that_fits():
    answer = placed(job(8), *RACKS, groups=[group("two", "r2")])
    assert (answer.fits, answer.scale_ups) == (True, ())
