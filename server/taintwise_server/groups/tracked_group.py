"""One group's template and the states of its nodes. Only what a change touches is judged again."""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from taintwise_server.backends.backend import BackendGroup, InstanceState
from taintwise_server.cache.derived import NodeIndex
from taintwise_server.groups.open_orders import Orders
from taintwise_simulator.cluster.cluster import NodeGroup
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.taints.classifier import TaintClass
from taintwise_simulator.templates.anonymise import AttributePatterns, anonymise
from taintwise_simulator.templates.base_template import BaseTemplate
from taintwise_simulator.templates.learning import (
    NODES_CONSULTED,
    GroupMemory,
    History,
    first_model,
    follow_declaration,
    learn,
)
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.observation import NodeObservation
from taintwise_simulator.templates.resources import count_devices
from taintwise_simulator.templates.startup import (
    NODE_PART,
    Expectations,
    Progress,
    Startup,
    follow_clock,
    judge_startup,
)
from taintwise_simulator.templates.states import Assessment, NodeState, assess, unfit_as_model
from taintwise_simulator.templates.template import NodePolicy, Template, build_template

_EXPIRY_CHECK = timedelta(minutes=1)
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
# Earlier releases of the autoscaler cannot be sent a group's own startup time.
_TAKES_GROUP_STARTUP_TIME = (1, 37)


@dataclass(frozen=True)
class GroupContext:
    """What a group is judged by, beside its own nodes."""

    policy: NodePolicy
    settings: Settings
    daemon_sets: Mapping[str, DaemonSet]
    volume_labels: Collection[str]
    now: datetime


@dataclass
class Member:
    node: Node
    startup: Startup
    leaving: bool = False  # the back end is removing its machine
    is_model: bool = False  # fit to learn from
    assessment: Assessment = Assessment(NodeState.ATYPICAL)

    @property
    def progress(self) -> Progress:
        return self.startup.progress

    @property
    def is_arriving(self) -> bool:
        if self.leaving or self.progress.has_finished:
            return False
        never_ready = not self.node.is_ready and NODE_PART not in self.progress.cleared
        return never_ready or self.assessment.state is NodeState.STARTING

    @property
    def is_settled(self) -> bool:
        """Nothing can change its progress any more."""
        progress = self.startup.progress
        return progress.complete and progress.has_finished and not progress.overdue

    def follow(self, startup: Startup) -> None:
        self.startup = startup
        self.is_model = startup.progress.has_finished and not (self.leaving or any(unfit_as_model(self.node)))


