"""Settings of the Python interpreter that suit a process which holds a whole cluster."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A provider call needs the interpreter several times, and waits so long for a busy worker each time.
_SWITCH_SECONDS = 0.0005
# A collection stops every thread. Young ones stay short this way, and a plan seldom meets a full one.
_THRESHOLDS = (10_000, 5, 100)


@contextmanager
def loading_cluster() -> Iterator[None]:
    """What exists when the block ends is never scanned for cycles again. It is still freed when unused."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(*_THRESHOLDS)
    yield
    gc.freeze()
