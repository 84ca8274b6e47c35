"""An Auto Scaling group on the stepped clock. It stands in for the SDK, and prefers busy victims."""

import asyncio
import random
from collections import Counter, defaultdict
from functools import partial
from types import SimpleNamespace

from taintwise_server.backends.aws.api import AwsError, UnansweredError
from tests.server.groups.model.api_server import LATENCY, faulty
from tests.server.groups.model.clouds import LONGEST_LAG, MAX_SIZE, Cloud, later, now

_NODE_IDS = {"other id": "k3s://{}", "no zone": "aws:////{}", "no id": ""}
QUIRKS = ("never joins", *_NODE_IDS)
NO_CAPACITY = (
    "We currently do not have sufficient p5.48xlarge capacity in the Availability Zone you requested."
)
_SETTLED_AFTER = 20  # for a write that acts late
_RETRY_SECONDS, _PENDING_SECONDS = 60, 8


def instance_id(name):
    return f"i-{int(name.removeprefix('m-')) + 1:017x}"


class AwsCloud(Cloud):
    def __init__(self, api, clock):
        super().__init__(api)
        self.config = {"backend": {"kind": "aws", "region": "us-east-1", "autoDiscovery": ["asg:tag=ours"]}}
        self.size, self.termination_seconds, self.failure = 0, 5, NO_CAPACITY
        self.protected, self.denied, self.calls, self.states = set(), set(), Counter(), {}
        self.lag = defaultdict(float)  # by action: the most. Each reply is late by its own amount
        self.write_faults, self.before_write, self._troubles = [], {}, {}
        self._clock, self._random, self._activities, self._history = clock, random.Random(0), [], []
        self._restocked_at = self._lowered_at = self._untroubled_from = self._tried_at = -1000
        self._note()

    def sdk(self, region):
        return SimpleNamespace(region=region, send=self._send, close=lambda: None)

    def calm_down(self):
        self._lowered_at = -1000
        super().calm_down()
        for faults in (self.lag, self.write_faults, self._troubles):
            faults.clear()
        self.termination_seconds = 5
        for machine in self.live:
            if machine.quirk:
                self.preempt(machine.name)

    def may_lower(self):
        """Without protection, an old order that launches unseen is the risk that the manual states."""
        return "SetInstanceProtection" not in self.denied or now() > self._restocked_at + 2 * LONGEST_LAG

    def set_stock(self, in_stock):
        if "SetInstanceProtection" not in self.denied or now() > self._lowered_at + _SETTLED_AFTER:
            if in_stock and self.unfilled:
                self._restocked_at = now()
            self.in_stock = in_stock
            self._reconcile()

    def trouble(self, what, seconds):
        if now() > self._untroubled_from:
            self._troubles[what], self._untroubled_from = now() + seconds, now() + seconds + LONGEST_LAG

    def preempt(self, node):
        self.power_off(self.machines[node])

    def register(self, machine):
        form = _NODE_IDS.get(machine.quirk, "aws:///us-east-1a/{}")
        super().register(machine, form.format(machine.name if "k3s" in form else instance_id(machine.name)))

    def power_off(self, machine):
        super().power_off(machine)
        self.protected.discard(instance_id(machine.name))
        self._reconcile()

    def start_replacing(self, node):
        """As after a failed health check."""
        self.end_pods(node)
        self._terminate(self.machines[node], now())
        self._reconcile()

    @property
    def unfilled(self):
        return self.size - len(self.live)

    def _reconcile(self, decided_at=float("inf")):
        while self.unfilled > 0 and self.in_stock:
            name = self.new_machine().name
            self.states[name] = "Pending"
            self._record(f"Launching a new EC2 instance: {instance_id(name)}", "Successful")
            later(_PENDING_SECONDS, self._enter_service, name)
        if self.unfilled > 0 and now() >= self._tried_at + _RETRY_SECONDS:
            self._tried_at = now()
            self._record(
                f"Launching a new EC2 instance.  Status Reason: {self.failure}", "Failed", self.failure
            )
            later(_RETRY_SECONDS + 0.01, self._reconcile)
        while self.unfilled < 0 and (
            free := [m for m in self.live if instance_id(m.name) not in self.protected]
        ):
            self._terminate(max(free, key=lambda machine: len(self.pods_on(machine.name))), decided_at)
        self._note()

    def _enter_service(self, name):
        del self.states[name]
        self._note()

    def _terminate(self, machine, decided_at):
        self.check_drained(machine.name, decided_at)
        if not machine.terminating:
            machine.terminating = True
            self._record(f"Terminating EC2 instance: {instance_id(machine.name)}", "InProgress")
            slow = machine.name in self.nodes and not machine.quirk
            later(self.termination_seconds if slow else 5, self.power_off, machine)

    def _record(self, description, status, message=""):
        activity = {"Description": description, "StatusCode": status, "StatusMessage": message}
        self._activities = [activity | {"StartTime": self._clock()}, *self._activities[:99]]

    def _note(self):
        instances = [
            {
                "InstanceId": instance_id(name),
                "AvailabilityZone": "us-east-1a",
                "LifecycleState": "Terminating" if m.terminating else self.states.get(name, "InService"),
                "ProtectedFromScaleIn": instance_id(name) in self.protected,
            }
            for name, m in self.machines.items()
        ]
        group = {"AutoScalingGroupName": self.group_id, "MinSize": 0, "MaxSize": MAX_SIZE}
        group |= {"DesiredCapacity": self.size, "Instances": instances, "Tags": [{"Key": "ours"}]}
        self._history.append((now(), {"AutoScalingGroups": [group], "Activities": self._activities}))

    def _has(self, trouble):
        return now() < self._troubles.get(trouble, 0)

    async def _send(self, action, params):
        sent_at, name = now(), action.partition(":")[2]
        self.calls[name] += 1
        if name == "SetDesiredCapacity" and params["DesiredCapacity"] < self.size:
            self._lowered_at = sent_at
        await asyncio.sleep(LATENCY)
        if name in self.denied:
            raise AwsError(action, "AccessDenied", "not authorized", 403)
        if self._has("throttles") and self._random.random() < 0.7:
            raise AwsError(action, "Throttling", "Rate exceeded", 400)
        if name.startswith("Describe"):
            moment = now() - self._random.choice([0, 0.5, 1, 1]) * self.lag[name]
            reply = next(
                (reply for at, reply in reversed(self._history) if at <= moment), self._history[0][1]
            )
            return await asyncio.sleep(LATENCY, {} if self._has("omits everything") else reply)
        self.before_write.pop(name, lambda: None)()
        fault = self.write_faults.pop() if self.write_faults else None
        if fault == "throttled":
            raise AwsError(action, "Throttling", "Rate exceeded", 400)
        try:
            act = partial(getattr(self, name), sent_at, **params)
            await faulty(fault, act, lambda: UnansweredError(action, "ReadTimeoutError", "silence"))
        except LookupError:
            raise AwsError(action, "ValidationError", "no such instance in service", 400) from None
        return {}

    def _machine(self, id_):
        return {instance_id(name): machine for name, machine in self.machines.items()}[id_]

    def SetDesiredCapacity(self, sent_at, AutoScalingGroupName, DesiredCapacity, HonorCooldown):
        if DesiredCapacity > self.size:
            self.check_size(DesiredCapacity)
            self._tried_at = -1000
        self.size = DesiredCapacity
        self._reconcile(sent_at)

    def SetInstanceProtection(self, sent_at, AutoScalingGroupName, InstanceIds, ProtectedFromScaleIn):
        if any(m.terminating or m.name in self.states for m in map(self._machine, InstanceIds)):
            raise LookupError
        change = self.protected.update if ProtectedFromScaleIn else self.protected.difference_update
        change(InstanceIds)
        self._reconcile()

    def TerminateInstanceInAutoScalingGroup(self, sent_at, InstanceId, ShouldDecrementDesiredCapacity):
        """It lowers the size for an instance that is already terminating too."""
        self._terminate(self._machine(InstanceId), sent_at)
        self.size = max(0, self.size - ShouldDecrementDesiredCapacity)
        self._reconcile()
