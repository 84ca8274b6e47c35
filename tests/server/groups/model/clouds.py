"""The true state of one group's machines, which the server sees only through a back end."""

import asyncio
import itertools
from dataclasses import dataclass

from tests.support import manifests

MAX_SIZE = 6
TAINT = "ToBeDeletedByClusterAutoscaler"
BOOT_SECONDS = 30
# Every lag, omission and late write together stays below the two minutes that the manual allows.
LONGEST_LAG = 45


def now():
    return asyncio.get_event_loop().time()


def later(seconds, action, *args):
    asyncio.get_event_loop().call_later(seconds, action, *args)


@dataclass
class Machine:
    name: str
    # "" is a healthy one. Otherwise: "never joins", or how its Node's providerID differs from its own.
    quirk: str = ""
    terminating: bool = False

    @property
    def id(self):
        return f"cloud://zone/{self.name}"


class Cloud:
    """What all clouds share: Nodes, pods, and the record of every broken invariant."""

    group_id = "gpu"

    def __init__(self, api):
        self.api, self.violations = api, []
        self.machines, self.in_stock, self.next_quirks = {}, True, []
        self.wanted = 0  # the size that the autoscaler's latest order was to reach
        self._serials, self._pods = itertools.count(), {}

    @property
    def nodes(self):
        return sorted(self.api.objects["Node"])

    @property
    def live(self):
        return [machine for machine in self.machines.values() if not machine.terminating]

    def calm_down(self):
        self.next_quirks.clear()
        self.set_stock(True)

    def set_stock(self, in_stock):
        self.in_stock = in_stock

    def may_lower(self):
        """False where the manual says that a risk remains."""
        return True

    def may_switch_replica(self):
        return True

    def start_pod(self, node):
        name = f"pod-{next(self._serials)}"
        self.api.create(manifests.pod(name, nodeName=node))
        self._pods[name] = (node, now())

    def end_pods(self, node):
        for name in self.pods_on(node):
            del self._pods[name]
            if name in self.api.objects["Pod"]:
                self.api.delete("Pod", name)

    def pods_on(self, node, started_before=float("inf")):
        return [name for name, (on, since) in self._pods.items() if on == node and since < started_before]

    def check_drained(self, node, decided_at):
        """No check can stop a pod that starts after the write has left."""
        if pods := self.pods_on(node, decided_at - 0.001):
            self.violations.append(f"{node} died undrained, with {pods}")

    def check_size(self, size):
        if size > min(self.wanted, MAX_SIZE):
            self.violations.append(
                f"{size} machines, though {self.wanted} were wanted and {MAX_SIZE} allowed"
            )

    def new_machine(self):
        machine = Machine(f"m-{next(self._serials)}", self.next_quirks.pop() if self.next_quirks else "")
        self.machines[machine.name] = machine
        if machine.quirk != "never joins":
            later(BOOT_SECONDS, self._join, machine)
        return machine

    def _join(self, machine):
        if machine in self.live:
            self.register(machine)

    def register(self, machine, provider_id=None):
        provider_id = machine.id if provider_id is None else provider_id
        self.api.create(manifests.node(machine.name, labels={"pool": "gpu"}, providerID=provider_id))

    def power_off(self, machine):
        self.machines.pop(machine.name, None)
        self.end_pods(machine.name)
        if machine.name in self.nodes:
            self.api.delete("Node", machine.name)


class SimulatedCloud(Cloud):
    """The back end is the cloud here, so the truth is the Nodes and the orders in the replicas' memory."""

    def __init__(self, api, backends):
        super().__init__(api)
        self._backends = backends
        api.on_write = self._written
        entry = manifests.group(devices=0, maxSize=MAX_SIZE, simulated={"bootTime": f"{BOOT_SECONDS}s"})
        self.config = {"nodeGroups": [entry]}

    @property
    def size(self):
        return len({*self.nodes, *(name for orders in self._orders() for name in orders)})

    def may_switch_replica(self):
        """A simulated order lives and dies with its replica."""
        return not any(self._orders())

    def preempt(self, node):
        self.end_pods(node)
        self.api.delete("Node", node)

    def _orders(self):
        return [backend._orders[self.group_id] for backend in self._backends()]

    def _written(self, kind, old, new, sent_at):
        if kind == "Node" and new is None:
            self.check_drained(old["metadata"]["name"], sent_at)
            self.end_pods(old["metadata"]["name"])
