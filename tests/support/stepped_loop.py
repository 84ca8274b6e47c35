"""An event loop whose clock jumps to the next timer whenever there is nothing else to do."""

import asyncio
import functools
import selectors


class _Selector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and no timer is set"
        self.now += timeout
        return []


class SteppedLoop(asyncio.SelectorEventLoop):
    """It does no I/O, so work in threads is done in place."""

    def __init__(self):
        self._steps = _Selector()
        super().__init__(self._steps)
        self._clock_resolution = 1e-6

    def time(self):
        return self._steps.now

    def run_in_executor(self, executor, func, *args):
        done = self.create_future()
        try:
            done.set_result(func(*args))
        except Exception as error:
            done.set_exception(error)
        return done


def stepped(test):
    """Runs an async test on such a loop, where `asyncio.sleep` takes no real time."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=SteppedLoop) as runner:
            return runner.run(test(*args, **kwargs))

    return run
