"""The grpc back end in front of a provider that is slow, failing or down."""

import asyncio
from functools import partial

import grpc
import pytest

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.app.ports import provider_service
from tests.support import manifests
from tests.support.live import until
from tests.support.programs import eventually
from tests.support.runtimes import ref, refusal, running, states, unregistered
from tests.support.server import Server


@pytest.fixture
def run(control_plane, upstream):
    return partial(running, control_plane.kubeconfig, backend=upstream.config())


def orders(upstream):
    return [(request.id, request.delta) for request in upstream.requests["NodeGroupIncreaseSize"]]


async def polled(upstream):
    goal = len(upstream.requests["NodeGroups"]) + 3
    await until(lambda: len(upstream.requests["NodeGroups"]) >= goal, "further polls")


async def test_a_failing_group_keeps_its_last_state_and_stops_no_other(upstream, run):
    upstream.add("gpu-0")
    async with run() as runtime:
        upstream.fail("NodeGroupNodes", "gpu")
        await until(lambda: "gpu" in runtime.group_faults, "the fault to show")
        assert "the cloud said no" in await refusal(runtime.scaler.increase("gpu", 1))
        assert "the cloud said no" in await refusal(runtime.scaler.delete("gpu", [ref(runtime, "gpu-0")]))
        assert states(runtime, "gpu") == ["RUNNING"]
        await runtime.scaler.increase("other", 1)

        upstream.before.clear()
        await until(lambda: not runtime.group_faults, "the fault to clear")
        await runtime.scaler.increase("gpu", 1)
    assert orders(upstream) == [("other", 1), ("gpu", 1)]


async def test_a_hanging_group_delays_no_read_and_no_other_group(upstream, run):
    upstream.add("gpu-0")
    async with run(backend=upstream.config(timeout="1h")) as runtime:
        for method in ("TargetSize", "Nodes", "TemplateNodeInfo", "GetOptions"):
            upstream.hang(f"NodeGroup{method}", "gpu")
        await polled(upstream)
        service = provider_service(runtime)
        asked = pb.NodeGroupNodesRequest(id="gpu")
        assert (await service.NodeGroupTargetSize(asked, None)).targetSize == 1
        assert len((await service.NodeGroupNodes(asked, None)).instances) == 1
        assert (await service.NodeGroupTemplateNodeInfo(asked, None)).nodeBytes
        options = runtime.backend.upstream.options(pb.NodeGroupAutoscalingOptionsRequest(id="gpu"))
        assert "has not answered" in await refusal(options)

        upstream.add("other-0", "other")
        await until(lambda: states(runtime, "other") == ["RUNNING"], "the other group to move on")
        await runtime.scaler.increase("other", 1)


async def test_a_provider_may_start_after_us_and_stop_before(upstream, run):
    upstream.__exit__()
    async with run() as runtime:
        assert not runtime.registry.groups
        assert upstream.address in runtime.group_faults[""]
        upstream.__enter__()
        await until(
            lambda: "gpu" in runtime.registry.groups and runtime.registry.template("gpu"), "the groups"
        )

        upstream.__exit__()
        await until(lambda: "gpu" in runtime.group_faults, "the fault to show")
        assert runtime.registry.template("gpu")
        assert "UNAVAILABLE" in await refusal(runtime.scaler.increase("gpu", 1))


@pytest.mark.parametrize("lands", [True, False])
async def test_an_unanswered_order_is_settled_by_the_target_size_and_never_repeated(upstream, run, lands):
    async with run() as runtime:
        upstream.fail("NodeGroupIncreaseSize", "gpu", grpc.StatusCode.DEADLINE_EXCEEDED)
        assert "may or may not" in await refusal(runtime.scaler.increase("gpu", 1))
        upstream.before.clear()
        await polled(upstream)
        assert "no known outcome" in await refusal(runtime.scaler.increase("gpu", 1))
        assert orders(upstream) == [("gpu", 1)]

        if lands:
            upstream.add("late")
        else:
            runtime.clock.skip(minutes=2)
        await until(lambda: not runtime.group_faults, "the doubt to end")
        assert runtime.scaler.group("gpu").target_size == int(lands)
        await runtime.scaler.increase("gpu", 1)


async def test_an_order_that_overtakes_a_slow_one_is_refused(upstream, run):
    async with run() as runtime:
        upstream.hang("NodeGroupIncreaseSize")
        first = asyncio.create_task(runtime.scaler.increase("gpu", 2))
        await until(lambda: orders(upstream), "the order to arrive")
        first.cancel()
        assert "still under way" in await refusal(runtime.scaler.increase("gpu", 2))
        upstream.released.set()
        await until(lambda: runtime.scaler.group("gpu").target_size == 2, "the order to show")
    assert orders(upstream) == [("gpu", 2)]


def test_an_order_under_way_is_not_repeated_after_kill_9(upstream, control_plane, tmp_path):
    upstream.hang("NodeGroupIncreaseSize")
    with Server(
        tmp_path, "--kubeconfig", control_plane.kubeconfig, config={"backend": upstream.config()}
    ) as server:
        first = server.stub.NodeGroupIncreaseSize.future(pb.NodeGroupIncreaseSizeRequest(id="gpu", delta=2))
        eventually(lambda: orders(upstream), "the order to arrive")
        server.restart()
        assert first.exception()
        assert "no known outcome" in server.refusal("NodeGroupIncreaseSize", id="gpu", delta=2)[1]
        upstream.released.set()
        eventually(lambda: server.target() == 2, "the order to show")
    assert orders(upstream) == [("gpu", 2)]


async def test_a_size_from_the_providers_cache_does_not_hide_an_order(upstream, run):
    upstream.stale_sizes["gpu"] = 0
    async with run() as runtime:
        await runtime.scaler.increase("gpu", 2)
        await polled(upstream)
        assert runtime.scaler.group("gpu").target_size == 2


async def test_an_order_that_was_decided_on_an_old_size_is_refused(upstream, run):
    async with run(backend=upstream.config(pollInterval="1h")) as runtime:
        upstream.add("by-someone-else", booted=False)
        assert "from 0 to 1" in await refusal(runtime.scaler.increase("gpu", 1))
    assert not orders(upstream)


async def test_no_unregistered_machine_goes_while_a_node_of_its_group_is_unaccounted_for(upstream, api, run):
    instance = upstream.add("i-1", booted=False)
    upstream.owners["stray"] = "gpu"
    api.create(manifests.node("foreign"), manifests.node("stray", providerID=""))
    async with run() as runtime:
        delete = partial(runtime.scaler.delete, "gpu", [unregistered(instance.id)])
        assert "providerID mismatch: Node stray" in await refusal(delete())
        upstream.owners.clear()
        await delete()
    assert upstream.machines() == []
