import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeAlias

Clock: TypeAlias = Callable[[], datetime]


def system_clock() -> datetime:
    return datetime.now(UTC)


def monotonic() -> float:
    """The event loop's time, so that deadlines and timers agree, also on a loop that a test steps."""
    return asyncio.get_running_loop().time()
