"""From the start of `taintwise serve` until it listens, with the view complete."""

from collections import Counter

from benchmarks.figures import Measure, Sample, require
from benchmarks.meters import cpu_seconds, megabytes
from benchmarks.stage import Stage

TIME = Measure("First sync", "s", at_most=20, grows=True)
CPU = Measure("First sync, CPU time", "s")
MEMORY = Measure("Peak memory after the first sync", "MB", at_most=1200, grows=True)
MEMORY_AT_END = Measure("Peak memory after the other rows", "MB", at_most=1200, grows=True)


def sample(stage: Stage) -> Sample:
    seconds = stage.restart()
    taken = {TIME: seconds, CPU: cpu_seconds(stage.pid), MEMORY: megabytes(stage.pid, peak=True)}
    sizes = Counter(host.group.id for host in stage.cluster.hosts)
    for group in stage.cluster.groups:
        require(stage.server.target(group.id) == sizes[group.id], f"{group.id} has {sizes[group.id]} nodes")
    return taken


def sample_at_end(stage: Stage) -> Sample:
    return {MEMORY_AT_END: megabytes(stage.pid, peak=True)}
