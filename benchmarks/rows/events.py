"""500 pod events a second, beside the kubelets' heartbeats and the autoscaler's Refresh."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.figures import Measure, Sample, require
from benchmarks.meters import cpu_seconds, megabytes
from benchmarks.stage import Stage

CORES = Measure("500 pod events a second", "cores", at_most=0.25)
MEMORY_AT_START = Measure("500 pod events a second, memory in the first tenth", "MB")
MEMORY_AT_HALF = Measure("500 pod events a second, memory in the fifth tenth", "MB")
MEMORY_AT_END = Measure("500 pod events a second, memory in the last tenth", "MB")
_PER_SECOND, _LOOP_SECONDS, _LOOKS = 500, 10, 100


def sample(stage: Stage, seconds: float) -> Sample:
    stage.catch_up()
    memory, started, cpu = [], time.monotonic(), cpu_seconds(stage.pid)
    with ThreadPoolExecutor(1) as pool:
        churn = pool.submit(_churn, stage, seconds)
        for look in range(1, _LOOKS + 1):
            time.sleep(max(0, started + seconds * look / _LOOKS - time.monotonic()))
            memory.append(megabytes(stage.pid))
        churn.result()
    stage.catch_up()
    # The time to catch up counts as work, and not as time, so that falling behind cannot look cheap.
    cores = (cpu_seconds(stage.pid) - cpu) / seconds
    require(stage.server.refusal("Refresh") is None, "the server's copy of the cluster is fresh")
    tenths = {MEMORY_AT_START: memory[:10], MEMORY_AT_HALF: memory[40:50], MEMORY_AT_END: memory[90:]}
    return {CORES: cores, **{measure: median(looks) for measure, looks in tenths.items()}}


def _churn(stage: Stage, seconds: float) -> None:
    while seconds > 0:
        stage.server.call("Refresh")
        asked = {"perSecond": _PER_SECOND, "seconds": min(seconds, _LOOP_SECONDS)}
        stage.source.api.request("POST", "/replay/churn", asked)
        seconds -= _LOOP_SECONDS
