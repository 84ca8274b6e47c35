import asyncio

from taintwise_server.common.clock import share_loop


async def test_busy_tasks_get_their_turns_in_order_and_one_in_a_round(monkeypatch):
    monkeypatch.setattr("taintwise_server.common.clock._SLICE_SECONDS", 0)
    steps = []

    async def work(name):
        for _ in range(3):
            await share_loop()
            steps.append(name)

    busy = asyncio.gather(*map(work, "abc"))
    while not busy.done():
        steps.append(" ")
        await asyncio.sleep(0)

    assert "".join(steps).split() == list("abcabcabc")
