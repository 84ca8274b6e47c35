"""BestOptions with 20 options, and two pods to a node in all, each of 6 KB."""

from collections.abc import Iterator
from functools import cache
from random import Random

import grpc
import msgspec

from benchmarks.figures import Measure, Sample, require
from benchmarks.generator import pods
from benchmarks.generator.layout import GPUS, Group
from benchmarks.generator.workloads import Replica
from benchmarks.meters import timed
from benchmarks.stage import CHANNEL_OPTIONS, Stage
from taintwise_protos.autoscaler import expander_pb2 as pb
from taintwise_server.kube.protobuf import pod_to_wire
from taintwise_simulator.objects.codec import from_json
from taintwise_simulator.objects.pod import Pod

TIME = Measure("Expander", "s", at_most=0.5, grows=True)
_OPTIONS, _POD_BYTES = 20, 6000
_AUTOSCALERS_PATIENCE = 5


def sample(stage: Stage) -> Sample:
    request, best = _question(stage)
    stage.catch_up()
    trusted = grpc.ssl_channel_credentials((stage.server.handover / "tls.crt").read_bytes())
    flags = dict(flag.partition("=")[::2] for flag in (stage.server.handover / "flags").read_text().split())
    with grpc.secure_channel(flags["--grpc-expander-url"], trusted, CHANNEL_OPTIONS) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/grpcplugin.Expander/BestOptions"
        )
        seconds, reply = timed(lambda: call(request, timeout=_AUTOSCALERS_PATIENCE))
    kept = [option.nodeGroupId for option in pb.BestOptionsResponse.FromString(reply).options]
    require(kept == [best], f"the expander keeps only {best}, not {kept}")
    return {TIME: seconds}


@cache
def _question(stage: Stage) -> tuple[bytes, str]:
    """The encoded request, and the right answer. The cheapest group gets pods that it cannot run."""
    cluster, random = stage.cluster, Random(stage.cluster.seed)
    groups = sorted(
        random.sample([g for g in cluster.groups if not g.is_mig], _OPTIONS), key=lambda g: g.price
    )
    uids = {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in _stored_pods(stage)}
    request, rates = pb.BestOptionsRequest(), {}
    for group in groups:
        helps = group is not groups[0]
        eligible = list(_eligible(cluster.pending, group, suited=helps))
        offered = random.sample(eligible, len(cluster.pending) // _OPTIONS)
        offered.sort(key=lambda replica: -replica.workload.seats)  # so that they pack without gaps
        nodes = -(-sum(replica.workload.seats for replica in offered) // GPUS) if helps else 1
        request.options.add(
            nodeGroupId=group.id, nodeCount=nodes, podBytes=[_encode(r, uids) for r in offered]
        )
        request.nodeBytesMap[group.id] = stage.server.call("NodeGroupTemplateNodeInfo", id=group.id).nodeBytes
        if helps:
            rates[group.id] = group.price * nodes / len(offered)
    return request.SerializeToString(), min(rates, key=rates.__getitem__)


def _eligible(pending: list[Replica], group: Group, *, suited: bool) -> Iterator[Replica]:
    for replica in pending:
        kind = replica.workload
        if kind.seats and not (kind.hopeless or kind.apart) and kind.suits(group) is suited:
            yield replica


def _stored_pods(stage: Stage) -> list[dict[str, dict[str, str]]]:
    """A real server has given them other uids than the generator did."""
    return list(stage.source.api.list("Pod")) if stage.is_real else []


def _encode(replica: Replica, uids: dict[str, str]) -> bytes:
    """The fields that our messages lack are made up for by one that no message has."""
    manifest = pods.pod(replica)
    metadata = manifest["metadata"]
    metadata["uid"] = uids.get(metadata["name"], metadata["uid"])
    body = msgspec.json.encode(manifest)
    known = pod_to_wire(from_json(Pod, body)).SerializeToString()
    filler = (body * 2)[: _POD_BYTES - len(known)]
    return known + bytes([15 << 3 | 2, len(filler) & 127 | 128, len(filler) >> 7]) + filler
