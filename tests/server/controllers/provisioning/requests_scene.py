"""A leading server in memory that answers ProvisioningRequests, and whose clock follows its timers."""

import asyncio
from contextlib import asynccontextmanager

from taintwise_server.common.errors import Grounds, Refused
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.scale_down.holds import SCALE_DOWN_DISABLED
from tests.server.events.scene import serving
from tests.support import manifests
from tests.support.provisioning import EIGHT_GPUS, ON, pod_template, request


class Requests:
    def __init__(self, scene):
        self.scene, self.runtime, self.store = scene, scene.runtime, scene.runtime.source.store
        self.put, self.decisions = scene.put, scene.decisions

    async def wait(self, seconds):
        for _ in range(seconds):
            self.runtime.clock.skip(seconds=1)
            await asyncio.sleep(1)

    async def until(self, check, seconds=60):
        for _ in range(seconds):
            if check():
                return
            await self.wait(1)
        raise AssertionError([decision.message for decision in self.decisions()])

    async def ask(self, name, counts, **fields):
        counts = {"worker": counts} if isinstance(counts, int) else counts
        await self.put(request(name, counts, uid=f"uid-{name}", **fields))

    async def cancel(self, name):
        await self.runtime.source.delete(ProvisioningRequest, f"default/{name}")

    def condition(self, name, type_):
        conditions = self.store.of(ProvisioningRequest)[f"default/{name}"].status.conditions
        return next((each for each in conditions if each.type == type_), None)

    def holds(self, name, type_):
        found = self.condition(name, type_)
        return found is not None and found.status == "True"

    async def reaches(self, name, type_, seconds=60):
        await self.until(lambda: self.holds(name, type_), seconds)
        return self.condition(name, type_)

    def orders(self):
        return [(each.node_group, each.size_change) for each in self.decisions("SCALE_UP")]

    def size(self, group="gpu"):
        return self.runtime.scaler.group(group).target_size

    def nodes(self):
        return sorted(self.store.of(Node))

    def kept(self):
        nodes = self.store.of(Node).values()
        return sorted(n.name for n in nodes if n.metadata.annotations.get(SCALE_DOWN_DISABLED) == "true")

    def cordoned(self):
        return sorted(node.name for node in self.store.of(Node).values() if node.spec.unschedulable)

    async def kill_gpu(self, node):
        await self.put(manifests.rule(f"dead-{node}", pool=node, device="gpu-0"))

    def refuse_orders(self, group):
        increase = self.runtime.backend.increase

        async def refusing(group_id, count, call):
            if group_id == group:
                raise Refused(Grounds.FAILED_PRECONDITION, "the quota is used up")
            await increase(group_id, count, call)

        self.runtime.backend.increase = refusing


@asynccontextmanager
async def answering(*groups, provisioning=ON, **keys):
    async with serving(*groups, provisioning=provisioning, **keys) as scene:
        scene.runtime.start_protector()
        await scene.put(EIGHT_GPUS, pod_template("worker"))
        yield Requests(scene)
