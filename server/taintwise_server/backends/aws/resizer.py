"""The writes. A desired capacity has no precondition, and when it falls AWS picks the victims."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta

from taintwise_server.backends.aws.api import Aws, AwsError
from taintwise_server.backends.aws.group import GroupState
from taintwise_server.backends.aws.reader import GroupsReader
from taintwise_server.backends.backend import Call, Instance, OutcomeUnknown
from taintwise_server.backends.provider_ids import ending
from taintwise_server.common.clock import Clock
from taintwise_server.common.errors import Grounds, Refused

SET_CAPACITY = "autoscaling:SetDesiredCapacity"
TERMINATE = "autoscaling:TerminateInstanceInAutoScalingGroup"
PROTECT = "autoscaling:SetInstanceProtection"
_PROTECTED_AT_ONCE = 50
_LATE_WRITE = timedelta(seconds=30)  # an unanswered write may act for this long
_log = logging.getLogger(__name__)


class Resizer:
    def __init__(
        self, aws: Aws, reader: GroupsReader, max_lag: timedelta, clock: Clock, wrote: Callable[[str], None]
    ) -> None:
        self.protected: dict[str, set[str]] = {}  # by group, the instances whose protection is ours to lift
        self._aws, self._reader, self._max_lag, self._clock, self._wrote = aws, reader, max_lag, clock, wrote
        self._lifted: dict[str, tuple[set[str], datetime]] = {}  # a reading may still show them protected
        self._needed_until: dict[str, datetime] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def increase(self, name: str, count: int, call: Call) -> None:
        state = self._state(name)
        if state.asg.suspends("Launch"):
            raise _unsafe(f"group {name} suspends its Launch process, so an order would bring no instance")
        self._check_not_above(state, call.size)
        await self._set_capacity(state, call.size - count, call.size)

    async def cancel(self, name: str, count: int, call: Call) -> None:
        async with self._locks[name]:
            state = self._state(name)
            self._check_only_orders_go(state, count, call.size)
            protected = await self._protect(state)
            if protected:
                await self._reader.read([name])
                await self._reader.read_activities(state)
                call.confirm()
                self._check_only_orders_go(self._state(name), count, call.size)
            exposed = [i.instance_id for i in state.staying if i.instance_id not in protected]
            if exposed and not state.failure:
                why = f"{PROTECT} is denied" if PROTECT in self._aws.denied else "it is not in service"
                raise _unsafe(
                    f"a lower capacity could cost group {name} instance {exposed[0]}, which cannot be "
                    f"protected since {why}; so it is lowered only after a launch has failed"
                )
            call.confirm()
            await self._set_capacity(state, call.size + count, call.size)

    async def terminate(self, name: str, instances: Sequence[Instance], call: Call, *, shrink: bool) -> None:
        state, size = self._state(name), call.size + len(instances)
        try:
            # If AWS is replacing one of them, it would answer our decrement by removing another.
            await self._reader.read_activities(state)
        except AwsError as error:
            if not error.is_denial:
                raise
        # The checks before each write must not count the writes before it twice.
        state.is_being_written = True
        try:
            for done, instance in enumerate(instances):
                try:
                    call.confirm()
                    ids = {"InstanceId": ending(instance.id), "ShouldDecrementDesiredCapacity": shrink}
                    await self._write(state, TERMINATE, **ids)
                except Refused as error:
                    if not done:
                        raise
                    # A plain refusal would say that nothing has been deleted.
                    message = f"{done} of {len(instances)} instances of group {name} were terminated: {error}"
                    raise OutcomeUnknown(message) from None
                if shrink:
                    state.note_write(size - done, size - done - 1, self._clock())
        finally:
            state.is_being_written = False

    async def lift_protection(self, name: str) -> None:
        """Once AWS has nothing left to remove. Protection that stays would stall a rolling update."""
        async with self._locks[name]:
            state, now = self._reader.groups.get(name), self._clock()
            if state is None or state.read_at < self._needed_until[name]:
                return
            if len(state.staying) > state.asg.desired_capacity:
                return
            ids = self.protected[name] & {i.instance_id for i in state.staying if i.is_in_service}
            self._lifted[name] = ids, now
            await self._set_protection(name, ids, False)
            del self.protected[name]

    def _state(self, name: str) -> GroupState:
        if name not in self._reader.groups:
            raise Refused(Grounds.UNAVAILABLE, f"AWS no longer lists group {name}")
        return self._reader.groups[name]

    def _check_not_above(self, state: GroupState, size: int) -> None:
        name, now = state.asg.name, self._clock()
        if (highest := state.highest_size(now)) > size:
            raise Refused(
                Grounds.UNAVAILABLE,
                f"group {name} has just had a desired capacity of {highest}, and AWS may not show that yet",
            )
        if now - state.unanswered_at < _LATE_WRITE:
            raise Refused(Grounds.UNAVAILABLE, f"an unanswered write to group {name} may yet take effect")

    def _check_only_orders_go(self, state: GroupState, count: int, size: int) -> None:
        name, now = state.asg.name, self._clock()
        self._check_not_above(state, size + count)
        if state.contradicts_last_write(size + count, now):
            raise Refused(Grounds.UNAVAILABLE, f"AWS does not show the last change of group {name} yet")
        if launch := state.unlisted_launch(now):
            raise _unsafe(f"group {name} has an instance on its way: {launch.description}")

    async def _protect(self, state: GroupState) -> set[str]:
        """Returns the instances that are now protected."""
        name, now = state.asg.name, self._clock()
        running = [i for i in state.staying if i.is_in_service]
        if not running:
            return set()
        lifted, lifted_at = self._lifted.get(name, (set(), now))
        ours = {i.instance_id for i in running if not i.protected_from_scale_in}
        ours |= lifted if now - lifted_at < self._max_lag else set()
        earlier = self.protected.get(name, set())
        # Noted first, since a write that fails may have protected some.
        self.protected[name], self._needed_until[name] = earlier | ours, now + _LATE_WRITE + self._max_lag
        try:
            await self._set_protection(name, [i.instance_id for i in running], True)
        except OutcomeUnknown as error:
            raise Refused(Grounds.UNAVAILABLE, f"group {name} was not resized: {error}") from None
        except AwsError as error:
            if not error.is_denial:
                raise
            self.protected[name] = earlier
            return set()
        return {instance.instance_id for instance in running}

    async def _set_protection(self, name: str, instance_ids: Collection[str], protected: bool) -> None:
        ids = sorted(instance_ids)
        for start in range(0, len(ids), _PROTECTED_AT_ONCE):
            batch = ids[start : start + _PROTECTED_AT_ONCE]
            await self._aws.write(
                PROTECT, AutoScalingGroupName=name, InstanceIds=batch, ProtectedFromScaleIn=protected
            )
            _log.info("group %s: scale-in protection is %s for %s", name, "on" if protected else "off", batch)

    async def _set_capacity(self, state: GroupState, before: int, after: int) -> None:
        await self._write(
            state,
            SET_CAPACITY,
            AutoScalingGroupName=state.asg.name,
            DesiredCapacity=after,
            HonorCooldown=False,
        )
        state.note_write(before, after, self._clock())

    async def _write(self, state: GroupState, action: str, **params: object) -> None:
        try:
            await self._aws.write(action, **params)
        except OutcomeUnknown:
            state.unanswered_at = self._clock()
            raise
        finally:
            state.changed_at = self._clock()
            self._wrote(state.asg.name)


def _unsafe(message: str) -> Refused:
    return Refused(Grounds.FAILED_PRECONDITION, message)
