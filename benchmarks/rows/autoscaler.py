"""The two comparisons with a stock autoscaler, by its own duration metrics."""

import os
import pickle
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.figures import Figure, Measure, Sample, figures_of, require
from benchmarks.generator.cluster import Generated
from benchmarks.generator.pods import pod_name
from benchmarks.rows import plan, provider
from benchmarks.sources import for_each
from benchmarks.stage import PATIENCE, Stage
from tests.support.autoscaler import KEEP_NODES, Autoscaler
from tests.support.kube_api import path_of

LOOP = Measure("The autoscaler's loop with taintwise and the view", "s")
LOOP_RATIO = Measure("The autoscaler's loop, to an idle provider's", "times", at_most=1.1)
SIMULATION = Measure("The autoscaler's simulation", "s")
SCALE_UP = Measure("The autoscaler's simulation, new nodes alone", "s")
SAME_PLAN = Measure("Plan, on the same input", "s")
SPEED_UP = Measure("Plan, faster than the autoscaler's simulation", "times", at_least=10)
SPEED_UP_ALONE = Measure("Plan, faster than its new nodes alone", "times", at_least=10)
_FLAGS = (
    *("--leader-elect=false", "--write-status-configmap=false", "--max-bulk-soft-taint-count=0", KEEP_NODES),
    *("--scan-interval=2s", "--frequent-loops-enabled=false", "--kube-api-content-type=application/json"),
    *("--cores-total=0:100000000", "--memory-total=0:1000000000", "--max-inactivity=1h"),
    # Its scale-down simulation would run into its 30 s limit in every loop, and hide any difference.
    *("--scale-down-utilization-threshold=0", "--scale-down-gpu-utilization-threshold=0"),
)
_LADDER = (50, 100, 200, 500, 1000, 2000, 5000)
_POLL_SECONDS = 0.25


def compare_loops(stage: Stage, repeats: int) -> list[Figure]:
    """Removes the pending pods for good. Only one autoscaler runs at a time; the other is stopped."""
    paths = [path_of("Pod", pod_name(pod), pod.workload.namespace) for pod in stage.cluster.pending]
    for_each(stage.source, paths, lambda api, path: api.request("DELETE", path))
    answers, cloud_config = stage.directory / "answers", stage.directory / "idle.yaml"
    answers.write_bytes(pickle.dumps(provider.ask(stage.channel, provider.loop_calls(stage.cluster))))
    without_us = (f"--cloud-config={cloud_config}", f"--kubeconfig={stage.source.kubeconfig}")
    with provider.idle_provider(stage, answers) as address:
        cloud_config.write_text(f"address: {address}\n")
        with _warmed(stage, "ours") as ours, _warmed(stage, "idle", *without_us) as idle:
            pairs = [(_one_loop(ours, stage), _one_loop(idle, stage)) for _ in range(repeats)]
    return figures_of([{LOOP: ours, LOOP_RATIO: ours / idle} for ours, idle in pairs], str(stage))


def compare_simulations(most_nodes: int, seed: int, repeats: int, patience: float) -> list[Figure]:
    """On ever larger clusters, until the autoscaler's loop takes more than `patience` seconds."""
    figures: list[Figure] = []
    for size in [size for size in _LADDER if size <= most_nodes] or [most_nodes]:
        with Stage(Generated(size, seed), flags=("--dry-run",)) as stage:
            stage.restart()
            samples: list[Sample] = []
            while len(samples) < repeats and (taken := _simulate(stage, patience)):
                samples.append(taken)
        if not samples:
            return [
                *figures,
                Figure(Measure(f"{SIMULATION.name}, given up after", "s"), str(stage), [patience]),
            ]
        figures += figures_of(samples, str(stage))
    return figures


def _simulate(stage: Stage, patience: float) -> Sample | None:
    with _running(stage, "simulating", "--expander=least-waste") as autoscaler:
        _wait_for(autoscaler, "updateClusterState", 1, PATIENCE)
        if not _wait_for(autoscaler, "scaleUp", 1, patience):
            return None
        existing, new = (_mean(autoscaler, function) for function in ("filterOutSchedulable", "scaleUp"))
        require("Best option to resize" in autoscaler.log, "the autoscaler chose a scale-up")
    ours = plan.sample(stage)[plan.TIME]
    times = {SIMULATION: existing + new, SCALE_UP: new, SAME_PLAN: ours}
    return times | {SPEED_UP: (existing + new) / ours, SPEED_UP_ALONE: new / ours}


@contextmanager
def _running(stage: Stage, name: str, *flags: str) -> Iterator[Autoscaler]:
    (stage.directory / name).mkdir(exist_ok=True)
    written: Sequence[str] = (stage.server.handover / "flags").read_text().splitlines()
    autoscaler = Autoscaler(stage.directory / name, [*written, *_FLAGS, *flags])
    autoscaler.command.append("--v=1")  # the tests' level would make logging a large part of its loop
    autoscaler.log_path.unlink(missing_ok=True)
    try:
        yield autoscaler.start()
    finally:
        autoscaler.stop()


@contextmanager
def _warmed(stage: Stage, name: str, *flags: str) -> Iterator[Autoscaler]:
    with _running(stage, name, *flags) as autoscaler:
        _one_loop(autoscaler, stage)
        yield autoscaler


def _one_loop(autoscaler: Autoscaler, stage: Stage) -> float:
    """Lets it run one loop, and stops it in the pause that follows."""
    os.kill(autoscaler.pid, signal.SIGCONT)
    loops, seconds = (_metric(autoscaler, "main", part) for part in ("count", "sum"))
    judged = autoscaler.loops
    require(_wait_for(autoscaler, "main", loops + 1, PATIENCE), "the autoscaler finishes a loop")
    taken = _metric(autoscaler, "main", "sum") - seconds
    require(autoscaler.loops == judged + 1, "it ran one whole loop")
    ready = autoscaler.metric(r'nodes_count\{state="ready"\}')
    errors = autoscaler.metric(r"errors_total\{.*\}")
    os.kill(autoscaler.pid, signal.SIGSTOP)
    require(not errors, f"its loop ended well; see its log:\n{autoscaler.log[-2000:]}")
    require(ready == stage.cluster.size, f"the autoscaler counts every node as ready, not {ready}")
    return taken


def _wait_for(autoscaler: Autoscaler, function: str, count: float, patience: float) -> bool:
    ends = time.monotonic() + patience
    while _metric(autoscaler, function, "count") < count:
        require(autoscaler.running, f"the autoscaler runs; see its log:\n{autoscaler.log[-2000:]}")
        if time.monotonic() > ends:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _mean(autoscaler: Autoscaler, function: str) -> float:
    return _metric(autoscaler, function, "sum") / _metric(autoscaler, function, "count")


def _metric(autoscaler: Autoscaler, function: str, part: str) -> float:
    return float(autoscaler.metric(rf'function_duration_seconds_{part}\{{function="{function}"\}}'))
