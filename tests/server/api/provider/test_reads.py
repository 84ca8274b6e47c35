"""The calls that change nothing, on an embedded cluster."""

import pytest
from grpc import StatusCode

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.kube.protobuf import node_from_wire, pod_to_wire
from tests.support.engine import decode
from tests.support.manifests import DRIVER, gpus, group, node, pod, resource_slice, rule, taint
from tests.support.server import Server

OPTIONS = {"scaleDownUnneededTime": "90s", "scaleDownUtilizationThreshold": 0.25, "maxNodeStartupTime": "20m"}
GROUPS = [
    group(
        minSize=1,
        hourlyPrice=8.0,
        options=OPTIONS,
        labels={"accelerator": "a100"},
        simulated={"initialSize": 2},
    ),
    group("team/cpu", devices=0, hourlyPrice=2.0, simulated={"initialSize": 1}),
    {"id": "unknown-shape", "maxSize": 3},
]
OBJECTS = [
    rule("freeze", driver=DRIVER, device="gpu-0"),
    node("foreign"),
    node("adopted", group="by-label", providerID=""),
    resource_slice("adopted", gpus(2, taints=[taint("gpu.nvidia.com/xid")])),
]
SECOND = 10**9


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = {"nodeGroups": GROUPS, "gpuLabel": "accelerator"}
    with Server(tmp_path_factory.mktemp("reads"), config=config, objects=OBJECTS) as server:
        yield server


def test_groups_come_from_the_configuration_and_from_labels(server):
    groups = server.call("NodeGroups").nodeGroups

    assert [(g.id, g.minSize, g.maxSize) for g in groups] == [
        ("by-label", 1, 1),
        ("gpu", 1, 10),
        ("team/cpu", 0, 10),
        ("unknown-shape", 0, 3),
    ]


def test_each_instance_leads_back_to_its_group(server):
    for id_, size in (("gpu", 2), ("team/cpu", 1)):
        instances = server.instances(id_)
        assert len(instances) == server.target(id_) == size
        for instance in instances:
            assert instance.status.instanceState == pb.InstanceStatus.instanceRunning
            assert server.call("NodeGroupForNode", node={"providerID": instance.id}).nodeGroup.id == id_


@pytest.mark.parametrize(
    ("asked", "owner"),
    [
        ({"name": "foreign", "providerID": "test://foreign"}, ""),
        ({}, ""),
        ({"name": "adopted"}, "by-label"),
        ({"name": "not-seen-yet", "labels": {"taintwise.dev/node-group": "gpu"}}, "gpu"),
        ({"name": "not-seen-yet", "labels": {"taintwise.dev/node-group": "nowhere"}}, ""),
        ({"name": "gpu-0", "labels": {"taintwise.dev/node-group": "by-label"}}, "gpu"),
    ],
)
def test_whose_node_it_is(server, asked, owner):
    assert server.call("NodeGroupForNode", node=asked).nodeGroup.id == owner


def test_a_node_without_a_provider_id_is_not_reported_as_an_unregistered_machine(server):
    assert [instance.id for instance in server.instances("by-label")] == [""]


def test_a_template_comes_in_the_fields_of_every_release(server):
    reply = server.call("NodeGroupTemplateNodeInfo", id="gpu")

    assert node_from_wire(reply.nodeInfo) == node_from_wire(reply.nodeBytes)
    assert str(server.template().node.allocatable["memory"]) == "256Gi"
    assert server.template_taints() == server.template_taints("by-label") == ["example.com/freeze"]


def test_a_group_without_a_template_gets_a_status_and_not_an_empty_reply(server):
    code, message = server.refusal("NodeGroupTemplateNodeInfo", id="unknown-shape")

    assert code == StatusCode.UNIMPLEMENTED
    assert "declare its `node`" in message


@pytest.mark.parametrize(
    "method", ["NodeGroupTargetSize", "NodeGroupNodes", "NodeGroupTemplateNodeInfo", "NodeGroupGetOptions"]
)
def test_an_unknown_group_is_not_found(server, method):
    assert server.refusal(method, id="nope") == (StatusCode.NOT_FOUND, "there is no node group 'nope'")


