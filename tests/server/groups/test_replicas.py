"""Which replica leads, and what a standby takes from it."""

import asyncio

import grpc

from taintwise_server.common.errors import ClusterError
from taintwise_server.groups.leadership import Leadership
from tests.support.live import until
from tests.support.runtimes import refusal, reviewed
from tests.support.stepped_loop import stepped


@stepped
async def test_leadership_outlasts_a_long_loop_and_ends_when_the_other_replica_writes():
    leadership = Leadership()
    assert not leadership.is_leader
    leadership.note_call()
    leadership.note_other_writer()  # a late write of the replica that led before
    await asyncio.sleep(71)
    assert leadership.is_leader
    leadership.note_other_writer()
    assert not leadership.is_leader

    leadership.note_call()
    await asyncio.sleep(601)
    assert not leadership.is_leader


async def test_a_standby_drops_the_change_that_the_leader_has_settled(upstream, run):
    upstream.hang("NodeGroupIncreaseSize")
    async with run(calling=True) as leader, run() as standby:
        order = asyncio.create_task(refusal(leader.scaler.increase("gpu", 2)))
        await until(lambda: standby.scaler.group("gpu").target_size == 2, "the standby to count the order")
        assert "no known outcome" in standby.group_faults["gpu"]
        await until(lambda: upstream.requests["NodeGroupIncreaseSize"], "the order to arrive")
        upstream.before.clear()
        upstream.fail("NodeGroupIncreaseSize", "gpu", grpc.StatusCode.FAILED_PRECONDITION)
        upstream.released.set()
        assert "the cloud said no" in await order
        await until(lambda: standby.scaler.group("gpu").target_size == 0, "the standby to drop it")
        assert not standby.group_faults


async def test_a_fault_of_storing_ends_with_its_cause(upstream, run, monkeypatch):
    async def forbid(method, path, *body, **options):
        if method != "GET" and "/configmaps" in path:
            raise ClusterError("forbidden", 403)
        return await request(method, path, *body, **options)

    upstream.fail("NodeGroupIncreaseSize", "gpu", grpc.StatusCode.FAILED_PRECONDITION)
    monkeypatch.setattr("taintwise_server.controllers.state.SECONDS_BETWEEN_WRITES", 0)
    async with run(calling=True) as runtime:
        request, runtime.source.api.request = runtime.source.api.request, forbid
        await runtime.scaler.increase("other", 1)
        assert "not stored" in " ".join(runtime.state.faults)
        runtime.leadership.resign()  # so nothing is left for it to store
        await reviewed(runtime)
        assert runtime.state.faults == []

        runtime.leadership.note_call()
        await until(lambda: runtime.state.faults, "the next attempt to fail")
        runtime.source.api.request = request
        await until(lambda: not runtime.state.faults, "the state to be stored")
