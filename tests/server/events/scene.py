"""A leading server on a cluster in memory, whose timers take no real time."""

import asyncio
from contextlib import asynccontextmanager

from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_simulator.objects.codec import to_json
from tests.support import manifests
from tests.support.engine import decode
from tests.support.runtimes import Clock, config_of


class Scene:
    def __init__(self, runtime):
        self.runtime, self.events, create = runtime, [], runtime.source.create

        async def keep_events(manifest):
            if manifest["kind"] == "Event":
                self.events.append(manifest)
            return await create(manifest)

        runtime.source.create = keep_events

    async def put(self, *objects):
        for manifest in objects:
            self.runtime.source.store.put(decode(manifest), to_json(manifest))
        await self.wait()

    async def wait(self, seconds=3):
        await asyncio.sleep(seconds)

    def decisions(self, *actions):
        return [d for d in self.runtime.trail.decisions if not actions or d.action in actions]

    def told(self, reason):
        subjects = (event["involvedObject"] for event in self.events if event["reason"] == reason)
        return sorted(f"{subject['kind']}/{subject['name']}" for subject in subjects)


@asynccontextmanager
async def serving(*entries, dry_run=False, leading=True, **keys):
    config, source, clock = config_of(nodeGroups=list(entries), **keys), EmbeddedCluster([]), Clock()
    await source.start()
    backend = make_backend(config, source, read_only=False, clock=clock)
    scene = Scene(Runtime(config, source, backend, clock=clock, dry_run=dry_run))
    try:
        await scene.runtime.start()
        if leading:
            scene.runtime.leadership.note_call()
        await scene.put(manifests.device_class(), manifests.claim_template())
        yield scene
    finally:
        await scene.runtime.close()
        await source.close()


def running_on(node, device, name="train"):
    """A pod, and the claim by which it holds the device."""
    result = {"request": "gpu", "driver": manifests.DRIVER, "pool": node, "device": device}
    status = {"allocation": {"devices": {"results": [result]}}}
    claim = manifests.manifest("ResourceClaim", name, {"namespace": "default"}, status=status)
    uses = [{"name": "gpu", "resourceClaimName": name}]
    return claim, manifests.pod(name, nodeName=node, resourceClaims=uses)
