"""One Auto Scaling group: its last reading, and what earlier readings and our own writes add to that.

Any reading may be up to `max_lag` old, even if the one before it was newer.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from taintwise_server.backends.aws.objects import Activity, Asg, AsgInstance
from taintwise_server.backends.backend import InstanceError

Key = TypeVar("Key")
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_CLOCK_SKEW = timedelta(seconds=5)
_ONE_ATTEMPT = timedelta(seconds=30)  # the launches of one attempt start within this of each other
_TICK = timedelta(microseconds=1)
# An activity gives its cause only as prose, which may or may not hold EC2's error code.
_NO_CAPACITY = re.compile(
    r"insufficient|sufficient .*capacity|unfulfillable|no .*capacity|capacity.not.available|spot.*price", re.I
)
_NO_QUOTA = re.compile(
    r"limit ?exceeded|count ?exceeded|capacity ?exceeded|quota|vcpu limit|instance limit", re.I
)


class GroupState:
    def __init__(self, asg: Asg, max_lag: timedelta, now: datetime) -> None:
        self.asg, self.read_at, self.serial = asg, now, 0
        self.is_being_written = False
        self.missing: dict[str, datetime] = {}  # by providerID, when it was first not listed
        # By instance id. Of those in the first reading we cannot tell.
        self.launched_after = {instance.instance_id: _LONG_AGO for instance in asg.instances}
        self.changed_at = self.unanswered_at = _LONG_AGO
        self.activities_read_at = _LONG_AGO
        self._max_lag = max_lag
        self._terminating: dict[str, datetime] = {}  # by instance id, when that was last seen
        self._launches: Sequence[Activity] = ()
        self._failures_from = now - max_lag
        self._sizes: dict[int, datetime] = {}  # those that it has had since we last shrank it, and when last
        self._shrunk_from, self._shrunk_at = 0, _LONG_AGO
        self._written, self._written_at = 0, _LONG_AGO

    @property
    def members(self) -> list[AsgInstance]:
        return [instance for instance in self.asg.instances if not instance.is_set_aside]

    @property
    def staying(self) -> list[AsgInstance]:
        return [instance for instance in self.members if not self.is_terminating(instance)]

    @property
    def unfilled(self) -> int:
        return 0 if self.asg.is_weighted else max(0, self.asg.desired_capacity - len(self.staying))

    def is_terminating(self, instance: AsgInstance) -> bool:
        return instance.is_terminating or instance.instance_id in self._terminating

    def is_changing(self, now: datetime) -> bool:
        """Worth reading more often. An order that fails for days is not."""
        return now - self.changed_at < self._max_lag or (self.unfilled > 0 and not self.failure)

    def take(self, asg: Asg, asked_at: datetime) -> None:
        before, had, was_unfilled = self.asg, self.staying, self.unfilled
        self.asg = asg
        if (asg.desired_capacity, asg.instances) != (before.desired_capacity, before.instances):
            self.changed_at = asked_at
        listed = {instance.provider_id for instance in asg.instances}
        missing = {instance.provider_id: asked_at for instance in had} | self.missing
        self.missing = {id_: at for id_, at in self._recent(missing, asked_at) if id_ not in listed}
        leaving = {i.instance_id: asked_at for i in asg.instances if self.is_terminating(i)}
        self._terminating = dict(self._recent(self._terminating, asked_at)) | leaving
        earliest = self.read_at - self._max_lag
        self.launched_after = {
            i.instance_id: self.launched_after.get(i.instance_id, earliest) for i in asg.instances
        }
        if not self.unfilled:
            self._forget_failures(_LONG_AGO)
        elif asg.desired_capacity > before.desired_capacity or not was_unfilled:
            self._failures_from = max(self._failures_from, earliest)
        # A size from before we shrank the group is no sign that it has grown again.
        if asked_at - self._shrunk_at >= self._max_lag or asg.desired_capacity > self._shrunk_from:
            self._sizes = dict(self._recent(self._sizes, asked_at)) | {asg.desired_capacity: asked_at}
        self.read_at = asked_at

    def take_activities(self, activities: Sequence[Activity], asked_at: datetime) -> None:
        self._launches = [activity for activity in activities if activity.is_launch]
        self._terminating |= {
            activity.instance_id: asked_at
            for activity in activities
            if activity.is_termination and activity.instance_id in self.launched_after
        }
        self.activities_read_at = asked_at

    def note_write(self, before: int, after: int, now: datetime) -> None:
        """For a change of the desired capacity that AWS has accepted."""
        self.changed_at, self._written, self._written_at = now, after, now
        if after > before:
            self._sizes[after] = now
            self._forget_failures(now - _CLOCK_SKEW)
        else:
            earlier = self._shrunk_from if now - self._shrunk_at < self._max_lag else 0
            self._sizes, self._shrunk_from, self._shrunk_at = {after: now}, max(before, earlier), now

    def highest_size(self, now: datetime) -> int:
        """The most that the desired capacity may be, whatever the last reading says."""
        return max((size for size, _ in self._recent(self._sizes, now)), default=0)

    def contradicts_last_write(self, size: int, now: datetime) -> bool:
        return now - self._written_at < self._max_lag and size != self._written

    def unlisted_launch(self, now: datetime) -> Activity | None:
        """One that is under way or has just succeeded, and whose instance we have not seen."""
        known = self.launched_after.keys() | self._terminating.keys()
        for launch in self._launches:
            is_recent = not launch.has_finished or now - launch.start_time < self._max_lag
            if is_recent and not launch.has_failed and launch.instance_id not in known:
                return launch
        return None

    @property
    def failure(self) -> InstanceError | None:
        """Why the unfilled orders have no instance, if their last attempt has failed."""
        failed = [a for a in self._launches if a.has_failed and a.start_time >= self._failures_from]
        if not (failed and self.unfilled) or self.unlisted_launch(self.activities_read_at):
            return None
        last = max(failed, key=lambda activity: activity.start_time)
        if any(launch.start_time > last.start_time + _ONE_ATTEMPT for launch in self._launches):
            return None
        return launch_error(last.status_message or last.description)

    def _forget_failures(self, until: datetime) -> None:
        """They were of an earlier order."""
        known = (launch.start_time + _TICK for launch in self._launches if launch.has_failed)
        self._failures_from = max([self._failures_from, until, *known])

    def _recent(self, times: dict[Key, datetime], now: datetime) -> Iterator[tuple[Key, datetime]]:
        return ((key, at) for key, at in times.items() if now - at < self._max_lag)


def launch_error(message: str) -> InstanceError:
    if _NO_QUOTA.search(message):
        return InstanceError("QuotaExceeded", message, out_of_resources=True)
    if _NO_CAPACITY.search(message):
        return InstanceError("InsufficientCapacity", message, out_of_resources=True)
    return InstanceError("LaunchFailed", message)
