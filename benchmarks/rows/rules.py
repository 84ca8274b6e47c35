"""From the request that creates a DeviceTaintRule until a watcher of the view has every slice it reaches."""

import time
from collections.abc import Iterator
from functools import cache
from itertools import cycle

import msgspec

from benchmarks.figures import Measure, Sample, require
from benchmarks.generator import claims
from benchmarks.generator.layout import GPUS, Host
from benchmarks.stage import PATIENCE, Stage
from benchmarks.view_watch import Arrivals
from taintwise_simulator.objects.codec import from_json
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.view.nodes import FAR_FUTURE, HIDE_LEAD_SECONDS

POOL = Measure("A pool's rule reaches the view", "ms", at_most=100)
DRIVER = Measure("A driver's rule reaches the view", "s", at_most=1, grows=True)
_NAME = "benchmark"
_KEY = f"example.com/{_NAME}"


class _Event(msgspec.Struct):
    object: msgspec.Raw


def sample(stage: Stage) -> Sample:
    host = next(_healthy_hosts(stage))
    with stage.nodes.recording() as arrivals:
        pool = _time_rule(stage, 1, pool=host.name)
        hidden = arrivals.get(timeout=PATIENCE)[1]
    require(host.name.encode() in hidden and FAR_FUTURE.encode() in hidden, f"{host.name} is hidden")
    real = sum(GPUS if host.group.is_mig else 1 for host in stage.cluster.hosts)
    templates = sum(GPUS if group.is_mig else 1 for group in stage.cluster.groups)
    # The slice of a node that turns atypical is held back on purpose, so that the Node arrives first.
    taken = {POOL: (pool - HIDE_LEAD_SECONDS) * 1000, DRIVER: _time_rule(stage, real + templates)}
    stage.catch_up()
    return taken


@cache
def _healthy_hosts(stage: Stage) -> Iterator[Host]:
    """Of the largest group."""
    largest = stage.cluster.groups[0]
    return cycle(host for host in stage.cluster.hosts if host.group is largest and not host.tainted)


def _time_rule(stage: Stage, slices: int, **selector: str) -> float:
    with stage.slices.recording() as arrivals:
        started = time.perf_counter()
        stage.source.api.create(claims.rule(_NAME, **selector))
        ended, lines = _wait(arrivals, slices, tainted=True)
        stage.source.api.delete("DeviceTaintRule", _NAME)
        _wait(arrivals, slices, tainted=False)
    shown = [from_json(ResourceSlice, msgspec.json.decode(line, type=_Event).object) for line in lines]
    require(len({slice_.name for slice_ in shown}) == slices, f"the rule reaches {slices} slices")
    for device in (device for slice_ in shown for device in slice_.spec.devices):
        require(any(taint.key == _KEY for taint in device.taints), "every device has the rule's taint")
    return ended - started


def _wait(arrivals: Arrivals, slices: int, *, tainted: bool) -> tuple[float, list[bytes]]:
    lines: list[bytes] = []
    while len(lines) < slices:
        arrived, line = arrivals.get(timeout=PATIENCE)
        if (_KEY.encode() in line) is tainted:
            lines.append(line)
    return arrived, lines
