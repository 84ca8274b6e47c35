"""The clocks, and time slices in which long work shares the event loop with the provider's calls."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeAlias

Clock: TypeAlias = Callable[[], datetime]
# gRPC accepts one call in every few rounds of the loop, so a round must be short.
_SLICE_SECONDS = 0.001
_IDLE_ROUND_SECONDS = 0.00005
_MOST_ROUNDS_YIELDED = 12


def system_clock() -> datetime:
    return datetime.now(UTC)


def monotonic() -> float:
    """The event loop's time, so that deadlines and timers agree, also on a loop that a test steps."""
    return asyncio.get_running_loop().time()


@dataclass
class _TimeSlicer:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    current_ends: float = 0.0


@lru_cache(maxsize=1)
def _slicer_of(_: asyncio.AbstractEventLoop) -> _TimeSlicer:
    return _TimeSlicer()


async def share_loop(*, rest: float = 0.0) -> None:
    """Call it between steps. Each round of the loop runs one time slice, however many tasks have work.

    Work that nobody waits for can leave more to the others, with seconds of `rest` between its slices.
    """
    slicer = _slicer_of(asyncio.get_running_loop())
    if time.monotonic() >= slicer.current_ends:
        if rest:
            await asyncio.sleep(rest)
        async with slicer.lock:
            await _let_others_finish()
        slicer.current_ends = time.monotonic() + _SLICE_SECONDS


async def _let_others_finish() -> None:
    """A call takes several rounds, which should not each wait for a time slice of ours."""
    for _ in range(_MOST_ROUNDS_YIELDED):
        began = time.monotonic()
        await asyncio.sleep(0)
        if time.monotonic() - began < _IDLE_ROUND_SECONDS:
            return
