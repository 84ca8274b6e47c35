"""The simulated objects that nobody ordered or deleted: a group's first nodes, and leftovers."""

import asyncio
import itertools
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from taintwise_server.backends.simulated import identity
from taintwise_server.backends.simulated.csi_nodes import CsiNodes
from taintwise_server.backends.simulated.machines import SimulatedMachine
from taintwise_server.cache.source import ClusterSource
from taintwise_server.cache.store import Store
from taintwise_server.common.errors import ClusterError, InputError
from taintwise_server.config.schema import GroupConfig
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.storage import CSINode

_INITIAL_AGE = timedelta(hours=1)
_POLL_SECONDS = 0.01


async def create_initial(
    store: Store,
    entry: GroupConfig,
    nodes: Collection[Node],
    machine: Callable[[str], SimulatedMachine],
    now: datetime,
) -> None:
    """`nodes` are those that the group has, and `machine` makes one with the given name."""
    if any(identity.is_simulated(node) for node in nodes):
        return
    candidates = (identity.node_name(entry.id, str(index)) for index in itertools.count())
    unused = (name for name in candidates if name not in store.of(Node))
    machines = list(map(machine, itertools.islice(unused, max(0, entry.simulated.initial_size - len(nodes)))))
    try:
        for new in machines:
            await new.register_started(now - _INITIAL_AGE)
    except ClusterError as error:
        raise InputError(f"cannot create the initial nodes of group {entry.id}: {error}") from None
    while not all(new.is_in_store for new in machines):
        await asyncio.sleep(_POLL_SECONDS)


async def remove_objects(source: ClusterSource, csi_nodes: CsiNodes, node_name: str) -> None:
    slices = [s.key for s in source.store.of(ResourceSlice).values() if s.spec.node_name == node_name]
    pods = [pod.key for pod in source.store.of(Pod).values() if pod.spec.node_name == node_name]
    for key in slices:
        await source.delete(ResourceSlice, key)
    for key in pods:
        await source.delete(Pod, key)
    await csi_nodes.delete(node_name)


async def remove_orphans(source: ClusterSource, csi_nodes: CsiNodes) -> None:
    """What was left behind when we were killed between two writes."""
    for slice_ in list(source.store.of(ResourceSlice).values()):
        if _is_ours(slice_) and slice_.spec.node_name not in source.store.of(Node):
            await source.delete(ResourceSlice, slice_.key)
    for csi_node in list(source.store.of(CSINode).values()):
        if _is_ours(csi_node) and csi_node.name not in source.store.of(Node):
            await csi_nodes.delete(csi_node.name)


def _is_ours(obj: KubeObject) -> bool:
    return identity.SIMULATED_LABEL in obj.metadata.labels
