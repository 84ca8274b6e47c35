"""Runs the server's parts inside a test's own event loop, on a clock that the test can move."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.factory import make_backend
from taintwise_server.common.clock import system_clock
from taintwise_server.common.errors import Refused
from taintwise_server.config.loader import decode_config
from taintwise_server.config.validation import validate
from taintwise_server.groups.resize.guards import NodeRef
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from tests.support.live import live_cluster, until


class Clock:
    def __init__(self):
        self._ahead = timedelta()

    def __call__(self):
        return system_clock() + self._ahead

    def skip(self, **span):
        self._ahead += timedelta(**span)


def config_of(**keys):
    config = decode_config(keys)
    validate(config)
    return config


@asynccontextmanager
async def running(kubeconfig, *, calling=False, dry_run=False, **keys):
    """With `calling`, it is the replica that the autoscaler calls."""
    config = config_of(**keys)
    async with live_cluster(kubeconfig) as source:
        backend = make_backend(config, source, read_only=dry_run)
        runtime = Runtime(config, source, backend, clock=Clock(), dry_run=dry_run)
        try:
            await runtime.start()
            if calling:
                runtime.leadership.note_call()
            yield runtime
        finally:
            await runtime.close()


async def refusal(change):
    with pytest.raises(Refused) as caught:
        await change
    return f"{caught.value.grounds.name}: {caught.value}"


def ref(runtime, node_name):
    return NodeRef(runtime.source.store.of(Node)[node_name].spec.provider_id, node_name)


def unregistered(instance_id):
    """How the autoscaler names a machine that it finds on no Node."""
    return NodeRef(instance_id, instance_id)


def states(runtime, group_id):
    return sorted(instance.state.name for instance in runtime.scaler.group(group_id).instances)


async def seen(runtime, manifest):
    """Waits for our copy of a Node or Pod that was just written."""
    metadata, model = manifest["metadata"], {"Node": Node, "Pod": Pod}[manifest["kind"]]
    key = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))

    def is_there():
        copy = runtime.source.store.of(model).get(key)
        return copy and int(copy.metadata.resource_version) >= int(metadata["resourceVersion"])

    await until(is_there, f"our copy of {key}")


async def reviewed(runtime):
    """After this, whatever it is going to store has been sent."""
    await runtime.review()
    await asyncio.gather(*(write for _, write in runtime.state._writes.values()), return_exceptions=True)
