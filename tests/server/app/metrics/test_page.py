import re

import pytest

from taintwise_protos.autoscaler import expander_pb2, expander_pb2_grpc
from taintwise_server.kube.protobuf import pod_to_wire
from tests.server.app.observed import ObservedServer
from tests.support import manifests as m
from tests.support.engine import decode
from tests.support.programs import ROOT, eventually

ODD_GROUP = 'team/"a"\\'
OBJECTS = [
    m.node("sick", group="gpu"),
    m.resource_slice("sick", m.gpus(4, taints=[m.taint("gpu.nvidia.com/xid")], tainted=2)),
    m.node("noted", group="gpu"),
    m.resource_slice("noted", m.gpus(4, taints=[m.taint("example.com/note", "None")])),
    m.node("cordoned", group="gpu", unschedulable=True),
    m.resource_slice("cordoned", m.gpus(4)),
    m.rule("repair", "example.com/repair", pool="sick", device="gpu-1"),
    m.rule("reserve", "example.com/reserved", device="gpu-3"),
]
CONFIG = {
    "brake": {"failures": 1, "usableWithin": "1s"},
    "nodeGroups": [
        m.group(devices=4),
        m.group("broken", simulated={"bootTime": "0s", "absentDrivers": [m.DRIVER]}),
        m.group(ODD_GROUP, devices=1, labels={}),
    ],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ObservedServer(tmp_path_factory.mktemp("metrics"), config=CONFIG, objects=OBJECTS) as server:
        yield server


def test_devices_are_counted_with_the_rules_applied(server):
    devices = {
        s: server.metric("group_devices", group="gpu", state=s) for s in ("usable", "tainted", "unavailable")
    }
    keys = ("gpu.nvidia.com/xid", "example.com/repair", "example.com/reserved", "example.com/note")

    assert devices == {"usable": 4, "tainted": 5, "unavailable": 3}
    assert [server.metric("group_device_taints", key=key) for key in keys] == [2, 1, 3, None]
    assert server.metric("group_nodes", group="gpu") == 3
    assert server.metric("group_devices", group=ODD_GROUP, state="usable") == 0
    assert server.metric("template_taint_decisions", group="gpu", action="added", cause="rule") == 1


def test_calls_are_counted_by_their_status(server):
    for group in ("gpu", "gpu", "absent"):
        server.refusal("NodeGroupNodes", id=group)

    counts = [
        server.metric("calls_total", method="NodeGroupNodes", code=c) for c in ("OK", "NOT_FOUND", "UNKNOWN")
    ]
    assert counts == [2, 1, 0]
    assert server.metric("call_duration_seconds_count", method="NodeGroupNodes") == 3
    assert server.metric("call_duration_seconds_sum", method="NodeGroupNodes") > 0


def test_a_veto_is_counted(server):
    too_big = pod_to_wire(decode(m.pod("big", cpu="999"))).SerializeToString()
    option = expander_pb2.Option(nodeGroupId="gpu", nodeCount=1, podBytes=[too_big])
    assert server.metric("expander_vetoes_total", group="gpu") == 0

    expander_pb2_grpc.ExpanderStub(server.channel).BestOptions(
        expander_pb2.BestOptionsRequest(options=[option])
    )

    assert server.metric("expander_vetoes_total", group="gpu") == 1


def test_the_spending_brake_shows(server):
    assert server.metric("brake_engaged", group="broken") == 0

    server.call("NodeGroupIncreaseSize", id="broken", delta=1)

    eventually(lambda: server.metric("brake_engaged", group="broken"), "the brake")
    assert server.metric("brake_engagements_total") == server.metric("group_target_size", group="broken") == 1
    assert "orders are refused until" in server.faults("brake")["broken"]


def test_the_manual_lists_exactly_the_metrics(server):
    served = {f.name + ("_total" if f.type == "counter" else "") for f in server.families()}
    listed = re.findall(r"^\| `(taintwise_\w+)`", (ROOT / "docs/operations.md").read_text(), re.M)

    assert set(listed) == {name for name in served if name.startswith("taintwise_")}
