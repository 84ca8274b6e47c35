import grpc
import pytest
import yaml

from taintwise import Client, InvalidRequestError
from taintwise import messages as pb
from taintwise_protos.taintwise.v1.engine_pb2_grpc import EngineStub
from taintwise_server.api.services.engine import LARGEST_REQUEST
from tests.server.api.engine import scene
from tests.support.manifests import DRIVER, gpus, manifest, node, pod, resource_slice, rule, workload
from tests.support.server import Server

FREEZE = rule("freeze", driver=DRIVER)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    objects = [*scene.objects(), manifest("PriorityClass", "idle", value=-100)]
    with Server(tmp_path_factory.mktemp("server"), config=scene.CONFIG, objects=objects) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


def pods_of(plan):
    return {entry.pod.removeprefix("default/"): entry for entry in plan.pods}


def test_objects_count_for_one_request_only(server, client):
    before = client.plan()

    frozen = client.plan(objects=FREEZE)
    template = client.get_template("gpu", objects=FREEZE)

    assert pods_of(before)["one-gpu"].verdict == pb.VERDICT_FITS_NOW
    assert pods_of(frozen)["one-gpu"].verdict == pb.VERDICT_CANNOT_FIT
    assert [taint.source for taint in template.taints].count("freeze") == 4
    assert client.plan() == before
    assert server.template_taints() == ["example.com/freeze"]  # of the standing rule, on one device


def test_structs_and_text_mean_the_same(server, client):
    objects = [workload("Deployment", "more", 9, claim="one-gpu"), pod("numeric", cpu=2)]
    text = "\ufeff---\n" + yaml.safe_dump_all(objects)

    as_structs = EngineStub(server.channel).Plan(pb.PlanRequest(what_if={"objects": objects}))

    assert {"more-8", "numeric"} < pods_of(as_structs).keys()
    assert as_structs == client.plan(objects=text) == client.plan(objects=objects)


def test_an_object_replaces_the_one_of_its_name(client):
    smaller = pod("five", claim="one-gpu")

    assert pods_of(client.plan(objects=smaller))["five"].verdict != pb.VERDICT_CANNOT_FIT


def test_a_pod_gets_the_priority_of_the_clusters_class(client):
    idle = pods_of(client.plan(objects=pod("idle", priorityClassName="idle")))["idle"]

    assert [reason.code for reason in idle.reasons] == [pb.REASON_CODE_EXPENDABLE]


def test_a_labelled_node_joins_its_group(client):
    groups = client.list_node_groups(objects=[node("c", group="gpu"), resource_slice("c", gpus(1))])

    gpu = groups.node_groups[1]
    assert (gpu.target_size, gpu.typical + gpu.atypical) == (3, 3)


def test_a_rule_on_one_pool_makes_its_node_atypical(client):
    def state(**what_if):
        return client.get_template("gpu", **what_if).nodes[0].state

    assert (state(), state(objects=scene.EVICTING)) == (pb.NODE_STATE_TYPICAL, pb.NODE_STATE_ATYPICAL)


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (pod("p", cpu="lots"), 'Pod default/p: spec.containers[0].resources.requests.cpu is "lots"'),
        (rule("r", effect="NoSchedul"), 'spec.taint.effect is "NoSchedul"'),
        ({"metadata": {"name": "x"}}, "kind: it is missing"),
        ("a: [", "what_if, text 1: line"),
        ('{"a":' * 10**5, "levels deep"),
        ("cluster.yaml", "not a Kubernetes object"),
        ([pod("p"), pod("p", cpu="1")], "keep only one of the two"),
        (workload("Deployment", "d", 10**6), "at most 150000 pods"),
        (" " * LARGEST_REQUEST, "larger than 16 MiB"),
    ],
    ids=range(9),
)
def test_wrong_objects_are_refused_with_the_cause(client, objects, cause):
    with pytest.raises(InvalidRequestError) as refusal:
        client.plan(objects=objects)

    assert cause in str(refusal.value)
    assert refusal.value.code == "INVALID_ARGUMENT"


def test_bytes_that_are_no_request_are_refused(server):
    with pytest.raises(grpc.RpcError) as refusal:
        server.channel.unary_unary("/taintwise.v1.Engine/Plan")(b"\xff\xff")

    assert refusal.value.code() is grpc.StatusCode.INVALID_ARGUMENT
