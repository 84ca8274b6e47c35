"""Times and quantities that an API server stores, however absurd, get an answer and leave no fault."""

import json
import re

import pytest

from taintwise_protos.k8s import node_pb2
from taintwise_server.cache.store import Store
from taintwise_server.kube.protobuf import node_from_wire
from taintwise_simulator.objects.codec import from_json
from taintwise_simulator.objects.meta import EARLIEST, LATEST
from taintwise_simulator.objects.node import Node
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.view.nodes import show_node
from tests.clients.cli.running import answer, printed, run, saved
from tests.support import manifests as m
from tests.support.engine import decode
from tests.support.server import Server

# The API server makes the years 10000 and -1 of the last two.
SENDABLE = [
    *("9999-12-31T23:59:59Z", "0001-01-01T00:00:01Z", "0000-01-01T00:00:00Z", "0500-01-01T00:00:00Z"),
    *("9999-12-31T23:59:59-23:00", "0000-01-01T00:00:00+10:00"),
]
TIMES = [*SENDABLE, "0001-01-01T00:00:00+10:00", "10000-01-01T22:59:59Z", "-0001-12-31T14:00:00Z"]
COMMANDS = [("plan",), ("groups",), ("devices",), ("init",), ("template", "gpu"), ("drain", "a", "b")]


def cluster(time=m.LONG_AGO, amount="32"):
    taint = m.taint("example.com/sick", "NoExecute") | {"timeAdded": time}
    devices = [device | {"capacity": {"memory": {"value": amount}}} for device in m.gpus(2)]
    freeze = m.rule("freeze", pool="b")
    freeze["spec"]["taint"] = taint
    room = m.ROOM | {"cpu": amount, "memory": amount, "example.com/nic": amount}
    return [
        *(m.node(name, group="gpu", since=time, room=room) for name in "ab"),
        m.node("tainted", group="gpu", since=time, taints=[taint]),
        m.resource_slice("a", devices),
        m.resource_slice("b", m.gpus(2, taints=[taint], tainted=1)),
        *(m.device_class(), m.claim_template(), freeze),
        m.pod("waits", {"creationTimestamp": time}, claim="one-gpu", cpu=amount),
        m.pod("runs", {"creationTimestamp": time, "namespace": "kube-system"}, nodeName="a", cpu=amount),
        m.pod("leaves", {"deletionTimestamp": time}, nodeName="b"),
        m.workload("DaemonSet", "agent", cpu=amount),
    ]


@pytest.mark.parametrize(
    "odd",
    [*({"time": time} for time in TIMES), *({"amount": q} for q in ("1e201", "1e5000", "9" * 400))],
    ids=lambda odd: str(*odd.values())[:25],
)
def test_every_command_answers(odd, tmp_path):
    config = saved(tmp_path / "c.json", {"newPodScaleUpDelay": "2000000h"})

    for command in COMMANDS:
        assert printed(*command, "--config", config, objects=cluster(**odd))
    assert printed("plan", objects=cluster(**odd))
    assert run("doctor", "-f", "-", stdin=json.dumps(cluster(**odd))).exit_code in (0, 1)


def test_a_huge_request_fits_nowhere_and_is_named_briefly():
    [result] = answer("plan", objects=[m.node("n", group="gpu"), m.pod("p", cpu="1e201")])["pods"]

    assert result["verdict"] == "CANNOT_FIT"
    assert any("1e201" in reason["message"] for reason in result["reasons"])


@pytest.mark.parametrize("time", TIMES)
def test_a_far_time_keeps_its_side_of_today(time):
    manifest, expected = m.node("n", since=time), LATEST if time[0] in "19" else EARLIEST

    for node in (decode(manifest), from_json(Node, json.dumps(manifest).encode())):
        assert node.metadata.creation_timestamp == node.ready_condition.last_transition_time == expected


@pytest.mark.parametrize(
    ("seconds", "expected"), [(2**62, LATEST), (253402300799, LATEST), (-(2**62), EARLIEST)]
)
def test_so_does_one_from_the_autoscaler(seconds, expected):
    message = node_pb2.Node(spec={"taints": [{"key": "a", "timeAdded": {"seconds": seconds}}]})

    assert node_from_wire(message).spec.taints[0].time_added == expected


@pytest.mark.parametrize("time", TIMES)
def test_the_view_shows_only_times_that_go_can_parse_and_leaves_other_text_alone(time):
    manifest, store = m.node("n", since=time), Store()
    manifest["metadata"]["annotations"] = {"example.com/until": time}
    manifest["status"]["conditions"][0]["lastHeartbeatTime"] = time
    store.put(decode(manifest), json.dumps(manifest, separators=(",", ":")).encode())

    shown = json.loads(show_node(store.body(Node, "n"), NodeState.TYPICAL))

    [ready] = shown["status"]["conditions"]
    for each in (
        ready["lastHeartbeatTime"],
        ready["lastTransitionTime"],
        shown["metadata"]["creationTimestamp"],
    ):
        assert re.match(r"\d{4}-", each)
    assert shown["metadata"]["annotations"] == {"example.com/until": time}


def test_a_server_on_a_cluster_that_stores_them_has_no_fault(control_plane, tmp_path):
    for index, time in enumerate(SENDABLE):
        control_plane.api.create(m.node(f"n{index}", group="gpu", since=time, room=m.ROOM | {"cpu": "1e201"}))
    control_plane.api.create(m.pod("huge", cpu="1e5000"), m.pod("bound", cpu="1e201", nodeName="n0"))

    with Server(tmp_path, "--kubeconfig", control_plane.kubeconfig) as server:
        server.call("Refresh")
        planned = answer("plan", "--server", server.address)

        assert server.target() == len(SENDABLE)
        assert ([each["pod"] for each in planned["pods"]], planned["warnings"]) == (["default/huge"], [])
        assert not re.search("Traceback|cannot decode", server.process.log)
