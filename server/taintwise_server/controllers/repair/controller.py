"""Asks the engine what each repair needs next, stores that, and only then does it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from msgspec import structs

from taintwise_server.backends.backend import Backend, InstanceState, OutcomeUnknown, PassedOn
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import monotonic
from taintwise_server.common.controller import Controller, Resync
from taintwise_server.common.errors import ClusterError, Grounds, Refused
from taintwise_server.common.tasks import Tasks
from taintwise_server.controllers.protection import Protector
from taintwise_server.controllers.repair.recorder import RepairRecorder
from taintwise_server.controllers.repair.steps import Steps
from taintwise_server.controllers.state import StateController
from taintwise_server.groups.registry import EngineWorker, NodeGroupRegistry
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.workloads import PodDisruptionBudget
from taintwise_simulator.repair.memory import RepairMemory, identity
from taintwise_simulator.repair.plan import Command, GroupPlan, plan_repairs, why_not
from taintwise_simulator.repair.situation import CORDONED_FOR, GroupFacts

_TICK_SECONDS, _REST_SECONDS = 1, 10
# On a large cluster, repair takes at most this share of the engine's time.
_SHARE_OF_TIME, _LONGEST_PAUSE_SECONDS = 0.1, 30
_READ: tuple[type[KubeObject], ...] = (Node, Pod, ResourceSlice, DeviceTaintRule, PodDisruptionBudget)


class RepairController:
    def __init__(
        self,
        registry: NodeGroupRegistry,
        source: ClusterSource,
        backend: Backend,
        state: StateController,
        worker: EngineWorker,
        protector: Protector,
        steps: Steps,
        recorder: RepairRecorder,
        *,
        is_leader: Callable[[], bool],
        dry_run: bool,
    ) -> None:
        self.recorder = recorder
        self._registry, self._source, self._backend, self._state = registry, source, backend, state
        self._worker, self._protector, self._steps = worker, protector, steps
        self._is_leader, self._dry_run = is_leader, dry_run
        self._nodes = source.store.of(Node)
        self._is_started = False
        self._changed: set[str] = set()  # the nodes whose devices may have changed
        self._cordoned: set[str] = set()  # those with our mark
        self._planned_with: object = None
        self._resting: dict[str, float] = {}  # by node, until when
        self._next_plan = 0.0

    def start_if_needed(self, tasks: Tasks) -> None:
        """With repair off, only to undo what an earlier repair has left."""
        if self._is_started or not (
            self._registry.config.repairs_any
            or self._state.repairs
            or any(CORDONED_FOR in node.metadata.annotations for node in self._nodes.values())
        ):
            return
        self._is_started = True
        self._source.store.subscribe(Node, self._node_changed)
        self._source.store.subscribe(ResourceSlice, self._slice_changed, existing=False)
        self._registry.policy.subscribe(self._rules_changed)
        self._registry.node_listeners.append(self._changed.add)
        self._protector.add_keeper("repair", self._is_spare)
        tasks.start(Controller("repair", self._reconcile, resync=Resync(_TICK_SECONDS, lambda: [""])))

    def facts(self) -> dict[str, GroupFacts]:
        return {group_id: self._facts_of(group_id) for group_id in self._registry.groups}

    def _facts_of(self, group_id: str) -> GroupFacts:
        group, backend = self._registry.groups[group_id], self._backend
        settings = self._registry.config.repair_of(group_id)
        going = (self._registry.node_of(i) for i in group.instances if i.state is InstanceState.DELETING)
        whole = "the group scales only as a whole" if group.options.zero_or_max_node_scaling else ""
        return GroupFacts(
            structs.replace(settings, dry_run=True) if self._dry_run else settings,
            self._state.repairs.get(group_id) or RepairMemory(),
            backend.can_replace,
            {node.name for node in going if node},
            group.hold or whole or self._illegible(),
            backend.longest_write + backend.longest_call + backend.max_lag,
            {name for name, until in self._resting.items() if monotonic() < until},
        )

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and CORDONED_FOR in new.metadata.annotations:
            self._cordoned.add(new.name)
        elif old:
            self._cordoned.discard(old.name)
        if not (old and new and _devices_of(old) == _devices_of(new)):
            self._changed.update(node.name for node in (old, new) if node)

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        self._changed.update(each.spec.node_name for each in (old, new) if each and each.spec.node_name)

    def _rules_changed(self, pool: str | None) -> None:
        for slice_ in self._registry.index.slices_in(pool) if pool else ():
            self._slice_changed(None, slice_)

    def _is_spare(self, node: Node) -> bool:
        memories = self._state.repairs.values()
        return any(node.name in repair.spares for memory in memories for repair in memory.repairs.values())

    def _is_current(self) -> bool:
        is_stale = any(fault.stale for fault in self._source.faults())
        return self._is_leader() and not is_stale and all(map(self._source.is_following, _READ))

    def _illegible(self) -> str:
        return next((why for model in _READ for why in self._source.undecodable(model).values()), "")

    async def _reconcile(self, _: str) -> None:
        if not self._is_leader():
            self._planned_with = None
            self._changed.clear()
            self.recorder.forget()
        if not self._is_current() or monotonic() < self._next_plan:
            return
        # Another replica's memory may be older than what we have seen.
        if self._planned_with != (inputs := (self._registry.config, self._state.adoptions)):
            self._planned_with = inputs
            self._changed.update(self._nodes)
        if self._changed or any(memory.clocks or memory.repairs for memory in self._state.repairs.values()):
            try:
                await self._plan_and_act()
            except BaseException:
                self._planned_with = None
                raise
        for name in sorted(self._cordoned):
            if self._is_left_over(name):
                await self._steps.uncordon(self._nodes[name])

    async def _plan_and_act(self) -> None:
        facts = {
            id_: f for id_, f in self.facts().items() if f.settings.enabled or id_ in self._state.repairs
        }
        changed, began, adoptions = set(self._changed), monotonic(), self._state.adoptions
        self._changed.clear()
        plans = await self._worker.ask(partial(plan_repairs, facts=facts, changed=changed)) if facts else {}
        self._next_plan = monotonic() + min((monotonic() - began) / _SHARE_OF_TIME, _LONGEST_PAUSE_SECONDS)
        if adoptions != self._state.adoptions:
            return
        self._resting = {name: until for name, until in self._resting.items() if monotonic() < until}
        for group_id, plan in plans.items():
            self._state.repairs[group_id] = plan.memory
            if not (facts[group_id].settings.enabled or plan.memory.repairs):
                del self._state.repairs[group_id]
            self._protector.recheck(name for each in plan.memory.repairs.values() for name in each.spares)
        self.recorder.note_plans(plans, self._state.repairs.keys())
        await asyncio.gather(
            *(self._act(id_, p, facts[id_].memory) for id_, p in plans.items() if p.commands)
        )

    async def _act(self, group_id: str, plan: GroupPlan, before: RepairMemory) -> None:
        if not await self._state.save_repairs(group_id):
            # No step was taken, so none may count as an attempt.
            if self._state.repairs.get(group_id) is plan.memory:
                undone = {c.uid: before.repairs.get(c.uid) for c in plan.commands}
                repairs = {uid: r for uid, r in {**plan.memory.repairs, **undone}.items() if r}
                self._state.repairs[group_id] = replace(plan.memory, repairs=repairs)
            for command in plan.commands:
                self._rest(group_id, command, "the repair could not be stored", _REST_SECONDS)
            return
        for command in plan.commands:
            try:
                await self._steps.take(group_id, command, partial(self._confirm, group_id, command))
            except (Refused, ClusterError) as error:
                may_show_late = isinstance(error, PassedOn | OutcomeUnknown)
                seconds = self._backend.max_lag.total_seconds() if may_show_late else _REST_SECONDS
                self._rest(group_id, command, str(error), seconds)

    def _rest(self, group_id: str, command: Command, why: str, seconds: float) -> None:
        self._resting[command.node] = monotonic() + seconds
        self.recorder.note_refusal(group_id, command, why)

    def _confirm(self, group_id: str, command: Command) -> None:
        if not self._is_current() or group_id not in self._registry.groups:
            why = "this replica no longer leads, or its copy of the cluster is out of date"
        else:
            facts = self._facts_of(group_id)
            why = facts.hold or why_not(self._registry.cluster(), group_id, facts, command)
        if why:
            raise Refused(Grounds.FAILED_PRECONDITION, why)

    def _is_left_over(self, name: str) -> bool:
        """A node that is on its way out keeps our cordon. One outside our groups is not ours."""
        node = self._nodes.get(name)
        if node is None or node.is_being_deleted or self._dry_run or not self._is_current():
            return False
        group_id = self._registry.membership.group_of(node.spec.provider_id, name, node.labels)
        if group_id is None or not self._state.knows(group_id):
            return False
        facts = self._facts_of(group_id)
        return name not in facts.leaving and identity(node) not in facts.memory.repairs


def _devices_of(node: Node) -> object:
    return node.metadata.uid, node.status.capacity, node.status.allocatable
