"""The autoscaler's orders on their way to the back end, on a stepped clock."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.backend import OutcomeUnknown, PassedOn
from taintwise_server.backends.simulated.backend import SimulatedBackend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.common.clock import monotonic
from taintwise_simulator.objects.codec import to_json
from tests.simulator.scale_up.plans import BASICS, gpu_pods
from tests.support.engine import decode
from tests.support.manifests import ROOM, group, node
from tests.support.runtimes import config_of, refusal
from tests.support.stepped_loop import stepped

SLOW_BOOT = {"simulated": {"bootTime": "10m"}}


class Cloud(SimulatedBackend):
    """`error` is raised for an order above the `quota`."""

    def __init__(self, config, source):
        super().__init__(config, source)
        self.orders, self.quota, self.error, self.seconds = [], 100, None, 0

    async def increase(self, group_id, count, call):
        await asyncio.sleep(self.seconds)
        if count > self.quota:
            raise self.error
        await super().increase(group_id, count, call)
        self.orders.append((group_id, count))


@asynccontextmanager
async def six_pods(*groups, plan_seconds=0, **keys):
    """One node is there already, in no group."""
    config = config_of(**{"orderAhead": True, "nodeGroups": list(groups) or [group(**SLOW_BOOT)], **keys})
    objects = [*BASICS, node("control"), *gpu_pods(6, claim="8-gpus")]
    source = EmbeddedCluster((decode(each), to_json(each)) for each in objects)
    runtime = Runtime(config, source, Cloud(config, source))

    async def ask(question):
        cluster = runtime.registry.cluster()
        await asyncio.sleep(plan_seconds)
        return question(cluster)

    runtime.worker.ask = ask
    await runtime.start()
    try:
        yield runtime
    finally:
        await runtime.close()


async def orders_in_the_end(runtime):
    await asyncio.sleep(120)
    return [count for _, count in runtime.backend.orders]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, 6),
        ({"orderAhead": False}, 1),
        ({"limits": {"maxNodesTotal": 4}}, 3),
        ({"limits": {"maxNodesPerScaleup": 4}}, 4),
        ({"limits": {"coresTotal": 96}}, 2),
        ({"limits": {"memoryTotal": 1536}}, 5),
        ({"limits": {"gpuTotal": ["gpu:0:16"]}, "gpuLabel": "pool"}, 2),
    ],
)
@pytest.mark.parametrize("plan_seconds", [0, 5])
@stepped
async def test_an_order_is_raised_within_the_limits(keys, expected, plan_seconds):
    entry = group(room=ROOM | {"nvidia.com/gpu": "8"}, **SLOW_BOOT)
    async with six_pods(entry, plan_seconds=plan_seconds, **keys) as runtime:
        await runtime.orders.increase("gpu", 1)

        assert monotonic() <= 0.5
        in_two = plan_seconds and expected > 1
        assert await orders_in_the_end(runtime) == ([1, expected - 1] if in_two else [expected])


@stepped
async def test_the_limits_bound_the_autoscalers_own_orders_across_groups():
    groups = group(**SLOW_BOOT), group("other", **SLOW_BOOT)
    async with six_pods(*groups, orderAhead=False, limits={"maxNodesTotal": 4}) as runtime:
        await runtime.orders.increase("gpu", 2)

        why = await refusal(runtime.orders.increase("other", 2))
        await runtime.orders.increase("other", 1)

        assert why.startswith("FAILED_PRECONDITION: limits.maxNodesTotal leaves room for 1 ")
        assert await orders_in_the_end(runtime) == [2, 1]


@stepped
async def test_its_own_order_passes_where_only_our_stricter_count_is_used_up():
    async with six_pods(limits={"maxNodesPerScaleup": 1}) as runtime:
        await runtime.orders.increase("gpu", 2)

        assert await orders_in_the_end(runtime) == [2]


@stepped
async def test_a_plan_that_fails_or_never_ends_costs_the_order_nothing():
    async def fail(_):
        raise RuntimeError("a bug")

    async with six_pods(plan_seconds=3600) as runtime:
        await runtime.orders.increase("gpu", 1)
        assert await orders_in_the_end(runtime) == [1]

        runtime.worker.ask = fail
        await runtime.orders.increase("gpu", 2)
        assert await orders_in_the_end(runtime) == [1, 2]


@stepped
async def test_a_cloud_that_refuses_the_raised_order_still_gets_the_autoscalers():
    async with six_pods() as runtime:
        runtime.backend.quota, runtime.backend.error = 2, PassedOn("RESOURCE_EXHAUSTED", "over quota")

        await runtime.orders.increase("gpu", 1)

        assert await orders_in_the_end(runtime) == [1]


@stepped
async def test_a_raised_order_that_may_have_gone_through_is_not_repeated():
    async with six_pods() as runtime:
        runtime.backend.quota, runtime.backend.error = 2, OutcomeUnknown("no answer")

        assert await refusal(runtime.orders.increase("gpu", 1)) == "UNAVAILABLE: no answer"
        assert await orders_in_the_end(runtime) == []


@stepped
async def test_a_scale_up_that_the_autoscaler_has_split_stays_as_it_is():
    async with six_pods(group(**SLOW_BOOT), group("twin", **SLOW_BOOT)) as runtime:
        runtime.orders.note_options({"gpu": 2, "twin": 2})

        await runtime.orders.increase("gpu", 1)
        await runtime.orders.increase("twin", 1)

        assert await orders_in_the_end(runtime) == [1, 1]


@stepped
async def test_a_repetition_is_refused_while_the_order_waits_for_its_plan():
    async with six_pods(plan_seconds=0.2) as runtime:
        _, why = await asyncio.gather(
            runtime.orders.increase("gpu", 1), refusal(runtime.orders.increase("gpu", 1))
        )

        assert "still under way" in why
        assert await orders_in_the_end(runtime) == [6]


@pytest.mark.parametrize("plan_seconds", [0.2, 5])
@stepped
async def test_orders_for_two_groups_do_not_each_buy_for_all_pods(plan_seconds):
    groups = group(maxSize=4, hourlyPrice=8, **SLOW_BOOT), group("other", hourlyPrice=9, **SLOW_BOOT)
    async with six_pods(*groups, plan_seconds=plan_seconds) as runtime:
        await asyncio.gather(runtime.orders.increase("gpu", 1), runtime.orders.increase("other", 1))

        assert sum(await orders_in_the_end(runtime)) == 6
        assert [runtime.scaler.group(id_).target_size for id_ in ("gpu", "other")] == [4, 2]


@stepped
async def test_an_order_that_comes_while_the_rest_is_being_ordered_is_not_lost():
    async with six_pods(plan_seconds=5) as runtime:
        await runtime.orders.increase("gpu", 1)
        runtime.backend.seconds = 2
        await asyncio.sleep(6)

        await runtime.orders.increase("gpu", 2)

        assert await orders_in_the_end(runtime) == [1, 5, 2]
