"""A cloud behind an externalgrpc provider. Its size is only a number, and it prefers busy victims."""

import asyncio
from collections import defaultdict
from types import SimpleNamespace

import grpc

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from tests.server.groups.model.api_server import LATENCY, faulty
from tests.server.groups.model.clouds import LONGEST_LAG, MAX_SIZE, Cloud, later, now

_WRITES = ("NodeGroupIncreaseSize", "NodeGroupDecreaseTargetSize", "NodeGroupDeleteNodes")
_NODE_IDS = {"other id": "other://{}", "other id, lookup fails": "broken://{}", "no id": ""}
QUIRKS = ("never joins", *_NODE_IDS)
_SETTLED_AFTER = 20  # for a write that acts late


def _error(code):
    return grpc.aio.AioRpcError(grpc.StatusCode[code], None, None, "the cloud has a bad day")


class GrpcCloud(Cloud):
    def __init__(self, api):
        super().__init__(api)
        self.config = {"backend": {"kind": "grpc", "address": "127.0.0.1:1"}}
        self.size, self.lists_failures, self.termination_seconds = 0, False, 5
        self.lag = defaultdict(float)  # by replica and method: each replica has a provider of its own
        self.write_faults, self._troubles = [], {}
        self._history, self._served = [(now(), 0, [])], defaultdict(int)
        self._flushed = 0
        self._restocked_at = self._lowered_at = self._untroubled_from = -1000

    def stub(self, replica):
        def method(name):
            return lambda request, timeout: self._call(replica, name, request)

        names = pb.DESCRIPTOR.services_by_name["CloudProvider"].methods_by_name
        return SimpleNamespace(**{name: method(name) for name in names})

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
        """An old order that launches unseen, just before a decrease, is the risk that the manual states."""
        return now() > self._restocked_at + 2 * LONGEST_LAG

    def set_stock(self, in_stock):
        if now() > self._lowered_at + _SETTLED_AFTER:
            if in_stock and self._unfilled:
                self._restocked_at = now()
            self.in_stock = in_stock
            self._reconcile()

    def trouble(self, what, seconds):
        """One at a time and with pauses, so that no machine stays hidden for longer than the bound."""
        if now() > self._untroubled_from:
            self._troubles[what], self._untroubled_from = now() + seconds, now() + seconds + LONGEST_LAG

    def take_back(self):
        """The provider does this itself, so its caches show it."""
        if self._unfilled and now() > self._lowered_at + _SETTLED_AFTER:
            self.size -= self._unfilled
            self._reconcile()
            self._flushed = len(self._history) - 1

    def preempt(self, node):
        self.power_off(self.machines[node])

    def register(self, machine):
        super().register(machine, _NODE_IDS.get(machine.quirk, machine.id).format(f"host-{machine.name}"))
        self._note()

    def power_off(self, machine):
        super().power_off(machine)
        self._reconcile()

    @property
    def _unfilled(self):
        return self.size - len(self.live)

    def _reconcile(self):
        while self._unfilled > 0 and self.in_stock:
            self.new_machine()
        while self._unfilled < 0:
            victim = max(self.live, key=lambda machine: len(self.pods_on(machine.name)))
            self._terminate(victim, float("inf"))
        self._note()

    def _terminate(self, machine, decided_at):
        self.check_drained(machine.name, decided_at)
        if not machine.terminating:
            machine.terminating = True
            slow = machine.name in self.nodes and not machine.quirk
            later(self.termination_seconds if slow else 5, self.power_off, machine)

    def _note(self):
        """It sends an empty errorInfo, as upstream's example does. A terminating machine still runs."""
        states = ((m.id, "Running" if m.name in self.nodes else "Creating") for m in self.machines.values())
        listed = [
            {"id": id_, "status": {"instanceState": f"instance{s}", "errorInfo": {}}} for id_, s in states
        ]
        failure = {"errorCode": "NoCapacity", "instanceErrorClass": 1}
        for slot in range(self._unfilled if self.lists_failures else 0):
            status = {"instanceState": "instanceCreating", "errorInfo": failure}
            listed.append({"id": f"cloud://zone/unfilled-{slot}", "status": status})
        self._history.append((now(), self.size, listed))

    def _has(self, trouble):
        return now() < self._troubles.get(trouble, 0)

    def _lagging(self, replica, method):
        """A cache is late, but never goes back."""
        position, moment = (
            max(self._served[replica, method], self._flushed),
            now() - self.lag[replica, method],
        )
        while position + 1 < len(self._history) and self._history[position + 1][0] <= moment:
            position += 1
        self._served[replica, method] = position
        return self._history[position]

    def _listed(self, replica):
        listed = self._lagging(replica, "NodeGroupNodes")[2]
        return listed[:1] if self._has("omits instances") else listed

    async def _call(self, replica, method, request):
        sent_at = now()
        if method == "NodeGroupDecreaseTargetSize":
            self._lowered_at = sent_at
        await asyncio.sleep(LATENCY)
        if self._has("is down"):
            raise _error("UNAVAILABLE")
        if method in _WRITES:
            await self._write(method, lambda: getattr(self, method)(request, sent_at))
            return getattr(pb, f"{method}Response")()
        if not hasattr(self, method):
            raise _error("UNIMPLEMENTED")
        return await asyncio.sleep(LATENCY, getattr(self, method)(replica, request))

    async def _write(self, method, act):
        fault = self.write_faults.pop() if self.write_faults else None
        if fault == "denied":
            raise _error("FAILED_PRECONDITION")
        try:
            await faulty(fault, act, lambda: _error("DEADLINE_EXCEEDED"))
        except LookupError:
            raise _error("UNKNOWN") from None
        if fault == "fails after deleting" and method == "NodeGroupDeleteNodes":
            raise _error("UNKNOWN")

    def NodeGroups(self, replica, request):
        groups = [] if self._has("omits the group") else [{"id": self.group_id, "maxSize": MAX_SIZE}]
        return pb.NodeGroupsResponse(nodeGroups=groups)

    def NodeGroupTargetSize(self, replica, request):
        size = self._lagging(replica, "NodeGroupTargetSize")[1]
        return pb.NodeGroupTargetSizeResponse(targetSize=-3 if self._has("gives a negative size") else size)

    def NodeGroupNodes(self, replica, request):
        return pb.NodeGroupNodesResponse(instances=self._listed(replica))

    def NodeGroupForNode(self, replica, request):
        provider_id = request.node.providerID
        if provider_id.startswith("broken:"):
            raise _error("INTERNAL")
        is_ours = provider_id.startswith("other:") or any(
            i["id"] == provider_id for i in self._listed(replica)
        )
        return pb.NodeGroupForNodeResponse(nodeGroup={"id": self.group_id if is_ours else ""})

    def NodeGroupIncreaseSize(self, request, sent_at):
        self.size += request.delta
        self.check_size(self.size)
        self._reconcile()

    def NodeGroupDecreaseTargetSize(self, request, sent_at):
        self.size = max(0, self.size + request.delta)
        self._reconcile()

    def NodeGroupDeleteNodes(self, request, sent_at):
        """Like AWS, it lowers the size for a machine that is already terminating too."""
        try:
            for name in (node.providerID.rpartition("/")[2] for node in request.nodes):
                if not (name.startswith("unfilled") and self._unfilled):
                    self._terminate(self.machines[name], sent_at)
                self.size = max(0, self.size - 1)
        finally:
            self._reconcile()
