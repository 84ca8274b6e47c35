"""The `aws` back end. It lists all groups now and then, and those that are changing more often."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from taintwise_server.backends.aws import doctor
from taintwise_server.backends.aws.api import READS_AT_ONCE, Aws
from taintwise_server.backends.aws.group import GroupState
from taintwise_server.backends.aws.launch import Launch, Launches, inputs_of
from taintwise_server.backends.aws.objects import AsgInstance
from taintwise_server.backends.aws.reader import GroupsReader
from taintwise_server.backends.aws.resizer import Resizer
from taintwise_server.backends.aws.template import TAG_PREFIX, Declarer, Surroundings
from taintwise_server.backends.backend import (
    PLACEHOLDER_SCHEME,
    WHOLE_BACKEND,
    Backend,
    BackendGroup,
    Call,
    Instance,
    InstanceState,
)
from taintwise_server.backends.entries import Entries
from taintwise_server.backends.options import NUMBERS_AND_SWITCH, options_in
from taintwise_server.backends.provider_ids import NodeFinder, ending
from taintwise_server.common.controller import Backoff, Controller, Resync
from taintwise_server.common.errors import ClusterError
from taintwise_server.config.backends import AwsConfig
from taintwise_server.config.schema import Config, GroupConfig
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.storage import CSIDriver
from taintwise_simulator.reports.doctor.report import Finding
from taintwise_simulator.templates.gpus import GPU_DRIVER

_ALL, _CHANGING = "all groups", "changing groups"
_INTERVALS_BETWEEN_LISTS = 6
_SHORTEST_PAUSE = 1  # before a poll that a write or a new Node brings forward
# Each group takes calls of its own for this, so a few are read again with each list, the oldest first.
_LAUNCHES_PER_LIST, _LAUNCH_LIFETIME = 2, timedelta(minutes=6)
_EBS_DRIVER = "ebs.csi.aws.com"
_MOST_ORDERS = 5000
_ELSEWHERE = ":none"  # for a Node that is certainly in no group; no group's name has a colon
_EC2_ID = re.compile(r"aws://.*/i-[0-9a-f]+")
_NOT_EC2 = re.compile(r"aws://.*/fargate-[^/]*|eks-hybrid://.*")
_WEIGHTED = "its desired capacity counts weights, vCPUs or memory, and not instances; give each type weight 1"


class _KnownLaunch(NamedTuple):
    launch: Launch
    inputs: object
    read_at: datetime


class AwsBackend(Backend):
    writes_are_conditional = False
    picks_victims = True
    can_replace = True

    def _set_up(self, config: Config) -> None:
        assert isinstance(config.backend, AwsConfig)
        self._settings, self.max_lag = config.backend, config.backend.max_lag.span
        self._aws, interval = Aws(config.backend.region), config.backend.poll_interval.seconds
        self._between_lists = interval * _INTERVALS_BETWEEN_LISTS
        self._reader = GroupsReader(self._aws, config.backend.tags, self.max_lag, self._clock, self._was_read)
        self._resizer = Resizer(self._aws, self._reader, self.max_lag, self._clock, self._poll_soon)
        self._launch_reader = Launches(self._aws)
        self._launches: dict[str, _KnownLaunch] = {}
        self._described: dict[str, tuple[BackendGroup, list[str]]] = {}  # each with its problems
        self._group_of: dict[str, str] = {}  # by instance id
        self._indexed: dict[str, set[str]] = {}
        self._stale: set[str] = set()
        self._listed_at = self._clock()
        backoff = Backoff(interval, self._between_lists)
        self._polls = Controller(
            "AWS polls", self._poll, resync=Resync(interval, lambda: [_CHANGING]), backoff=backoff
        )
        self._activity_reads = Controller("AWS activities", self._read_activities, workers=4, backoff=backoff)
        self._launch_reads = Controller(
            "AWS templates", self._read_launch, workers=READS_AT_ONCE, backoff=Backoff(interval, 300)
        )
        self._releases = Controller("AWS scale-in protection", self._lift_protection, backoff=backoff)
        self._finder = NodeFinder(self._source.store, self._node_changed)
        for model in (DeviceClass, CSIDriver):
            self._source.store.subscribe(model, self._driver_changed)
        self._configure(config)

    def _configure(self, config: Config) -> None:
        self._own_entries = {entry.id: entry for entry in config.node_groups}
        # `gpus` is expanded here, with what the instance type adds to it.
        plain = tuple(msgspec.structs.replace(entry, gpus=None) for entry in config.node_groups)
        self._entries = Entries(msgspec.structs.replace(config, node_groups=plain))
        self._bounds = self._settings.bounds
        self._reader.named = self._bounds if self._bounds or self._settings.tags else self._own_entries

    async def start(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._polls.enqueue(_ALL)
        for controller in (self._polls, self._launch_reads, self._activity_reads):
            await controller.process_queued()
        if self._once and self._polls.faults:
            raise ClusterError(self._polls.faults[_ALL])
        if not self._once:
            for controller in (self._polls, self._launch_reads, self._activity_reads, self._releases):
                self.tasks.supervise(controller.name, controller.run)  # `faults` has what fails

    async def close(self) -> None:
        await self.tasks.close()
        self._aws.close()

    def reconfigure(self, config: Config) -> None:
        self._configure(config)
        self._change_all()
        self._polls.enqueue(_ALL)

    def faults(self) -> Mapping[str, str]:
        if self._polls.faults:
            return {WHOLE_BACKEND: next(iter(self._polls.faults.values()))}
        groups = self._reader.groups
        absent = dict.fromkeys(
            self._bounds.keys() - groups.keys(), "backend.nodes names it, but AWS lacks it"
        )
        failing = self._releases.faults | self._activity_reads.faults | self._launch_reads.faults
        return self._entries.unmatched(groups) | absent | failing

    async def examine(self) -> Sequence[Finding]:
        findings = await doctor.check_rights(self._aws, [state.asg for state in self._reader.groups.values()])
        for name, state in sorted(self._reader.groups.items()):
            launch = self._launches[name].launch if name in self._launches else Launch()
            ours = self._resizer.protected.get(name, set())
            findings += doctor.check_group(state.asg, launch, self._describe(name)[1], ours)
        return findings

    def gpu_label(self, uses_dra: Callable[[], bool]) -> str:
        # A node with the label and only DRA devices would count as unready, and as idle, for good.
        return "" if uses_dra() else "k8s.amazonaws.com/accelerator"

    def group_ids(self) -> Collection[str]:
        return self._reader.groups.keys()

    def group(self, group_id: str) -> BackendGroup | None:
        return self._describe(group_id)[0] if group_id in self._reader.groups else None

    async def refresh(self, group_id: str, *, bypass_cache: bool) -> None:
        await self._reader.read([group_id])
        self._note_staleness([group_id])
        if bypass_cache and (state := self._reader.groups.get(group_id)):
            await self._reader.read_activities(state)

    async def owner_of(self, node: Node) -> str | None:
        """The caller has just read its group, so each instance that is older than `max_lag` is listed."""
        provider_id, created = node.spec.provider_id, node.metadata.creation_timestamp
        if _NOT_EC2.fullmatch(provider_id):
            return _ELSEWHERE
        if owner := self._group_of.get(ending(provider_id)):
            return owner
        if created is None or self._clock() - created < self.max_lag + self.longest_write:
            return None
        # With an id that is not EC2's, it may be any instance that has no Node and is old enough.
        if not _EC2_ID.fullmatch(provider_id):
            for state in self._reader.groups.values():
                older = (i for i in state.staying if state.launched_after[i.instance_id] <= created)
                if not all(self._node_name(instance.provider_id) for instance in older):
                    return None
        return _ELSEWHERE

    async def increase(self, group_id: str, count: int, call: Call) -> None:
        await self._resizer.increase(group_id, count, call)
        self._changed(group_id)  # earlier failures no longer count

    async def cancel(self, group_id: str, count: int, call: Call) -> None:
        await self._resizer.cancel(group_id, count, call)

    async def delete(self, group_id: str, instances: Sequence[Instance], call: Call) -> None:
        await self._resizer.terminate(group_id, instances, call, shrink=True)

    async def replace(self, group_id: str, instance: Instance, call: Call) -> None:
        await self._resizer.terminate(group_id, [instance], call, shrink=False)

    def _describe(self, name: str) -> tuple[BackendGroup, list[str]]:
        if name not in self._described:
            self._described[name] = self._build(self._reader.groups[name])
        return self._described[name]

    def _build(self, state: GroupState) -> tuple[BackendGroup, list[str]]:
        asg, name, known = state.asg, state.asg.name, self._launches.get(state.asg.name)
        options, problems = options_in(
            asg.tags, f"{TAG_PREFIX}autoscaling-options/", "tag", NUMBERS_AND_SWITCH
        )
        least, most = self._bounds.get(name, (asg.min_size, asg.max_size))
        missing = (Instance(id_, InstanceState.UNKNOWN, self._node_name(id_)) for id_ in state.missing)
        group = BackendGroup(
            name,
            least,
            most,
            asg.desired_capacity,
            self._instances(state),
            options=options,
            fault=self._fault_of(state),
            missing=tuple(missing),
        )
        if known:
            entry = self._own_entries.get(name) or GroupConfig(name)
            declarer = Declarer(asg, known.launch, entry, self._surroundings())
            group = replace(group, declared=declarer.machine())
            problems += [*known.launch.problems, *declarer.problems]
        group = self._entries.add_to(group)
        # AWS refuses a size outside its own bounds, which for a deletion would come after the drain.
        least, most = (
            min(max(size, asg.min_size), asg.max_size) for size in (group.min_size, group.max_size)
        )
        if (least, most) != (group.min_size, group.max_size):
            problems.append(
                f"its configured bounds are narrowed to AWS's own, {asg.min_size} to {asg.max_size}"
            )
        if asg.is_weighted:
            least = most = len(state.staying)
            group = replace(group, target_size=most)
        # Until we know what it launches, an entry alone would pass for a new declaration.
        return replace(
            group, min_size=least, max_size=most, declared=group.declared if known else None
        ), problems

    def _instances(self, state: GroupState) -> tuple[Instance, ...]:
        listed = [
            Instance(each.provider_id, _state_of(each, state), self._node_name(each.provider_id))
            for each in state.members
        ]
        # As placeholders, so that deleting one passes the checks for lowering a target.
        if failure := state.failure:
            ids = (
                f"{PLACEHOLDER_SCHEME}{state.asg.name}/failed-{n}"
                for n in range(state.unfilled)[:_MOST_ORDERS]
            )
            listed += (Instance(id_, InstanceState.CREATING, error=failure) for id_ in ids)
        return tuple(listed)

    def _fault_of(self, state: GroupState) -> str:
        if state.asg.name in self._stale:
            return f"AWS has not answered since {state.read_at:%H:%M:%S} UTC"
        if state.asg.status:
            return f"its status is {state.asg.status!r}"
        return _WEIGHTED if state.asg.is_weighted else ""

    def _surroundings(self) -> Surroundings:
        store = self._source.store
        has_class, has_ebs = GPU_DRIVER in store.of(DeviceClass), _EBS_DRIVER in store.of(CSIDriver)
        return Surroundings(self._aws.region, self._settings.gpus_via, has_class, has_ebs)

    def _node_name(self, provider_id: str) -> str:
        node = self._finder.find(provider_id, ())
        return node.name if node else ""

    def _changed(self, name: str) -> None:
        self._described.pop(name, None)
        self._on_change(name)

    def _change_all(self) -> None:
        for name in self._reader.groups:
            self._changed(name)

    def _driver_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if not (old and new) and {GPU_DRIVER, _EBS_DRIVER} & {each.name for each in (old, new) if each}:
            self._change_all()

    def _node_changed(self, node: Node) -> None:
        if name := self._group_of.get(ending(node.spec.provider_id)):
            self._changed(name)
        elif self._reader.groups and node.name in self._source.store.of(Node):
            # Someone else may have resized a group. Most such Nodes are in none, hence the pause.
            since_list = (self._clock() - self._listed_at).total_seconds()
            self._polls.enqueue_after(_ALL, max(_SHORTEST_PAUSE, self._between_lists / 2 - since_list))

    def _was_read(self, name: str) -> None:
        state, before = self._reader.groups.get(name), self._indexed.pop(name, set())
        for instance_id in before:
            if self._group_of.get(instance_id) == name:
                del self._group_of[instance_id]
        if state:
            self._indexed[name] = {instance.instance_id for instance in state.members}
            self._group_of |= dict.fromkeys(self._indexed[name], name)
            if name not in self._launches or self._launches[name].inputs != inputs_of(state.asg):
                _enqueue(self._launch_reads, name)
        else:
            self._launches.pop(name, None)
        self._changed(name)

    def _poll_soon(self, _: str) -> None:
        if not self._polls.faults:
            self._polls.enqueue_after(_CHANGING, _SHORTEST_PAUSE)

    async def _poll(self, key: str) -> None:
        groups, now = self._reader.groups, self._clock()
        names = [name for name, state in groups.items() if state.is_changing(now)]
        try:
            if key == _ALL:
                await self._list()
                names = list(groups)
            elif _ALL not in self._polls.faults:
                await self._reader.read(names)
        finally:
            self._note_staleness(groups)
        for name in names:
            if name in groups and groups[name].unfilled:
                _enqueue(self._activity_reads, name)

    async def _list(self) -> None:
        now = self._listed_at = self._clock()
        await self._reader.discover()
        self._polls.enqueue_after(_ALL, self._between_lists)
        due = [name for name, known in self._launches.items() if now - known.read_at > _LAUNCH_LIFETIME]
        due = sorted({*due} - self._launch_reads.faults.keys(), key=lambda name: self._launches[name].read_at)
        for name in due[:_LAUNCHES_PER_LIST]:
            self._launch_reads.enqueue(name)
        for name in self._resizer.protected:
            _enqueue(self._releases, name)

    def _note_staleness(self, names: Collection[str]) -> None:
        """One throttled poll is no reason to stop buying, since each change reads its group first."""
        oldest = self._clock() - timedelta(seconds=2 * self._between_lists)
        for name in names:
            state = self._reader.groups.get(name)
            if bool(state and state.read_at < oldest) != (name in self._stale):
                self._stale ^= {name}
                self._changed(name)

    async def _read_activities(self, name: str) -> None:
        if state := self._reader.groups.get(name):
            await self._reader.read_activities(state)

    async def _read_launch(self, name: str) -> None:
        if (state := self._reader.groups.get(name)) is None:
            return
        asg, known = state.asg, self._launches.get(name)
        launch = await self._launch_reader.read(asg)
        # A right that was taken away says nothing new of the machine.
        if known and known.inputs == inputs_of(asg) and launch.problems:
            launch.types, launch.disk_gib = launch.types or known.launch.types, known.launch.disk_gib
            launch.node_group = launch.node_group or known.launch.node_group
        if name in self._reader.groups:
            self._launches[name] = _KnownLaunch(launch, inputs_of(asg), self._clock())
            if known is None or known.launch != launch:
                self._changed(name)

    async def _lift_protection(self, name: str) -> None:
        if name in self._resizer.protected:
            await self._resizer.lift_protection(name)


def _enqueue(controller: Controller[str], key: str) -> None:
    """A key that fails keeps to its backoff."""
    if key not in controller.faults:
        controller.enqueue(key)


def _state_of(instance: AsgInstance, group: GroupState) -> InstanceState:
    if group.is_terminating(instance):
        return InstanceState.DELETING
    if instance.lifecycle_state.startswith("Pending"):
        return InstanceState.CREATING
    return InstanceState.RUNNING if instance.is_in_service else InstanceState.UNKNOWN
