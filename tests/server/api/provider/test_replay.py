"""Plays the requests of stock autoscalers, recorded by tests/autoscaler/test_plain_provider.py."""

from collections import defaultdict

import pytest

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.kube.protobuf import node_from_wire
from tests.support.manifests import node
from tests.support.recorder import RECORDINGS, call_raw, load_recording
from tests.support.rig import simulated_group
from tests.support.server import Server

METHODS = pb.DESCRIPTOR.services_by_name["CloudProvider"].methods_by_name
GROUP = simulated_group(
    "cpu", devices=0, boot="1h", hourlyPrice=2.0, options={"scaleDownUtilizationThreshold": 0.4}
)


def parse(method, side, body):
    return getattr(pb, getattr(METHODS[method.rpartition("/")[2]], side).name).FromString(body)


@pytest.mark.parametrize(("release", "takes_options"), [("1.34", True), ("1.35", False), ("1.36", False)])
def test_a_run_from_zero_and_back(tmp_path, release, takes_options):
    calls = load_recording(RECORDINGS / f"{release}.jsonl")
    deletions = [
        parse(method, "input_type", body) for method, body, _ in calls if method.endswith("DeleteNodes")
    ]
    # The recorded nodes had names of their own, so they are there from the start. The order stays open.
    nodes = [
        node(ref.name, group="cpu", providerID=ref.providerID)
        for request in deletions
        for ref in request.nodes
    ]
    replies = defaultdict(list)

    with Server(tmp_path, config={"nodeGroups": [GROUP]}, objects=nodes) as server:
        for method, body, recorded_status in calls:
            status, reply = call_raw(server.channel, method, body)
            assert status.name == recorded_status, (method, reply)
            if status.name == "OK":
                replies[method.rpartition("/")[2]].append(parse(method, "output_type", reply))
        remaining = [instance.status.instanceState for instance in server.instances("cpu")]

    assert len(nodes) == 2
    assert remaining == [pb.InstanceStatus.instanceCreating] * 2
    assert {reply.nodeGroup.id for reply in replies["NodeGroupForNode"]} == {"", "cpu"}
    [template] = replies["NodeGroupTemplateNodeInfo"]
    assert str(node_from_wire(template.nodeInfo).allocatable["cpu"]) == "32"
    assert {reply.price for reply in replies["PricingNodePrice"]} == {2.0}
    assert 0.75 in {reply.price for reply in replies["PricingPodPrice"]}
    options = [reply.nodeGroupAutoscalingOptions for reply in replies["NodeGroupGetOptions"]]
    assert [(o.scaleDownUtilizationThreshold, o.MaxNodeProvisionTime.duration) for o in options] == (
        [(0.4, 900 * 10**9)] if takes_options else []
    )
