"""Orders that would buy twice or pass `maxSize`."""

import asyncio

import pytest

from taintwise_server.common.errors import Refused
from tests.server.groups.providers import polled, writes
from tests.support.live import until
from tests.support.runtimes import ref, refusal


async def accepted(*changes):
    results = await asyncio.gather(*changes, return_exceptions=True)
    assert all(result is None or isinstance(result, Refused) for result in results), results
    return results.count(None)


def size(runtime):
    return runtime.scaler.group("gpu").target_size


async def test_of_two_orders_that_arrive_together_one_is_placed(upstream, run):
    async with run() as runtime:
        assert await accepted(runtime.scaler.increase("gpu", 6), runtime.scaler.increase("gpu", 6)) == 1
    assert writes(upstream) == [6]


async def test_of_two_orders_that_queue_behind_a_slow_deletion_one_is_placed(upstream, run):
    upstream.add("idle")
    upstream.hang("NodeGroupDeleteNodes")
    async with run() as runtime:
        deletion = asyncio.create_task(runtime.scaler.delete("gpu", [ref(runtime, "idle")]))
        await until(lambda: writes(upstream), "the deletion to arrive")
        orders = [asyncio.create_task(runtime.scaler.increase("gpu", 6)) for _ in range(2)]
        await asyncio.wait(orders, return_when=asyncio.FIRST_COMPLETED)
        upstream.released.set()
        assert await accepted(deletion, *orders) == 2
    assert writes(upstream) == [6, -1]


@pytest.mark.parametrize("lag", ["omits the group", "shows 1 of 3"])
async def test_an_order_counts_until_the_provider_shows_all_of_it(upstream, run, lag):
    upstream.NodeGroupIncreaseSize = lambda _: None
    async with run() as runtime:
        await runtime.scaler.increase("gpu", 3)
        if lag == "omits the group":
            upstream.NodeGroups = lambda _: {"nodeGroups": [{"id": "other", "maxSize": 10}]}
            await polled(upstream)
            assert size(runtime) == 3
            del upstream.NodeGroups
        else:
            upstream.add("first", booted=False)
        await polled(upstream)
        assert size(runtime) == 3

    async with run() as restarted:
        assert size(restarted) == 3
        assert "would have 11 nodes" in await refusal(restarted.scaler.increase("gpu", 8))
        restarted.clock.skip(minutes=3)
        await until(lambda: size(restarted) == len(upstream.machines()), "its time to run out")
    assert writes(upstream) == [3]


async def test_of_two_replicas_that_are_called_at_once_one_orders(upstream, run):
    upstream.stale_sizes["gpu"] = 0
    async with run() as one, run() as other:
        assert await accepted(one.scaler.increase("gpu", 3), other.scaler.increase("gpu", 3)) == 1
        await until(lambda: size(one) == size(other) == 3, "both to count the order")
    assert writes(upstream) == [3]


async def test_a_negative_target_is_never_served_and_makes_no_room(upstream, run):
    upstream.add("gpu-0")
    upstream.stale_sizes["gpu"] = -3
    async with run() as runtime:
        assert size(runtime) == 1
        assert "target size as -3" in await refusal(runtime.scaler.increase("gpu", 13))
        upstream.stale_sizes.clear()
        assert "outside its bounds" in await refusal(runtime.scaler.increase("gpu", 13))
    assert writes(upstream) == []
