"""A leading server with repair on, and its cluster in memory, on a stepped clock."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.common.clock import system_clock
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.repair.plan import list_repairs
from tests.support import manifests as m
from tests.support.engine import decode
from tests.support.runtimes import config_of

XID = m.taint("gpu.nvidia.com/xid", value="79")
SAFE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}


def sick(name, dead=3, taint=XID, **node):
    return m.node(name, group="gpu", labels={"pool": "gpu"}, **node), devices(name, dead, taint)


def devices(name, dead=0, taint=XID, count=8):
    return m.resource_slice(name, m.gpus(count, taints=[taint], tainted=dead))


def tenant(name, node, annotations=SAFE, **labels):
    return m.pod(name, {"annotations": annotations, "labels": labels}, nodeName=node, claim="one-gpu")


class Scene:
    def __init__(self, source, config):
        self.source, self.config, self.runtime = source, config, None
        began, now = system_clock(), asyncio.get_running_loop().time
        self.clock = lambda: began + timedelta(seconds=now())

    async def start(self, **options):
        backend = make_backend(self.config, self.source, read_only=False, clock=self.clock)
        self.runtime = Runtime(self.config, self.source, backend, clock=self.clock, **options)
        await self.runtime.start()
        self.runtime.start_protector()

    async def wait(self, seconds, leading=True):
        for _ in range(0, seconds, 5):
            if leading:
                self.runtime.leadership.note_call()
            await asyncio.sleep(5)

    def put(self, *objects):
        for manifest in objects:
            self.source.store.put(decode(manifest), to_json(manifest))

    @property
    def nodes(self):
        return self.source.store.of(Node)

    @property
    def pods(self):
        return sorted(pod.name for pod in self.source.store.of(Pod).values())

    @property
    def changes(self):
        """The size change of each order and deletion."""
        return [d.size_change for d in self.runtime.trail.decisions if d.action in ("SCALE_UP", "DELETE")]

    @property
    def story(self):
        return [d.message.split(": ", 2)[2] for d in self.runtime.trail.decisions if d.action == "REPAIR"]

    @property
    def marked(self):
        return sorted(n.name for n in self.nodes.values() if n.spec.unschedulable or n.metadata.annotations)

    def report(self):
        found = list_repairs(self.runtime.registry.cluster(), self.runtime.repair.facts()).repairs
        return {each.node: (each.state, *(reason.code for reason in each.reasons)) for each in found}


@asynccontextmanager
async def repairing(*objects, repair=None, dry_run=False, drain=None, **entry):
    group = m.group(**{"simulated": {"bootTime": "20s"}} | entry)
    settings = {"enabled": True, "after": "30s", **(repair or {})}
    scene = Scene(EmbeddedCluster([]), config_of(nodeGroups=[group], repair=settings, drain=drain or {}))
    scene.put(m.device_class(), m.claim_template(), *objects)
    await scene.source.start()
    await scene.start(dry_run=dry_run)
    try:
        yield scene
        assert list(scene.runtime.tasks.faults()) == []
    finally:
        await scene.runtime.close()
        await scene.source.close()
