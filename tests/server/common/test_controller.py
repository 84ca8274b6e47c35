import asyncio
from contextlib import asynccontextmanager
from itertools import pairwise

from taintwise_server.common.clock import monotonic
from taintwise_server.common.controller import Backoff, Controller, Resync
from taintwise_server.common.tasks import Tasks
from tests.support.stepped_loop import stepped


@asynccontextmanager
async def started(reconcile, **options):
    tasks, controller = Tasks(), Controller("test", reconcile, **options)
    tasks.start(controller)
    try:
        yield controller, tasks
    finally:
        await tasks.close()


@stepped
async def test_a_key_is_never_in_progress_twice_and_a_change_meanwhile_is_not_lost():
    log = []

    async def reconcile(key):
        log.append(f"begin {key}")
        await asyncio.sleep(1)
        log.append(f"end {key}")

    async with started(reconcile, workers=4) as (controller, _):
        for _ in range(3):
            controller.enqueue("a")
            await asyncio.sleep(0.1)
        await controller.idle()
    assert log == ["begin a", "end a", "begin a", "end a"]


@stepped
async def test_a_failing_key_backs_off_shows_as_a_fault_and_holds_up_no_other():
    times, broken = {"bad": [], "good": []}, {"bad"}

    async def reconcile(key):
        times[key].append(monotonic())
        if key in broken:
            raise KeyError("oops")

    resync = Resync(1, lambda: ["bad", "good"])
    async with started(reconcile, resync=resync, backoff=Backoff(2, 20)) as (_, tasks):
        await asyncio.sleep(100.5)
        assert list(tasks.faults()) == [("test", "bad: KeyError: 'oops'", False)]
        gaps = [later - earlier for earlier, later in pairwise(times["bad"])]
        assert 2 <= gaps[0] < gaps[1] < gaps[2] < gaps[-1] < 20.01
        assert len(times["good"]) == 100
        broken.clear()
        await asyncio.sleep(21)
        assert not list(tasks.faults())


@stepped
async def test_the_earliest_of_several_times_counts():
    times = []

    async def reconcile(_):
        times.append(monotonic())

    async with started(reconcile) as (controller, _):
        for seconds in (5, 2, 9):
            controller.enqueue_after("a", seconds)
        await asyncio.sleep(20)
    assert times == [2]


@stepped
async def test_a_crashed_loop_is_reported_and_started_again_with_its_queue():
    done, crashes = [], [ZeroDivisionError("in the resync")]

    def keys():
        if crashes:
            raise crashes.pop()
        return []

    async def reconcile(key):
        await asyncio.sleep(2)
        done.append(key)

    async with started(reconcile, resync=Resync(1, keys)) as (controller, tasks):
        controller.enqueue("interrupted")
        await asyncio.sleep(5)
        assert done == ["interrupted"]
        assert list(tasks.faults()) == [("test", "crashed with ZeroDivisionError('in the resync')", True)]
        await asyncio.sleep(10)
        assert not list(tasks.faults())