class TrackedGroup:
    def __init__(self, group_id: str, index: NodeIndex, memory: GroupMemory | None = None) -> None:
        self.id = group_id
        self.history = memory.history if memory else None
        self.members: dict[str, Member] = {}
        self.template: Template | None = None
        self.recheck_at = self._learned_at = _LONG_AGO
        self._index = index
        self._orders = Orders(memory.orders if memory else {})
        self._joined = 0  # new members since the orders were last counted
        self._startup_time = self._provision_time = timedelta.max
        self._declared: BaseTemplate | None = None
        self._declared_machine: NodeWithSlices | None = None
        self._anonymised_with: AttributePatterns | None = None
        self._learned_with: object = None
        self._built_with: object = None
        self._memory: GroupMemory | None = None
        self._touched: set[str] = set()  # to be judged again
        self._changed: set[str] = set()  # of those, the ones whose own Node, slices or pods have changed

    @property
    def declared(self) -> BaseTemplate | None:
        return self._declared

    @property
    def base_template(self) -> BaseTemplate | None:
        return (self.history and self.history.learned) or self._declared

    @property
    def memory(self) -> GroupMemory:
        """As it is stored."""
        self._memory = self._memory or self._describe_memory()
        return self._memory

    def _describe_memory(self) -> GroupMemory:
        progress = {member.node.metadata.uid: member.progress for member in self.members.values()}
        return GroupMemory(
            _by_the_hour(self.history or History()),
            {uid: each.cleared for uid, each in progress.items()},
            frozenset(uid for uid, each in progress.items() if each.overdue),
            frozenset(uid for uid, each in progress.items() if each.complete),
            dict(self._orders.placed),
        )

    def adopt(self, memory: GroupMemory) -> None:
        """Takes what another replica, or an earlier run, has stored."""
        self._memory = None
        ours, theirs = self.history or History(), memory.history
        # While a new configuration rolls out, the two replicas declare different machines.
        same_machines = self._declared_machine is None or theirs.declaration == ours.declaration
        if same_machines and (theirs.learned or theirs.learn_after):
            self.history = theirs
        for member in self.members.values():
            if stored := stored_progress(memory, member.node):
                member.startup = Startup(member.progress.joined(stored))
        if sum(memory.orders.values()) == self._orders.placed.total():
            self._orders.placed = Counter(memory.orders)
        self.touch_all()

    def read(self, backend: BackendGroup, now: datetime) -> None:
        self._memory = None
        self._orders.follow_target(backend.target_size, now)
        machine = backend.declared
        if self.history is None or machine != self._declared_machine:
            self._declared_machine, self._anonymised_with = machine, None
            # Without patterns, so that neither a setting nor a release makes the declaration look changed.
            plain = BaseTemplate(anonymise(machine, ())) if machine else None
            self.history = follow_declaration(self.history, plain, now)
            self.touch_all()

    def put(self, node: Node, *, leaving: bool, progress: Progress) -> None:
        """`progress` counts only for a node that is new to us."""
        member = self.members.get(node.name)
        if member is None or member.node.metadata.uid != node.metadata.uid:
            member = self.members[node.name] = Member(node, Startup(progress))
            self._joined += 1
        member.node, member.leaving = node, leaving
        self._memory = None
        self._touched.add(node.name)
        self._changed.add(node.name)

    def remove(self, name: str) -> None:
        del self.members[name]
        self._memory = None
        self._touched.discard(name)

    def touch_all(self) -> None:
        self._touched.update(self.members)

    def depends_on_workloads(self, name: str) -> bool:
        """Pods end a starting node's wait for labels, and let an odd node teach a loss of devices."""
        member, template = self.members[name], self.template
        if member.assessment.state is not NodeState.ATYPICAL or template is None:
            return member.assessment.state is not NodeState.TYPICAL
        own = count_devices(member.node, self._index.inventory(name).slices)
        return own != template.device_counts

    def recompute(self, backend: BackendGroup, context: GroupContext) -> list[str]:
        """Returns the names of the nodes whose state changed, or that wait for something else now."""
        now, before = context.now, _compared_fields(self.template)
        self._memory = None
        self._take_settings(backend, context)
        self._touched.update(
            name for name, m in self.members.items() if m.startup.recheck_at and m.startup.recheck_at <= now
        )
        for member in map(self.members.__getitem__, self._touched):
            member.follow(Startup(follow_clock(member.progress, member.node, self._startup_time, now)))
        self._learn(context)
        while self._judge_startups(context, before):
            self._learn(context)
        changed = [name for name in self._touched if self._assess(self.members[name], context.policy)]
        self._touched.clear()
        self._changed.clear()
        self._orders.reconcile(self._without_node(backend), self._joined, self._provision_time, now)
        self._joined = 0
        deadlines = (m.startup.recheck_at for m in self.members.values() if m.startup.recheck_at)
        self.recheck_at = min([self._learned_at + _EXPIRY_CHECK, *deadlines])
        return changed

    def describe(self, backend: BackendGroup, now: datetime) -> NodeGroup:
        arriving = frozenset(name for name, member in self.members.items() if member.is_arriving)
        awaited = self._without_node(backend) - self._orders.expired(self._provision_time, now)
        return NodeGroup(
            self.id,
            backend.min_size,
            backend.max_size,
            backend.target_size,
            backend.hourly_price,
            self.base_template,
            nodes={name: member.assessment for name, member in self.members.items()},
            upcoming=len(arriving) + max(awaited, 0),
            arriving=arriving,
        )

    def _without_node(self, backend: BackendGroup) -> int:
        """How many orders have neither a Node nor an error."""
        failed = sum(i.error is not None and i.state is InstanceState.CREATING for i in backend.instances)
        return backend.target_size - sum(not member.leaving for member in self.members.values()) - failed

    def _take_settings(self, backend: BackendGroup, context: GroupContext) -> None:
        settings, options, patterns = context.settings, backend.options, context.policy.patterns
        own = (
            options.max_node_startup_time
            if settings.autoscaler_release >= _TAKES_GROUP_STARTUP_TIME
            else None
        )
        if (startup_time := (own or settings.max_node_startup_time).span) != self._startup_time:
            self._startup_time = startup_time
            self.touch_all()
        self._provision_time = (options.max_node_provision_time or settings.max_node_provision_time).span
        if patterns != self._anonymised_with:
            machine, self._anonymised_with = self._declared_machine, patterns
            self._declared = BaseTemplate(anonymise(machine, patterns)) if machine else None

    def _judge_startups(self, context: GroupContext, template_before: object) -> bool:
        """Returns whether a node has finished that may change the template which the others are judged by."""
        if _compared_fields(self.template) != template_before:
            self.touch_all()
        touched = map(self.members.__getitem__, self._touched)
        members = sorted((member for member in touched if not member.is_settled), key=_age_rank)
        if self.template is None and (ready := [m for m in members if self._would_finish(m, context)]):
            likely = [self._observe(member, context.policy) for member in reversed(ready[:NODES_CONSULTED])]
            members.insert(0, self.members[first_model(likely, context.policy.classifier).node.name])
        models, finished = sum(member.is_model for member in self.members.values()), False
        for member in members:
            was_model = member.is_model
            member.follow(self._judge(member, context))
            if member.is_model and not was_model:
                finished = True
                if models < 2:
                    break
        return finished

    def _would_finish(self, member: Member, context: GroupContext) -> bool:
        return not member.is_model and self._judge(member, context).progress.has_finished

    def _judge(self, member: Member, context: GroupContext) -> Startup:
        seen = self._index.observation(member.node, context.policy.patterns)
        taints = self._declared.machine.node.spec.taints if self._declared else ()
        expected = Expectations(self.template, taints, context.policy, self._startup_time)
        return judge_startup(seen, member.progress, expected, context.now)

    def _observe(self, member: Member, policy: NodePolicy) -> NodeObservation:
        classes = (policy.classifier.classify(taint.key) for taint in member.node.spec.taints)
        is_stuck = member.progress.overdue and TaintClass.STARTUP in classes
        return self._index.observation(
            member.node, policy.patterns, was_complete=member.progress.complete, is_stuck=is_stuck
        )

    def _learn(self, context: GroupContext) -> None:
        history, policy = self.history or History(), context.policy
        models = (m for m in self.members.values() if m.is_model and history.may_learn_from(m.node))
        consulted = heapq.nlargest(NODES_CONSULTED, models, key=_age_rank)
        shown = {member.node.name: member.progress for member in consulted}
        # Most changes are to older nodes. With the history among the inputs, learning repeats until stable.
        daemon_sets, now = dict(context.daemon_sets), context.now
        cluster = (policy.classifier, policy.patterns, daemon_sets)
        inputs = ([*shown.items()], _by_the_hour(history), self._declared, cluster)
        is_recent = self._learned_at <= now < self._learned_at + _EXPIRY_CHECK
        if not (is_recent and inputs == self._learned_with and self._changed.isdisjoint(shown)):
            newest = [self._observe(member, policy) for member in consulted]
            declared = self._declared.machine if self._declared else None
            self.history = learn(history, declared, newest, policy.classifier, daemon_sets, now)
            self._learned_with, self._learned_at = inputs, now
        self._build_template(context)

    def _build_template(self, context: GroupContext) -> None:
        base_template, policy = self.base_template, context.policy
        inputs = (base_template, policy, dict(context.daemon_sets), set(context.volume_labels))
        if inputs == self._built_with:
            return
        self.template = self._built_with = None
        if base_template:
            self.template = build_template(
                self.id,
                base_template,
                policy.classifier,
                policy.rules,
                context.daemon_sets,
                volume_labels=context.volume_labels,
                patterns=policy.patterns,
            )
        self._built_with = inputs

    def _assess(self, member: Member, policy: NodePolicy) -> bool:
        before = member.assessment
        seen = self._index.observation(member.node, policy.patterns)
        member.assessment = assess(seen, member.startup, self.template, policy.rules)
        if member.assessment.state is NodeState.STARTING:
            return member.assessment != before
        return member.assessment.state is not before.state


def stored_progress(memory: GroupMemory, node: Node) -> Progress | None:
    uid = node.metadata.uid
    if not uid or uid not in memory.cleared:
        return None
    return Progress(memory.cleared[uid], uid in memory.overdue, uid in memory.complete)


def _compared_fields(template: Template | None) -> object:
    """All of a template that the state of a node depends on."""
    if template is None:
        return None
    node = template.machine.node  # Its `allocatable` is left out, since nodes are compared with `room`.
    labels = (node.labels, template.uneven_labels, template.varying_labels)
    devices = (template.machine.slices, template.device_counts, template.daemons.absent_holders)
    return node.spec.taints, template.room, labels, devices


def _age_rank(member: Member) -> tuple[datetime, str]:
    return member.node.metadata.creation_timestamp or _LONG_AGO, member.node.name


def _by_the_hour(history: History) -> History:
    """What lasts is seen anew every minute, which alone is no reason to write or learn."""

    def rounded(times: Mapping[str, datetime]) -> dict[str, datetime]:
        return {name: at.replace(minute=0, second=0, microsecond=0) for name, at in times.items()}

    return replace(
        history, taints_seen=rounded(history.taints_seen), losses_seen=rounded(history.losses_seen)
    )
