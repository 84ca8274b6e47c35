"""Lets long work share the event loop with the provider's calls."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import lru_cache

# gRPC accepts one call in every few rounds of the loop, so a round must be short.
_TURN_SECONDS = 0.001
_IDLE_ROUND_SECONDS = 0.00005
_MOST_ROUNDS_YIELDED = 12


@dataclass
class _TimeSlicer:
    line: asyncio.Lock = field(default_factory=asyncio.Lock)
    current_ends: float = 0.0


@lru_cache(maxsize=1)
def _turns_on(_: asyncio.AbstractEventLoop) -> _TimeSlicer:
    return _TimeSlicer()


async def share_loop() -> None:
    """Call it between steps. Tasks queue for their turns, so a round holds one, however many have work."""
    turns = _turns_on(asyncio.get_running_loop())
    if time.monotonic() >= turns.current_ends:
        async with turns.line:
            await _let_others_finish()
        turns.current_ends = time.monotonic() + _TURN_SECONDS


async def _let_others_finish() -> None:
    """A call takes several rounds, which should not each wait for a turn of ours."""
    for _ in range(_MOST_ROUNDS_YIELDED):
        began = time.monotonic()
        await asyncio.sleep(0)
        if time.monotonic() - began < _IDLE_ROUND_SECONDS:
            return
