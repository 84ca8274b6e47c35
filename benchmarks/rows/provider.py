"""The calls of one autoscaler loop, one after another, against taintwise and against an empty server."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import grpc
from google.protobuf.message import Message

from benchmarks.figures import Measure, Sample, require
from benchmarks.generator import nodes
from benchmarks.generator.cluster import Generated
from benchmarks.generator.layout import Host
from benchmarks.idle_provider import SERVICE, Answers, subject_of
from benchmarks.meters import timed
from benchmarks.sources import helper_process
from benchmarks.stage import CHANNEL_OPTIONS, Stage
from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.kube.protobuf import node_from_wire
from tests.support.programs import free_port

TIME = Measure("One loop of provider calls", "s", grows=True)
RATIO = Measure("One loop of provider calls, to an empty server's", "times", at_most=1.2)
_PARTS = 10  # the two servers take turns this often in a loop


class Call(NamedTuple):
    """Encoded beforehand, so that the client's own work hides as little as possible."""

    method: str
    subject: str
    request: bytes


def sample(stage: Stage) -> Sample:
    calls, answers, ours, theirs = loop_calls(stage.cluster), Answers(), 0.0, 0.0
    with idle_provider(stage) as address, grpc.insecure_channel(address, CHANNEL_OPTIONS) as empty:
        ask(empty, calls[:100])
        size = -(-len(calls) // _PARTS)
        for part in (calls[start : start + size] for start in range(0, len(calls), size)):
            theirs += timed(lambda: ask(empty, part))[0]  # noqa: B023
            seconds, answered = timed(lambda: ask(stage.channel, part))  # noqa: B023
            ours, answers = ours + seconds, answers | answered
    _check(stage.cluster, answers)
    return {TIME: ours, RATIO: ours / theirs}


@contextmanager
def idle_provider(stage: Stage, *arguments: object) -> Iterator[str]:
    port = free_port()
    with helper_process("idle_provider", stage.directory, port, port, *arguments):
        yield f"127.0.0.1:{port}"


@cache
def loop_calls(cluster: Generated) -> list[Call]:
    calls = [_call("Refresh", pb.RefreshRequest()), _call("NodeGroups", pb.NodeGroupsRequest())]
    calls += map(node_call, cluster.hosts)
    for id_ in (group.id for group in cluster.groups):
        calls += [
            _call("NodeGroupTargetSize", pb.NodeGroupTargetSizeRequest(id=id_)),
            _call("NodeGroupNodes", pb.NodeGroupNodesRequest(id=id_)),
            _call("NodeGroupGetOptions", pb.NodeGroupAutoscalingOptionsRequest(id=id_)),
            _call("NodeGroupTemplateNodeInfo", pb.NodeGroupTemplateNodeInfoRequest(id=id_)),
        ]
    return calls


def node_call(host: Host) -> Call:
    node = pb.ExternalGrpcNode(
        providerID=nodes.provider_id(host),
        name=host.name,
        labels=nodes.labels(host),
        annotations=nodes.annotations(host),
    )
    return _call("NodeGroupForNode", pb.NodeGroupForNodeRequest(node=node))


def stub(channel: grpc.Channel, method: str) -> "grpc.UnaryUnaryMultiCallable[bytes, bytes]":
    return channel.unary_unary(f"/{SERVICE.full_name}/{method}")


def ask(channel: grpc.Channel, calls: list[Call]) -> Answers:
    stubs, answers = {method.name: stub(channel, method.name) for method in SERVICE.methods}, Answers()
    for method, subject, request in calls:
        try:
            answers[method, subject] = stubs[method](request)
        except grpc.RpcError as error:
            require(error.code() is grpc.StatusCode.UNIMPLEMENTED, f"{method} succeeds: {error.details()}")
            answers[method, subject] = None
    return answers


def check_owner(host: Host, reply: bytes | None) -> None:
    owner = pb.NodeGroupForNodeResponse.FromString(reply or b"").nodeGroup.id
    require(owner == host.group.id, f"{host.name} is in {host.group.id}")


def _call(method: str, request: Message) -> Call:
    return Call(method, subject_of(request), request.SerializeToString())


def _check(cluster: Generated, answers: Answers) -> None:
    for host in cluster.hosts:
        check_owner(host, answers["NodeGroupForNode", host.name])
    for group in cluster.groups:
        listed = pb.NodeGroupNodesResponse.FromString(answers["NodeGroupNodes", group.id] or b"").instances
        expected = {nodes.provider_id(host) for host in cluster.hosts if host.group is group}
        require({instance.id for instance in listed} == expected, f"{group.id} lists its machines")
        template = answers["NodeGroupTemplateNodeInfo", group.id] or b""
        labels = node_from_wire(pb.NodeGroupTemplateNodeInfoResponse.FromString(template).nodeBytes).labels
        require(labels.get(nodes.POOL_LABEL) == group.id, f"{group.id} has its own template")
