"""Requests that would take a busy machine, and must never reach the provider."""

import grpc
import pytest

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.groups.resize.guards import NodeRef
from taintwise_server.groups.resize.scaler import placeholders
from taintwise_simulator.objects.codec import from_json
from tests.server.groups.providers import add_busy, polled, writes
from tests.support import manifests
from tests.support.infrastructure import mark_drained, occupy
from tests.support.runtimes import ref, refusal, seen, unregistered


@pytest.mark.parametrize("owner", ["gpu", None])
@pytest.mark.parametrize("minutes", [0, 60])
async def test_a_decrease_counts_the_nodes_that_the_provider_does_not_list(upstream, run, owner, minutes):
    add_busy(upstream, 3)
    del upstream.instances["gpu"][1:]
    upstream.stale_sizes["gpu"] = 3
    upstream.owners = {f"busy-{index}": owner for index in range(3) if owner}
    async with run() as runtime:
        runtime.clock.skip(minutes=minutes)
        why = await refusal(runtime.scaler.decrease_target("gpu", -2))
        assert "lists 1 machines and may have 2 more, such as busy-1" in why
        orders = [unregistered(i.id) for i in placeholders(runtime.scaler.group("gpu"))]
        assert "could remove one" in await refusal(runtime.scaler.delete("gpu", orders))
    assert writes(upstream) == []


@pytest.mark.parametrize(("minutes", "why"), [(0, "does not show the last change"), (3, "has 2 nodes")])
async def test_an_order_that_the_provider_took_back_is_not_withdrawn_again(upstream, run, minutes, why):
    add_busy(upstream, 2)
    upstream.NodeGroupIncreaseSize = lambda _: None
    async with run() as runtime:
        await runtime.scaler.increase("gpu", 1)
        runtime.clock.skip(minutes=minutes)
        assert why in await refusal(runtime.scaler.decrease_target("gpu", -1))
    assert writes(upstream) == [1]


async def test_a_target_is_not_lowered_while_a_machine_launches(upstream, run):
    add_busy(upstream, 1)
    launching = upstream.add("new", booted=False)
    async with run() as runtime:
        assert "is launching" in await refusal(runtime.scaler.decrease_target("gpu", -1))
        launching.status.errorInfo.errorCode = "NoCapacity"
        await runtime.scaler.decrease_target("gpu", -1)
    assert upstream.machines() == ["busy-0"]


async def test_an_order_with_no_machine_is_withdrawn_through_its_placeholder(upstream, run):
    add_busy(upstream, 1)
    upstream.NodeGroupIncreaseSize = lambda _: upstream.stale_sizes.update(gpu=3)
    upstream.NodeGroupDecreaseTargetSize = lambda _: upstream.stale_sizes.clear()
    async with run() as runtime:
        await runtime.scaler.increase("gpu", 2)
        await polled(upstream)
        orders = [unregistered(i.id) for i in placeholders(runtime.scaler.group("gpu"))]
        assert "may be launching" in await refusal(runtime.scaler.delete("gpu", orders))
        runtime.clock.skip(minutes=15)
        await runtime.scaler.delete("gpu", orders)
        assert placeholders(runtime.scaler.group("gpu")) == []
    assert writes(upstream) == [2, -2]


async def test_a_pod_that_starts_after_the_autoscalers_taint_keeps_its_node(upstream, api, run):
    upstream.add("gpu-0")
    mark_drained(api, "gpu-0")
    held = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}
    async with run() as runtime:
        await seen(runtime, api.create(manifests.pod("late", held, nodeName="gpu-0")))
        assert "default/late" in await refusal(runtime.scaler.delete("gpu", [ref(runtime, "gpu-0")]))
    assert writes(upstream) == []


async def test_a_busy_node_that_is_being_deleted_keeps_its_machine(upstream, api, run):
    add_busy(upstream, 1)
    api.patch("Node", "busy-0", {"metadata": {"finalizers": ["example.com/hold"]}})
    api.delete("Node", "busy-0")
    try:
        async with run() as runtime:
            why = await refusal(runtime.scaler.delete("gpu", [ref(runtime, "busy-0")]))
    finally:
        api.patch("Node", "busy-0", {"metadata": {"finalizers": None}})
    assert ("was not drained" in why, writes(upstream)) == (True, [])


@pytest.mark.parametrize(
    ("node", "lookup"),
    [
        ({"conditions": {"DiskPressure": "True"}}, "gpu"),
        ({"ready": "Unknown"}, "gpu"),
        ({"providerID": ""}, ""),
        ({}, "fails"),
    ],
)
async def test_a_machine_listed_under_another_id_than_its_busy_node_stays(upstream, api, run, node, lookup):
    machine = upstream.add("i-1", booted=False)
    api.create(manifests.node("host", **{"providerID": "other://host", **node}))
    occupy(api, "host")
    upstream.owners["host"] = lookup
    if lookup == "fails":
        upstream.fail("NodeGroupForNode")
    async with run() as runtime:
        why = await refusal(runtime.scaler.delete("gpu", [unregistered(machine.id)]))
    assert ("providerID mismatch" in why and "Node host" in why, writes(upstream)) == (True, [])


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("size_shows_it", [False, True])
async def test_a_deletion_that_timed_out_is_not_repeated(upstream, run, restart, size_shows_it):
    def act_without_an_answer(context):
        upstream.stale_sizes["gpu"] = 2 if size_shows_it else 3
        context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "")

    async def ask_again(runtime):
        await polled(upstream)
        why = await refusal(runtime.scaler.delete("gpu", [ref(runtime, "idle")]))
        assert ("lower the size twice" if size_shows_it else "no known outcome") in why

    add_busy(upstream, 2)
    upstream.add("idle")
    upstream.before["NodeGroupDeleteNodes", "gpu"] = act_without_an_answer
    async with run() as runtime:
        assert "may or may not" in await refusal(runtime.scaler.delete("gpu", [ref(runtime, "idle")]))
        if not restart:
            await ask_again(runtime)
    if restart:
        async with run() as runtime:
            await ask_again(runtime)
    assert writes(upstream) == [-1]


async def test_every_one_of_many_undecodable_nodes_keeps_its_machine(upstream, api, run, monkeypatch):
    """An API server stores nothing that we cannot decode today, so the test makes the decoder fail."""

    def decode(model, body, *rest):
        if b"/odd-" in bytes(body):
            raise ValueError("a field of the future")
        return from_json(model, body, *rest)

    monkeypatch.setattr("taintwise_server.cache.informer.from_json", decode)
    names = [f"odd-{index:02}" for index in range(21)]
    for name in names:
        upstream.instances["gpu"].append(pb.Instance(id=f"test://zone-a/{name}"))
        api.create(manifests.node(name, providerID=f"test://zone-a/{name}"))
    async with run() as runtime:
        for name in names:
            node = NodeRef(f"test://zone-a/{name}", name)
            assert "cannot tell whether" in await refusal(runtime.scaler.delete("gpu", [node]))
    assert writes(upstream) == []
