"""One group's template and the states of its nodes. Only what a change touches is judged again."""

import dataclasses
import heapq
from collections.abc import Container
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from taintwise_server.backends.backend import BackendGroup, InstanceState
from taintwise_server.fleet.index import NodeIndex
from taintwise_simulator.cluster import NodeGroup
from taintwise_simulator.objects.node import Node
from taintwise_simulator.templates.anonymise import anonymise
from taintwise_simulator.templates.blueprint import Blueprint
from taintwise_simulator.templates.learning import History, follow_declaration, learn
from taintwise_simulator.templates.machine import Machine
from taintwise_simulator.templates.memory import GroupMemory
from taintwise_simulator.templates.startup import EVERY_PART, NODE_PART, Startup, TaintPolicy, judge_startup
from taintwise_simulator.templates.states import Assessment, NodeState, assess, unfit_as_model
from taintwise_simulator.templates.template import Template, build_template

# The autoscaler's default --max-node-startup-time. After it, nobody counts on a node any longer.
STARTUP_ALLOWANCE = timedelta(minutes=15)
_EXPIRY_CHECK = timedelta(minutes=1)
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass
class Member:
    node: Node
    startup: Startup
    leaving: bool = False  # the back end is removing its machine
    is_model: bool = False  # fit to learn from
    assessment: Assessment = Assessment(NodeState.ATYPICAL)

    def is_arriving(self, now: datetime) -> bool:
        if self.leaving or now - (self.node.metadata.creation_timestamp or now) >= STARTUP_ALLOWANCE:
            return False
        never_ready = not self.node.is_ready and self.startup.cleared.isdisjoint((NODE_PART, EVERY_PART))
        return never_ready or self.assessment.state is NodeState.STARTING


class TrackedGroup:
    def __init__(self, group_id: str, index: NodeIndex, history: History | None = None) -> None:
        self.id = group_id
        self.history = history
        self.members: dict[str, Member] = {}
        self.template: Template | None = None
        self.recheck_at = _LONG_AGO
        self._index = index
        self._declared: Blueprint | None = None
        self._declared_machine: Machine | None = None
        self._touched: set[str] = set()

    @property
    def blueprint(self) -> Blueprint | None:
        return (self.history and self.history.learned) or self._declared

    @property
    def memory(self) -> GroupMemory:
        """As it is stored."""
        history = self.history or History()
        # A lasting taint is seen anew every minute, which is not worth a write.
        seen = {key: at.replace(minute=0, second=0, microsecond=0) for key, at in history.taints_seen.items()}
        cleared = {member.node.metadata.uid: member.startup.cleared for member in self.members.values()}
        return GroupMemory(replace(history, taints_seen=seen), cleared)

    def adopt(self, memory: GroupMemory) -> None:
        """Takes what another replica, or an earlier run, has stored."""
        ours, theirs = self.history or History(), memory.history
        # While a new configuration rolls out, the two replicas declare different machines.
        same_machines = self._declared is None or theirs.declaration == ours.declaration
        if same_machines and (theirs.learned or theirs.learn_after):
            self.history = theirs
        for member in self.members.values():
            cleared = member.startup.cleared | memory.cleared.get(member.node.metadata.uid, frozenset())
            member.startup = dataclasses.replace(member.startup, cleared=cleared)
        self.touch_all()

    def declare(self, machine: Machine | None, now: datetime) -> None:
        if self.history is None or machine != self._declared_machine:
            self._declared_machine = machine
            self._declared = Blueprint(anonymise(machine)) if machine else None
            self.history = follow_declaration(self.history, self._declared, now)
            self.touch_all()

    def put(self, node: Node, *, leaving: bool, cleared: frozenset[str]) -> None:
        """`cleared` counts only for a node that is new to us."""
        member = self.members.get(node.name)
        if member is None or member.node.metadata.uid != node.metadata.uid:
            member = self.members[node.name] = Member(node, Startup((), cleared))
        member.node, member.leaving = node, leaving
        self._touched.add(node.name)

    def remove(self, name: str) -> None:
        del self.members[name]
        self._touched.discard(name)

    def touch_all(self) -> None:
        self._touched.update(self.members)

    def settle(self, policy: TaintPolicy, daemon_sets: Container[str], now: datetime) -> list[str]:
        """Returns the names of the nodes whose state changed, or that wait for something else now."""
        self._touched.update(
            name for name, m in self.members.items() if m.startup.recheck_at and m.startup.recheck_at <= now
        )
        before = self.template
        self._judge_startups(policy, now)
        self._learn(policy, now)
        self.template = None
        if blueprint := self.blueprint:
            self.template = build_template(self.id, blueprint, policy.classifier, policy.rules, daemon_sets)
        if (before and before.machine) != (self.template and self.template.machine):
            self.touch_all()
            self._judge_startups(policy, now)
        changed = [name for name in self._touched if self._assess(self.members[name], policy)]
        self._touched.clear()
        deadlines = (
            member.startup.recheck_at for member in self.members.values() if member.startup.recheck_at
        )
        self.recheck_at = min([now + _EXPIRY_CHECK, *deadlines])
        return changed

    def describe(self, backend: BackendGroup, now: datetime) -> NodeGroup:
        arriving = frozenset(name for name, member in self.members.items() if member.is_arriving(now))
        present = sum(not member.leaving for member in self.members.values()) - len(arriving)
        failed = sum(i.error is not None and i.state is InstanceState.CREATING for i in backend.instances)
        return NodeGroup(
            self.id,
            backend.min_size,
            backend.max_size,
            backend.target_size,
            backend.hourly_price,
            self.blueprint,
            nodes={name: member.assessment for name, member in self.members.items()},
            upcoming=max(len(arriving), backend.target_size - present - failed),
            arriving=arriving,
        )

    def _judge_startups(self, policy: TaintPolicy, now: datetime) -> None:
        drivers = self.blueprint.machine.drivers if self.blueprint else frozenset()
        for name in self._touched:
            member = self.members[name]
            inventory = self._index.inventory(name)
            member.startup = judge_startup(
                member.node, inventory, drivers, member.startup.cleared, policy, now
            )
            member.is_model = not (
                member.leaving or member.startup.waits_for or any(unfit_as_model(member.node))
            )

    def _learn(self, policy: TaintPolicy, now: datetime) -> None:
        history = self.history or History()
        models = (m.node for m in self.members.values() if m.is_model and history.may_learn_from(m.node))
        newest = heapq.nlargest(
            2, models, key=lambda node: (node.metadata.creation_timestamp or _LONG_AGO, node.name)
        )
        sightings = [self._index.sighting(node) for node in newest]
        self.history = learn(history, self._declared, sightings, policy.classifier, now)

    def _assess(self, member: Member, policy: TaintPolicy) -> bool:
        before = member.assessment
        inventory = self._index.inventory(member.node.name)
        member.assessment = assess(member.node, inventory, member.startup, self.template, policy.rules)
        if member.assessment.state is NodeState.STARTING:
            return member.assessment != before
        return member.assessment.state is not before.state
