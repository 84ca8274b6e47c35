import logging
import threading
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from taintwise_protos.autoscaler import expander_pb2 as pb
from taintwise_protos.autoscaler.expander_pb2_grpc import ExpanderStub
from taintwise_server.api.services import expander
from taintwise_server.events.trail import Trail
from taintwise_server.kube.protobuf import node_to_wire, pod_to_wire
from taintwise_simulator.scale_up.expander import OptionJudge
from tests.simulator.scale_up.plans import BASICS, gpu_pods, offer
from tests.support.engine import cluster_of, decode
from tests.support.manifests import DRIVER, gpus, group, node, pod, resource_slice, rule
from tests.support.programs import eventually
from tests.support.server import Server

FREEZE = rule("freeze", driver=DRIVER)
PATIENT = SimpleNamespace(time_remaining=lambda: None, invocation_metadata=tuple)


def offering(pods, *group_ids, like=None, old_fields=False):
    pods, like = [pod_to_wire(decode(each)) for each in pods], node_to_wire(decode(like or node("copy")))
    if old_fields:
        options = [pb.Option(nodeGroupId=id_, nodeCount=1, pod=pods) for id_ in group_ids]
        return pb.BestOptionsRequest(options=options, nodeMap=dict.fromkeys(group_ids, like))
    pod_bytes = [each.SerializeToString() for each in pods]
    options = [pb.Option(nodeGroupId=id_, nodeCount=1, podBytes=pod_bytes) for id_ in group_ids]
    return pb.BestOptionsRequest(
        options=options, nodeBytesMap=dict.fromkeys(group_ids, like.SerializeToString())
    )


class Caller:
    def __init__(self, *objects, groups):
        self.cluster = cluster_of(*BASICS, *objects, groups=groups)
        self.noted = []
        self.trail = Trail(Mock(), lambda: True, lambda: self.cluster.now)
        self.service = expander.ExpanderService(lambda: self.cluster, self.noted.append, Mock(), self.trail)

    async def best(self, request):
        return [option.nodeGroupId for option in (await self.service.BestOptions(request, PATIENT)).options]


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(expander, "_MOST_SECONDS", 120)


@pytest.mark.parametrize("old_fields", [False, True])
async def test_a_veto_is_logged_and_counted(old_fields, caplog):
    caller = Caller(FREEZE, groups=[offer()])

    with caplog.at_level(logging.INFO):
        assert await caller.best(offering(gpu_pods(2), "gpu", old_fields=old_fields)) == []
        assert await caller.best(offering([pod("cpu")], "gpu", old_fields=old_fields)) == ["gpu"]
        assert (
            await caller.best(
                offering([pod("cpu")], "gpu", like=node("x", room={"pods": "1"}), old_fields=old_fields)
            )
            == []
        )

    assert caller.service.vetoes == {"gpu": 2}
    assert caller.noted == [{"gpu": 1}] * 3
    assert (
        "group gpu by 1: 8 of 8 devices carry example.com/freeze:NoSchedule from DeviceTaintRule freeze"
        in caplog.text
    )


@pytest.mark.parametrize(("uid", "best"), [("cached", []), ("recreated", ["gpu"])])
async def test_the_cached_pod_serves_only_if_it_has_the_same_uid(uid, best):
    caller = Caller(pod("p", {"uid": "cached"}, cpu="1000"), groups=[offer()])

    assert await caller.best(offering([pod("p", {"uid": uid})], "gpu")) == best


async def test_an_option_that_cannot_be_read_is_kept():
    request = offering(gpu_pods(1), "a", "b")
    request.options[1].podBytes.append(b"\xff\xff")

    assert await Caller(FREEZE, groups=[offer("a"), offer("b")]).best(request) == ["b"]


async def test_the_answer_does_not_wait_for_an_option_that_takes_too_long(monkeypatch):
    caller, release = Caller(FREEZE, groups=[offer("a"), offer("b")]), threading.Event()
    monkeypatch.setattr(OptionJudge, "judge", lambda *_: release.wait(120))
    monkeypatch.setattr(expander, "_MOST_SECONDS", 0.1)

    try:
        assert await caller.best(offering(gpu_pods(1), "a", "b")) == ["a", "b"]
    finally:
        release.set()
    assert not caller.service.vetoes


async def test_a_group_is_still_awaited_for_a_while_after_its_first_node_is_up():
    pods, dear = gpu_pods(16), offer("dear", price=12.0)
    caller = Caller(*pods, groups=[offer("cheap", price=8.0, state={"target_size": 1, "upcoming": 1}), dear])
    request, answers = offering(pods[8:], "dear"), []
    for seconds in (0, 10, 60):
        answers.append(await caller.best(request))
        groups = {"cheap": offer("cheap", price=8.0, state={"target_size": 1}), "dear": dear}
        caller.cluster = replace(
            caller.cluster, groups=groups, now=caller.cluster.now + timedelta(seconds=seconds)
        )
    answers.append(await caller.best(request))

    assert answers == [[], [], [], ["dear"]]


def test_serve_answers_a_request_beyond_grpcs_default_size(tmp_path):
    groups = [group("cheap", hourlyPrice=8.0), group("dear", hourlyPrice=12.0)]
    request = offering(gpu_pods(8, metadata={"annotations": {"padding": "x" * 400_000}}), "dear", "cheap")
    with Server(tmp_path, config={"nodeGroups": groups}, objects=list(BASICS)) as server:

        def best():
            return [
                option.nodeGroupId
                for option in ExpanderStub(server.channel).BestOptions(request, timeout=60).options
            ]

        assert request.ByteSize() > 4 * 2**20
        eventually(lambda: best() == ["cheap"], "an answer for which there was time")


async def test_a_node_that_finished_starting_a_moment_ago_still_counts_as_ordered():
    starting = offer(state={"target_size": 1, "upcoming": 1, "arriving": frozenset({"new"})})
    caller = Caller(node("new"), resource_slice("new", gpus(8)), groups=[starting])
    request = offering(gpu_pods(8), "gpu")
    assert await caller.best(request) == []

    caller.cluster = replace(caller.cluster, groups={"gpu": offer(state={"target_size": 1})})
    assert await caller.best(request) == []

    caller.cluster = replace(caller.cluster, now=caller.cluster.now + timedelta(minutes=1))
    assert await caller.best(request) == ["gpu"]


async def test_a_probe_is_answered_alike_but_not_counted():
    caller = Caller(FREEZE, groups=[offer()])
    probe = SimpleNamespace(
        time_remaining=lambda: None, invocation_metadata=lambda: [("taintwise-probe", "true")]
    )

    assert not (await caller.service.BestOptions(offering(gpu_pods(2), "gpu"), probe)).options
    assert not caller.service.vetoes


async def test_a_veto_in_every_loop_is_one_decision(caplog):
    caller = Caller(FREEZE, groups=[offer()])
    with caplog.at_level(logging.INFO):
        for pods in (1, 1, 2):
            await caller.best(offering(gpu_pods(pods), "gpu"))

    [veto] = caller.trail.decisions
    assert (veto.action, veto.node_group, veto.count, len(veto.pods)) == ("VETO", "gpu", 3, 2)
    assert "DeviceTaintRule freeze" in veto.reasons[0]
    assert caplog.text.count("vetoed") == 1
