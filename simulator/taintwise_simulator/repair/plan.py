"""Takes each repair one step further, from what the cluster shows and what was stored before."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.repair.memory import Phase, Repair, RepairMemory, identity
from taintwise_simulator.repair.pods import Drains, NodePods
from taintwise_simulator.repair.report import Blocker, NodeRepair, RepairReason, RepairReport, RepairState
from taintwise_simulator.repair.report import RepairStep as Step
from taintwise_simulator.repair.situation import CORDONED_FOR, GroupFacts, Situation, has_our_cordon

# An order is repeated only if it has left no trace: it was refused, or never sent.
_MOST_ORDERS = 3
# The scheduler may still bind a pod that it had placed before it saw the cordon.
_LATE_BINDINGS = timedelta(seconds=5)


class Command(NamedTuple):
    step: Step
    node: str
    uid: str
    pods: Sequence[Pod] = ()
    size: int = 0  # an order is void once the target has reached this


class Ending(NamedTuple):
    node: str
    is_done: bool
    why: str


@dataclass
class GroupPlan:
    memory: RepairMemory  # to store before any command is carried out
    repairs: list[NodeRepair] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)


def plan_repairs(
    cluster: Cluster, facts: Mapping[str, GroupFacts], changed: Collection[str] | None = None
) -> dict[str, GroupPlan]:
    """By group. For `changed`, see `check_group`."""
    drains = Drains(cluster)
    planners = {
        id_: _Planner(Situation(cluster, cluster.groups[id_], facts[id_], changed), drains)
        for id_ in sorted(facts.keys() & cluster.groups.keys())
    }
    for planner in planners.values():
        planner.continue_repairs()
    for planner in planners.values():
        planner.begin_repairs()
    return {id_: planner.finish() for id_, planner in planners.items()}


def list_repairs(cluster: Cluster, facts: Mapping[str, GroupFacts]) -> RepairReport:
    plans = plan_repairs(cluster, {id_: facts.get(id_, GroupFacts()) for id_ in cluster.groups})
    warnings = () if cluster.groups else ("there is no node group, and only a group's nodes are repaired",)
    return RepairReport(tuple(each for plan in plans.values() for each in plan.repairs), warnings)


def why_not(cluster: Cluster, group_id: str, facts: GroupFacts, command: Command) -> str:
    """The last check before a command takes effect. It simulates nothing, so it is cheap."""
    group, node = cluster.groups.get(group_id), cluster.snapshot.of(Node).get(command.node)
    if group is None or not facts.settings.acts:
        return "its group is no longer repaired"
    if command.step is Step.ORDER and not command.uid:
        return ""
    if node is None or identity(node) != command.uid or command.uid not in facts.memory.repairs:
        return "its repair has ended"
    situation = Situation(cluster, group, facts, ())
    if node.name not in situation.faults:
        return "its devices have recovered"
    if command.step not in (Step.ORDER, Step.CORDON) and not has_our_cordon(node):
        return "our cordon has been lifted"
    node_pods = Drains(cluster).pods_on(node, facts.settings.break_gangs)
    if command.step in (Step.DELETE, Step.REPLACE) and (left := node_pods.to_evict + node_pods.terminating):
        return f"pod {left[0].key} is still on it"
    # The change that is being confirmed may itself count as an outage of the group, so those are left out.
    waits = (each for each in situation.reasons_to_wait(node) if each.code is Blocker.HEALTH_UNKNOWN)
    return next(
        (each.message for each in (*situation.reasons_to_leave(node), *waits, *node_pods.reasons)), ""
    )


class _Planner:
    def __init__(self, situation: Situation, drains: Drains) -> None:
        self._it, self._drains, self._plan = situation, drains, GroupPlan(situation.memory)
        self._group, self._settings, self._now = situation.group, situation.settings, situation.cluster.now
        self._nodes = situation.cluster.snapshot.of(Node)
        self._repairs = dict(situation.memory.repairs)
        self._kept: dict[str, Repair] = {}  # a dry run stores none of those that it begins
        self._target = self._group.target_size  # with the orders of this plan
        drains.sick.update(situation.faults, situation.facts.leaving)

    def finish(self) -> GroupPlan:
        self._plan.memory = replace(
            self._it.memory, repairs=self._repairs if self._settings.acts else self._kept
        )
        return self._plan

    def continue_repairs(self) -> None:
        for uid, repair in sorted(self._repairs.items(), key=lambda item: item[1].since):
            node = self._nodes.get(repair.node)
            is_there = node and identity(node) == uid and node.name in self._group.nodes
            if node and is_there and node.name not in self._it.facts.leaving:
                self._continue(node, repair)
            else:
                self._conclude(uid, repair)
        self._kept = dict(self._repairs)

    def begin_repairs(self) -> None:
        clocks, busy = self._it.memory.clocks, self._it.facts.memory.repairs
        sick = (self._nodes[name] for name in self._it.faults if name not in self._it.facts.leaving)
        for node in sorted(sick, key=lambda node: (clocks[identity(node)].since, node.name)):
            if identity(node) not in busy:
                self._begin(node)

    def _begin(self, node: Node) -> None:
        it, node_pods = self._it, self._drains.pods_on(node, self._settings.break_gangs)
        reasons = [*it.reasons_to_leave(node), *it.reasons_to_wait(node), *node_pods.reasons]
        if CORDONED_FOR in node.metadata.annotations:
            reasons.append(
                RepairReason(Blocker.TAKEN_OVER, "the cordon of an earlier repair is being lifted")
            )
        if pause := it.backing_off():
            reasons.append(pause)
        is_due = self._now >= it.memory.clocks[identity(node)].since + self._settings.after.span
        if len(self._repairs) >= self._settings.max_concurrent and not reasons:
            message = f"maxConcurrent is {self._settings.max_concurrent}, and other repairs come first"
            state = RepairState.DUE if is_due else RepairState.WAITING
            return self._report(node, state, (), node_pods, [RepairReason(Blocker.MAX_CONCURRENT, message)])
        steps = reasons[0] if reasons else self._steps_for(node_pods)
        if isinstance(steps, RepairReason):
            state = RepairState.BLOCKED if is_due else RepairState.WAITING
            return self._report(node, state, (), node_pods, reasons or [steps])
        self._report(node, RepairState.DUE if is_due else RepairState.WAITING, steps, node_pods)
        if is_due and node.name not in it.facts.resting:
            if steps[0] is Step.ORDER:
                self._order(node, Repair(node.name, Phase.AWAITING_SPARE, self._now))
            else:
                self._take(Step.CORDON, node, Repair(node.name, Phase.CORDONING, self._now))
        return None

    def _steps_for(self, node_pods: NodePods) -> Sequence[Step] | RepairReason:
        drain = [Step.CORDON, Step.EVICT] if node_pods.to_evict else [Step.CORDON]
        size = self._target - len(self._repairs)  # once the other repairs have removed their nodes
        no_growth, homeless = self._it.why_no_growth(self._target), self._drains.unplaced(node_pods.to_place)
        if not homeless and (no_growth or size > self._group.min_size):
            removal = self._removal(size, has_spare=False)
            return removal if isinstance(removal, RepairReason) else [*drain, *removal]
        if homeless and no_growth:
            message = f"no healthy node has room for pod {homeless.key}, and {no_growth}"
            return RepairReason(Blocker.NO_PLACE_TO_MOVE_PODS, message)
        if reason := self._it.why_no_purchase():
            return reason
        if homeless and (homeless := self._drains.unplaced(node_pods.to_place, self._group.id)):
            message = f"pod {homeless.key} would find no room even with a spare"
            return RepairReason(Blocker.NO_PLACE_TO_MOVE_PODS, message)
        if size < self._group.min_size:
            return RepairReason(Blocker.GROUP_UNAVAILABLE, "the group is below its minimum")
        return [Step.ORDER, *drain, Step.DELETE]

    def _removal(self, size: int, has_spare: bool) -> Sequence[Step] | RepairReason:
        can_shrink, no_purchase = size > self._group.min_size, self._it.why_no_purchase()
        if can_shrink and (has_spare or no_purchase or size != self._group.max_size):
            return [Step.DELETE]
        if no_purchase:
            return no_purchase
        if self._it.facts.can_replace:
            return [Step.REPLACE]
        message = "the group can neither shrink nor grow, and its back end cannot replace a machine"
        return [Step.DELETE, Step.ORDER] if can_shrink else RepairReason(Blocker.CANNOT_REPLACE, message)

    def _continue(self, node: Node, repair: Repair) -> None:
        node_pods = self._drains.pods_on(node, self._settings.break_gangs)
        if why := self._why_end(node, repair):
            # Lifting the cordon now could put pods on a machine that is about to go.
            if repair.removed_at and self._now < repair.removed_at + self._it.facts.lag:
                return None
            # The autoscaler may be quicker to remove a node that we have emptied, which serves as well.
            is_harmless = node.is_being_deleted or (not repair.orders and node.name not in self._it.faults)
            return self._end(node, why, failed=self._settings.acts and not is_harmless)
        reasons = [*self._it.reasons_to_wait(node), *node_pods.reasons]
        homeless = self._drains.unplaced(node_pods.to_place)
        may_act = not reasons and node.name not in self._it.facts.resting
        if repair.phase is Phase.AWAITING_SPARE:
            # Room alone is not enough: a new Node may seem to offer it before we know it for our spare.
            if homeless or not self._usable(repair.spares):
                return self._await_spare(node, repair, node_pods, reasons, may_act)
            if may_act:
                repair = replace(repair, phase=Phase.CORDONING, since=self._now)
        elif homeless:
            message = f"no healthy node has room for pod {homeless.key} any more"
            reasons.append(RepairReason(Blocker.NO_PLACE_TO_MOVE_PODS, message))
        removal = self._removal(self._target, has_spare=bool(repair.orders))
        if isinstance(removal, RepairReason):
            reasons.append(removal)
            removal = []
        steps = [
            *[Step.CORDON] * (not has_our_cordon(node)),
            *[Step.EVICT] * bool(node_pods.to_evict),
            *removal,
        ]
        self._report(
            node, RepairState.BLOCKED if reasons else RepairState.UNDER_WAY, steps, node_pods, reasons
        )
        if may_act and not reasons:
            self._advance(node, repair, node_pods, steps)
        return None

    def _advance(self, node: Node, repair: Repair, node_pods: NodePods, steps: Sequence[Step]) -> None:
        if repair.phase is Phase.CORDONING and has_our_cordon(node):
            repair = self._repairs[identity(node)] = replace(repair, phase=Phase.DRAINING, since=self._now)
        if steps[0] in (Step.CORDON, Step.EVICT):
            self._take(steps[0], node, repair, node_pods.to_evict)
        elif not node_pods.terminating and self._now >= repair.since + _LATE_BINDINGS:
            if steps[0] is Step.REPLACE:
                self._note_purchase()
            then_order = Step.ORDER in steps
            removing = replace(repair, removed_at=self._now, size=self._target, orders_afterwards=then_order)
            self._take(steps[0], node, removing)
            self._target -= steps[0] is Step.DELETE

    def _why_end(self, node: Node, repair: Repair) -> str:
        if not self._settings.acts:
            return "repair has been turned off, or into a dry run"
        if node.name not in self._it.faults:
            return "its devices have recovered"
        if reason := next(self._it.reasons_to_leave(node), None):
            return reason.message
        was_cordoned = repair.phase is Phase.DRAINING or CORDONED_FOR in node.metadata.annotations
        if was_cordoned and not has_our_cordon(node):
            return "someone else has lifted our cordon"
        if self._now >= repair.since + self._settings.timeout.span:
            what = "its pods had no place" if repair.phase is Phase.AWAITING_SPARE else "it had not gone"
            return f"{what} within the timeout of {self._settings.timeout}"
        return ""

    def _usable(self, spares: Sequence[str]) -> list[str]:
        unfit = {*self._drains.sick, *self._group.arriving}
        return [name for name in spares if name in self._group.nodes and name not in unfit]

    def _await_spare(
        self, node: Node, repair: Repair, node_pods: NodePods, reasons: list[RepairReason], may_act: bool
    ) -> None:
        if may_act and not self._group.upcoming:
            if usable := self._usable(repair.spares):
                pods = self._it.cluster.snapshot.pods_by_node
                is_used = all(any(pod.is_workload for pod in pods.get(name, ())) for name in usable)
                return self._end(node, "its spare has no room for its pods", failed=not is_used)
            if repair.spares:
                return self._end(node, f"its spare {repair.spares[0]} is sick too, or has gone", failed=True)
            if reason := self._it.why_no_purchase():
                return self._end(node, f"no spare can be had: {reason.message}", failed=True)
            if repair.orders >= _MOST_ORDERS:
                return self._end(node, f"{repair.orders} attempts brought no spare", failed=True)
            if self._target < repair.size:
                self._order(node, repair)
        steps = [Step.CORDON, *[Step.EVICT] * bool(node_pods.to_evict), Step.DELETE]
        return self._report(
            node, RepairState.BLOCKED if reasons else RepairState.UNDER_WAY, steps, node_pods, reasons
        )

    def _order(self, node: Node, repair: Repair) -> None:
        self._target += 1
        self._note_purchase()
        self._take(Step.ORDER, node, replace(repair, orders=repair.orders + 1, size=self._target))

    def _note_purchase(self) -> None:
        if self._settings.acts:
            self._it.memory = replace(self._it.memory, bought_at=self._now)

    def _take(self, step: Step, node: Node, repair: Repair, pods: Sequence[Pod] = ()) -> None:
        self._repairs[identity(node)] = repair
        if self._settings.acts:
            self._plan.commands.append(Command(step, node.name, identity(node), pods, repair.size))

    def _end(self, node: Node, why: str, *, failed: bool) -> None:
        del self._repairs[identity(node)]
        self._plan.endings.append(Ending(node.name, False, why))
        if failed:
            self._it.memory = self._it.memory.after_failure(
                f"the repair of {node.name} ended: {why}", self._now
            )

    def _conclude(self, uid: str, repair: Repair) -> None:
        del self._repairs[uid]
        is_done = repair.removed_at is not None
        self._plan.endings.append(
            Ending(repair.node, is_done, "" if is_done else "someone else has removed it")
        )
        if repair.orders_afterwards and self._settings.acts and not self._it.why_no_purchase():
            self._note_purchase()
            self._plan.commands.append(Command(Step.ORDER, repair.node, "", size=repair.size))

    def _report(
        self,
        node: Node,
        state: RepairState,
        steps: Sequence[Step],
        node_pods: NodePods,
        reasons: Sequence[RepairReason] = (),
    ) -> None:
        since, repair = self._it.memory.clocks[identity(node)].since, self._repairs.get(identity(node))
        entry = NodeRepair(
            node.name,
            self._group.id,
            state,
            self._settings.acts,
            tuple(fault.message for fault in self._it.faults[node.name]),
            since,
            since + self._settings.after.span,
            tuple(steps),
            tuple(pod.key for pod in node_pods.to_evict),
            repair.spares if repair else (),
            tuple(reasons),
        )
        self._plan.repairs.append(entry)
