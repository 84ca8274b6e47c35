"""`history` and `explain node/NAME`, on a server that has bought one node and refused to delete another."""

import pytest

from tests.clients.cli.running import answer, printed, run
from tests.server.events.test_decisions import pending
from tests.support import manifests as m
from tests.support.programs import eventually
from tests.support.server import Server

GROUPS = [m.group("team/gpu", hourlyPrice=8, simulated={"bootTime": "0s"}), m.group("old", devices=0)]
OBJECTS = [
    *(m.device_class(), m.claim_template(), pending("train")),
    *(m.node("busy", group="old", labels={"pool": "old"}), m.pod("job", nodeName="busy"), m.node("alone")),
]


@pytest.fixture(scope="module")
def at(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("history"), config={"nodeGroups": GROUPS}, objects=OBJECTS) as server:
        server.call("NodeGroupIncreaseSize", id="team/gpu", delta=1)
        for _ in range(3):
            server.refusal("NodeGroupDeleteNodes", id="old", nodes=[{"name": "busy"}])
        flags = ("--server", server.address)
        eventually(lambda: answer("history", *flags)["decisions"][0]["nodes"], "the order to have its node")
        yield flags


@pytest.mark.parametrize(
    ("words", "actions"),
    [
        ("", "SCALE_UP REFUSE"),
        ("team/gpu", "SCALE_UP"),
        ("node/busy", "REFUSE"),
        ("node/gone", ""),
        ("pod/train", "SCALE_UP"),
        ("pods/default/train", "SCALE_UP"),
        ("pod/train -n other", ""),
        ("-n default", "SCALE_UP"),
        ("--since 1h", "SCALE_UP REFUSE"),
        ("--since 2026-01-01", "SCALE_UP REFUSE"),
        ("--since 2999-01-01T00:00:00+02:00", ""),
    ],
)
def test_it_narrows_to_a_subject_and_a_time(at, words, actions):
    assert [each["action"] for each in answer("history", *words.split(), *at)["decisions"]] == actions.split()


@pytest.mark.parametrize(
    ("words", "complaint"), [("busy", "node/NAME"), ("--since yesterday", "such as 36h")]
)
def test_a_mistake_says_what_to_write(at, words, complaint):
    result = run("history", *words.split(), *at)
    assert (result.exit_code, complaint in result.output) == (2, True)


def test_the_table_tells_the_story(at):
    order, refusal = printed("history", *at).splitlines()[1:]

    assert all(
        part in order for part in ("ordered 1", "default/train waits", "Nodes: ", "Hourly cost: +8.00")
    )
    assert all(part in refusal for part in ("refused to delete busy", "default/job", "3 times"))


def test_a_node_says_why_it_is_there_and_what_keeps_it(at):
    [new] = answer("history", "team/gpu", *at)["decisions"][0]["nodes"]
    bought, busy, alone = (answer("explain", f"node/{name}", *at) for name in (new, "busy", "alone"))

    assert "pod default/train waits" in bought["origin"]
    assert (bought["state"], bought["removable"]) == ("TYPICAL", True)
    assert "no order in the history" in busy["origin"]
    assert [reason["subject"] for reason in busy["keptBy"]] == ["default/job"]
    assert (alone["state"], alone["removable"], "in no group" in alone["origin"]) == (None, False, True)
    assert "What keeps it: " in printed("explain", "no/busy", *at)
    assert run("explain", "node/gone", *at).exit_code == 2
