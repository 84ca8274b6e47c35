"""Finds the groups, and reads them and their scaling activities."""

import itertools
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta

import msgspec

from taintwise_server.backends.aws.api import Aws, Reply
from taintwise_server.backends.aws.group import GroupState
from taintwise_server.backends.aws.objects import Activity, Asg
from taintwise_server.common.clock import Clock

DESCRIBE_GROUPS = "autoscaling:DescribeAutoScalingGroups"
DESCRIBE_ACTIVITIES = "autoscaling:DescribeScalingActivities"
_PAGE = 100


class GroupsReader:
    """Each coroutine raises AwsError."""

    def __init__(
        self, aws: Aws, tags: dict[str, str], max_lag: timedelta, clock: Clock, changed: Callable[[str], None]
    ) -> None:
        """A group is ours if it has all of `tags`, where an empty value matches any, or is in `named`."""
        self.groups: dict[str, GroupState] = {}
        self.named: Collection[str] = ()
        self._aws, self._tags, self._max_lag, self._clock, self._changed = aws, tags, max_lag, clock, changed
        self._omitted: dict[str, GroupState] = {}  # in case a later reading has them again
        self._serials = itertools.count(1)

    async def discover(self) -> None:
        serial, asked_at, found = next(self._serials), self._clock(), []
        if self._tags:
            filters = [
                {"Name": f"tag:{key}", "Values": [value]} if value else {"Name": "tag-key", "Values": [key]}
                for key, value in self._tags.items()
            ]
            found = await self._describe(Filters=filters)
        found += await self._by_name(sorted({*self.named} - {asg.name for asg in found}))
        self._take(found, list(self.groups), serial, asked_at)
        self._omitted = {
            name: state
            for name, state in self._omitted.items()
            if asked_at - state.read_at < 2 * self._max_lag
        }

    async def read(self, names: Sequence[str]) -> None:
        serial, asked_at = next(self._serials), self._clock()
        self._take(await self._by_name(names), names, serial, asked_at)

    async def read_activities(self, state: GroupState) -> None:
        """The first page has those that are unfinished, and then the newest."""
        asked_at, name = self._clock(), state.asg.name
        reply = await self._aws.read(DESCRIBE_ACTIVITIES, AutoScalingGroupName=name, MaxRecords=_PAGE)
        if asked_at >= state.activities_read_at and not state.is_being_written:
            before = state.failure, state.staying
            state.take_activities(msgspec.convert(reply.get("Activities", []), list[Activity]), asked_at)
            if (state.failure, state.staying) != before:
                self._changed(name)

    async def _by_name(self, names: Sequence[str]) -> list[Asg]:
        found = []
        for start in range(0, len(names), _PAGE):
            found += await self._describe(AutoScalingGroupNames=list(names[start : start + _PAGE]))
        return found

    async def _describe(self, **params: list[str] | list[Reply]) -> list[Asg]:
        listed = await self._aws.read_all(DESCRIBE_GROUPS, "AutoScalingGroups", MaxRecords=_PAGE, **params)
        return msgspec.convert(listed, list[Asg])

    def _take(self, found: list[Asg], asked: Sequence[str], serial: int, asked_at: datetime) -> None:
        ours = {asg.name: asg for asg in found if self._is_ours(asg)}
        for name in dict.fromkeys([*asked, *ours]):
            known, asg = self.groups.get(name), ours.get(name)
            state = known or self._omitted.get(name)
            # A slow answer must not replace a later one.
            if state and (state.serial > serial or state.is_being_written):
                continue
            if asg:
                self._omitted.pop(name, None)
                state = self.groups[name] = state or GroupState(asg, self._max_lag, asked_at)
                before = state.asg, state.missing, state.staying, state.failure
                state.take(asg, asked_at)
                state.serial = serial
                if not known or (state.asg, state.missing, state.staying, state.failure) != before:
                    self._changed(name)
            elif known:
                known.serial, self._omitted[name] = serial, self.groups.pop(name)
                self._changed(name)

    def _is_ours(self, asg: Asg) -> bool:
        tags = asg.tags
        matches = all(key in tags and value in ("", tags[key]) for key, value in self._tags.items())
        return asg.name in self.named or (bool(self._tags) and matches)
