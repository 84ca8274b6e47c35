"""The metrics of repair. Only the leading replica has any that are not 0."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import product

from prometheus_client.core import Metric

from taintwise_server.app.metrics.families import counter, gauge
from taintwise_server.controllers.repair.recorder import RepairRecorder
from taintwise_simulator.repair.report import Blocker, RepairState, RepairStep


def repairs(recorder: RepairRecorder, groups: Collection[str]) -> Iterator[Metric]:
    def each(values: Collection[str], counts: Counter[tuple[str, str]]) -> dict[tuple[str, str], int]:
        return {key: counts[key] for key in product(groups, (value.lower() for value in values))}

    entries = recorder.repairs.values()
    states = each(list(RepairState), Counter((entry.node_group, entry.state.lower()) for entry in entries))
    yield gauge("repair_nodes", "Sick nodes, by the state of their repair.", states, "group", "state")
    tripped = {e.node_group for e in entries if any(r.code is Blocker.TOO_MANY_UNHEALTHY for r in e.reasons)}
    meaning = "1 while too many nodes are sick for any to be repaired."
    yield gauge("repair_breaker_open", meaning, {id_: id_ in tripped for id_ in groups}, "group")
    yield counter("repair_steps", "Steps taken.", each(list(RepairStep), recorder.steps), "group", "step")
    yield counter(
        "repairs", "Repairs that ended.", each(("done", "given_up"), recorder.endings), "group", "result"
    )
