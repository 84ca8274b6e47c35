"""Puts each step of a repair on the trail, and counts it for the metrics."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from taintwise_server.events.trail import Trail
from taintwise_simulator.repair.plan import Command, GroupPlan
from taintwise_simulator.repair.report import NodeRepair, RepairState, RepairStep
from taintwise_simulator.reports.history import Action
from taintwise_simulator.reports.wording import some

_DONE = {
    RepairStep.ORDER: "ordered a node for it",
    RepairStep.CORDON: "cordoned it",
    RepairStep.EVICT: "evicted pods",
    RepairStep.DELETE: "deleted its machine",
    RepairStep.REPLACE: "replaced its machine",
}


class RepairRecorder:
    def __init__(self, trail: Trail) -> None:
        self.repairs: dict[str, NodeRepair] = {}  # by node, as last planned
        self.steps: Counter[tuple[str, str]] = Counter()  # by group and step
        self.endings: Counter[tuple[str, str]] = Counter()  # by group and result
        self._trail = trail

    def forget(self) -> None:
        self.repairs = {}

    def note_plans(self, plans: Mapping[str, GroupPlan], repaired: Collection[str]) -> None:
        """`repaired` are the groups that have repair on, or a repair to finish."""
        before = self.repairs
        self.repairs = {each.node: each for id_ in plans if id_ in repaired for each in plans[id_].repairs}
        for group_id, plan in plans.items():
            for node, is_done, why in plan.endings:
                self.endings[group_id, "done" if is_done else "given_up"] += 1
                self._record(group_id, node, "done" if is_done else "given up", [why] if why else [])
        for name, entry in self.repairs.items():
            if name not in before or _gist(before[name]) != _gist(entry):
                self._note_state(entry)

    def note_step(self, group_id: str, command: Command, pods: Sequence[str]) -> None:
        self.steps[group_id, command.step.lower()] += 1
        self._record(group_id, command.node, _DONE[command.step], pods=pods)

    def note_refusal(self, group_id: str, command: Command, why: str) -> None:
        self._record(group_id, command.node, f"could not {command.step.lower()}", [why])

    def _note_state(self, entry: NodeRepair) -> None:
        if entry.state is RepairState.BLOCKED:
            self._record(entry.node_group, entry.node, "blocked", [each.message for each in entry.reasons])
        elif entry.state is RepairState.DUE and entry.steps:
            steps = ", ".join(step.lower() for step in entry.steps)
            what = f"will {steps}" if entry.acts else f"dry run, would {steps}"
            why = f"since {entry.since:%Y-%m-%d %H:%M:%S} UTC, {some(list(dict.fromkeys(entry.faults)))}"
            self._record(entry.node_group, entry.node, what, [why])

    def _record(
        self, group_id: str, node: str, what: str, reasons: Sequence[str] = (), pods: Sequence[str] = ()
    ) -> None:
        summary = f"group {group_id}: repair of {node}: {what}"
        cause = (summary, *reasons)
        self._trail.record(Action.REPAIR, group_id, summary, reasons, nodes=[node], pods=pods, fold_by=cause)


def _gist(entry: NodeRepair) -> object:
    return entry.state, entry.acts, {reason.code for reason in entry.reasons}