@pytest.mark.parametrize(
    "durations",
    [
        {
            "scaleDownUnneededTime": {"duration": 600 * SECOND},
            "MaxNodeProvisionTime": {"duration": 900 * SECOND},
        },
        {
            "scaleDownUnneededDuration": {"seconds": 600},
            "MaxNodeProvisionDuration": {"seconds": 900},
            "maxNodeStartupDuration": {},
        },
    ],
    ids=["1.34.1", "1.37"],
)
def test_options_override_some_defaults_and_repeat_the_others_in_both_forms(server, durations):
    defaults = {"scaleDownUtilizationThreshold": 0.5, "scaleDownGpuUtilizationThreshold": 0.6, **durations}

    options = server.call("NodeGroupGetOptions", id="gpu", defaults=defaults).nodeGroupAutoscalingOptions

    assert (options.scaleDownUtilizationThreshold, options.scaleDownGpuUtilizationThreshold) == (0.25, 0.6)
    assert options.scaleDownUnneededDuration.seconds == options.scaleDownUnneededTime.duration / SECOND == 90
    assert options.MaxNodeProvisionDuration.seconds == options.MaxNodeProvisionTime.duration / SECOND == 900
    assert options.maxNodeStartupDuration.seconds == 1200


def test_options_are_withheld_from_the_releases_that_they_would_harm_with_one_warning(server):
    for _ in range(2):
        code, _ = server.refusal(
            "NodeGroupGetOptions", id="gpu", defaults={"scaleDownUnneededDuration": {"seconds": 600}}
        )
        assert code == StatusCode.UNIMPLEMENTED

    assert server.process.log.count("options of group gpu are ignored") == 1


def test_a_group_that_overrides_nothing_leaves_the_defaults_alone(server):
    defaults = {"scaleDownUnneededTime": {"duration": SECOND}}

    assert (
        server.refusal("NodeGroupGetOptions", id="team/cpu", defaults=defaults)[0] == StatusCode.UNIMPLEMENTED
    )


PERIODS = [
    {"startTimestamp": {"seconds": 1000}, "endTimestamp": {"seconds": 2800}},
    {"startTime": {"seconds": 1000}, "endTime": {"seconds": 2800}},
]


@pytest.mark.parametrize("period", PERIODS, ids=["new", "old"])
def test_half_an_hour_of_a_node_or_of_its_template(server, period):
    simulated = {"name": "copy-1", "labels": server.template("team/cpu").node.labels}

    assert server.call("PricingNodePrice", node={"name": "gpu-0"}, **period).price == 4.0
    assert server.call("PricingNodePrice", node=simulated, **period).price == 1.0


def test_a_pod_costs_its_share_of_the_cheapest_group(server):
    wire = pod_to_wire(decode(pod("p", cpu="8")))

    assert server.call("PricingPodPrice", pod_bytes=wire.SerializeToString(), **PERIODS[0]).price == 0.25
    assert server.call("PricingPodPrice", pod=wire, **PERIODS[1]).price == 0.25


@pytest.mark.parametrize(
    ("method", "fields", "code"),
    [
        ("PricingNodePrice", {"node": {"name": "foreign"}}, StatusCode.NOT_FOUND),
        ("PricingNodePrice", {"node": {"name": "adopted"}}, StatusCode.UNIMPLEMENTED),
        (
            "PricingNodePrice",
            {"node": {"name": "gpu-0"}, "startTime": {"seconds": 9}},
            StatusCode.INVALID_ARGUMENT,
        ),
        ("PricingPodPrice", {"pod_bytes": b"\xff\xff"}, StatusCode.INVALID_ARGUMENT),
    ],
)
def test_a_price_that_cannot_be_given(server, method, fields, code):
    assert server.refusal(method, **fields)[0] == code


def test_the_gpu_label_is_empty_unless_configured(server, tmp_path):
    assert server.call("GPULabel").label == "accelerator"
    assert list(server.call("GetAvailableGPUTypes").gpuTypes) == ["a100"]
    with Server(tmp_path, config={"nodeGroups": GROUPS}) as plain:
        assert plain.call("GPULabel").label == ""
        assert not plain.call("GetAvailableGPUTypes").gpuTypes


def test_it_serves_on_after_cleanup(server):
    assert server.refusal("Cleanup") is None
    assert server.refusal("Refresh") is None
    assert server.target() == 2
