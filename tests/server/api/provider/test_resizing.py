"""The calls that change a size, on an embedded cluster."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from taintwise_protos.autoscaler.externalgrpc_pb2 import InstanceStatus
from tests.support.manifests import group, node
from tests.support.programs import eventually
from tests.support.server import Server

SLOW = group("slow", minSize=1, maxSize=4, simulated={"initialSize": 2, "bootTime": "1h"})
FAST = group("fast", simulated={"initialSize": 1, "bootTime": "10ms"})
CONFIG = {"nodeGroups": [SLOW, FAST]}
INVALID, PRECONDITION = StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION


def ref(name):
    return {"name": name, "providerID": f"taintwise://{name.rpartition('-')[0]}/{name}"}


def states(server, id_):
    return sorted(instance.status.instanceState for instance in server.instances(id_))


@pytest.fixture(scope="module")
def unchanging(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("refusals"), config=CONFIG, objects=[node("foreign")]) as server:
        yield server


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, config=CONFIG) as server:
        yield server


@pytest.mark.parametrize(
    ("method", "fields", "code"),
    [
        ("IncreaseSize", {"id": "nope", "delta": 1}, StatusCode.NOT_FOUND),
        ("DecreaseTargetSize", {"id": "nope", "delta": -1}, StatusCode.NOT_FOUND),
        ("DeleteNodes", {"id": "nope", "nodes": [ref("slow-0")]}, StatusCode.NOT_FOUND),
        ("IncreaseSize", {"id": "slow", "delta": 0}, INVALID),
        ("IncreaseSize", {"id": "slow", "delta": -1}, INVALID),
        ("IncreaseSize", {"id": "slow", "delta": 3}, PRECONDITION),
        ("IncreaseSize", {"id": "slow", "delta": 2**31 - 1}, PRECONDITION),
        ("DecreaseTargetSize", {"id": "slow", "delta": 0}, INVALID),
        ("DecreaseTargetSize", {"id": "slow", "delta": 1}, INVALID),
        ("DecreaseTargetSize", {"id": "slow", "delta": -1}, PRECONDITION),
        ("DeleteNodes", {"id": "slow", "nodes": [ref("slow-0"), ref("slow-1")]}, PRECONDITION),
        ("DeleteNodes", {"id": "slow", "nodes": [ref("slow-0"), ref("fast-0")]}, INVALID),
        ("DeleteNodes", {"id": "slow", "nodes": [ref("slow-0"), {"name": "foreign"}]}, INVALID),
        ("DeleteNodes", {"id": "slow", "nodes": [{}]}, INVALID),
        ("DeleteNodes", {"id": "slow", "nodes": [ref("slow-0") | {"name": "slow-1"}]}, PRECONDITION),
    ],
)
def test_a_refused_change_changes_nothing(unchanging, method, fields, code):
    assert unchanging.refusal(f"NodeGroup{method}", **fields)[0] == code

    assert (unchanging.target("slow"), unchanging.target("fast")) == (2, 1)
    assert states(unchanging, "slow") == [InstanceStatus.instanceRunning] * 2


def test_an_order_is_recorded_at_once_and_can_be_withdrawn(server):
    server.call("NodeGroupIncreaseSize", id="slow", delta=2)
    assert server.target("slow") == 4
    assert states(server, "slow").count(InstanceStatus.instanceCreating) == 2

    server.call("NodeGroupDecreaseTargetSize", id="slow", delta=-1)
    [waiting] = [
        i.id for i in server.instances("slow") if i.status.instanceState == InstanceStatus.instanceCreating
    ]
    server.call("NodeGroupDeleteNodes", id="slow", nodes=[{"name": waiting, "providerID": waiting}])

    assert states(server, "slow") == [InstanceStatus.instanceRunning] * 2
    assert server.target("slow") == 2


def test_ordered_nodes_boot_and_exactly_the_named_one_is_deleted(server):
    server.call("NodeGroupIncreaseSize", id="fast", delta=2)
    eventually(lambda: states(server, "fast") == [InstanceStatus.instanceRunning] * 3, "the nodes to boot")
    others = [
        instance.id for instance in server.instances("fast") if instance.id != ref("fast-0")["providerID"]
    ]

    server.call("NodeGroupDeleteNodes", id="fast", nodes=[ref("fast-0"), ref("fast-0")])

    assert [instance.id for instance in server.instances("fast")] == others
    assert server.target("fast") == 2


def test_orders_at_the_same_moment_stay_within_the_maximum(server):
    with ThreadPoolExecutor(8) as pool:
        refusals = list(
            pool.map(lambda _: server.refusal("NodeGroupIncreaseSize", id="slow", delta=1), range(8))
        )

    assert refusals.count(None) == 2
    assert server.target("slow") == 4
