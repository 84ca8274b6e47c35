"""Runs the chosen rows, on all sizes in turn."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from benchmarks.figures import Figure, Sample, figures_of, growth, interleave
from benchmarks.generator.cluster import Generated
from benchmarks.rows import (
    autoscaler,
    commands,
    events,
    expander,
    gang,
    latency,
    plan,
    provider,
    rules,
    sync,
    variety,
)
from benchmarks.stage import Stage

_REPEATED: dict[str, Callable[[Stage], Sample]] = {
    "sync": sync.sample,
    "provider": provider.sample,
    "plan": plan.sample,
    "expander": expander.sample,
    "gang": gang.sample,
    "latency": latency.sample,
    "rules": rules.sample,
}
# A driver's rule leaves an Event to send for each node, which would count in the rows after it.
_STAGED = (*(row for row in _REPEATED if row != "rules"), "events", "autoscaler-loop", "rules")
ROWS = (*_STAGED, "autoscaler-plan", "commands", "variety")


@dataclass(frozen=True)
class Run:
    rows: Sequence[str]
    sizes: Sequence[int]
    seed: int
    repeats: int
    is_real: bool
    is_uneven: bool
    event_seconds: float
    autoscaler_seconds: float

    def why_not(self, row: str) -> str | None:
        if row.startswith("autoscaler") and not os.environ.get("CLUSTER_AUTOSCALER_BIN"):
            return "set CLUSTER_AUTOSCALER_BIN to a stock cluster-autoscaler"
        if self.is_real and row in ("events", "autoscaler-plan"):
            return "it needs the replay"
        return None

    def figures(self) -> Iterator[Figure]:
        """Raises WrongAnswerError."""
        rows = [row for row in ROWS if row in self.rows and not self.why_not(row)]
        if "commands" in rows:
            yield from figures_of([commands.sample() for _ in range(self.repeats)], "the example")
        if "variety" in rows:
            few = max(self.sizes) * 2 // 25  # 400 at full size
            samples = [variety.sample(few) for _ in range(self.repeats)]
            yield from figures_of(samples, f"{10 * few} against {few} pods")
        if staged := [row for row in rows if row in _STAGED]:
            with ExitStack() as stack:
                clusters = (
                    Generated(size, self.seed, uneven=self.is_uneven) for size in sorted(set(self.sizes))
                )
                stages = [stack.enter_context(Stage(cluster, is_real=self.is_real)) for cluster in clusters]
                for row in staged:
                    yield from _with_growth(self._row(row, stages), stages)
                yield from _with_growth(interleave(sync.sample_at_end, stages, 1), stages)
        if "autoscaler-plan" in rows:
            yield from autoscaler.compare_simulations(
                max(self.sizes), self.seed, self.repeats, self.autoscaler_seconds
            )

    def _row(self, row: str, stages: list[Stage]) -> list[Figure]:
        if row != "sync":
            for stage in stages:
                stage.ensure_serving()
        if row == "events":
            return interleave(partial(events.sample, seconds=self.event_seconds), stages, 1)
        if row == "autoscaler-loop":
            return [figure for stage in stages for figure in autoscaler.compare_loops(stage, self.repeats)]
        return interleave(_REPEATED[row], stages, self.repeats)


def _with_growth(figures: list[Figure], stages: list[Stage]) -> Iterator[Figure]:
    yield from figures
    for small in stages:
        for large in stages:
            if large.cluster.size == 10 * small.cluster.size:
                yield from growth(figures, str(small), str(large))
