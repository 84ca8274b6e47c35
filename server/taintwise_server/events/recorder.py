"""Records Kubernetes Events."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock
from taintwise_server.common.errors import ClusterError
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.templates.template import group_hash

_LONGEST_MESSAGE = 1024
_MOST_QUEUED, _SECONDS_BETWEEN = 10_000, 0.02
_log = logging.getLogger(__name__)


def node_subject(node: Node) -> Manifest:
    return {"kind": "Node", "name": node.name, "uid": node.metadata.uid}


def event_manifest(subject: Manifest, type_: str, reason: str, message: str, now: datetime) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": "taintwise-", "namespace": subject.get("namespace", "default")},
        "involvedObject": {"apiVersion": "v1", **subject},
        "type": type_,
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "source": {"component": "taintwise"},
        **dict.fromkeys(("firstTimestamp", "lastTimestamp"), now.isoformat(timespec="seconds")),
        "count": 1,
    }


class Events:
    """Sends them one after another, so that a fault of every node at once cannot flood the API server."""

    def __init__(
        self, source: ClusterSource, namespace: str, may_write: Callable[[], bool], clock: Clock
    ) -> None:
        self.fault = ""  # why the last one was not recorded
        self._source, self._namespace, self._may_write, self._clock = source, namespace, may_write, clock
        self._queue: asyncio.Queue[Manifest] = asyncio.Queue(_MOST_QUEUED)

    def post_on_group(self, group_id: str, type_: str, reason: str, message: str) -> None:
        """Not every back end has an object for a group, so its stored state stands for it."""
        subject = {"kind": "ConfigMap", "namespace": self._namespace, "name": config_map_name(group_id)}
        self.post(subject, type_, reason, message)

    def post_on_node(self, name: str, type_: str, reason: str, message: str) -> None:
        node = self._source.store.of(Node).get(name)
        self.post(node_subject(node) if node else {"kind": "Node", "name": name}, type_, reason, message)

    def post_on_pod(self, key: str, type_: str, reason: str, message: str) -> None:
        if pod := self._source.store.of(Pod).get(key):
            subject = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.metadata.uid}
            self.post(subject, type_, reason, message)

    async def run(self) -> None:
        while True:
            event = await self._queue.get()
            try:
                await self._source.create(event)
                self.fault = ""
            except ClusterError as error:
                # A namespace that is being deleted takes no Event, which says nothing of our rights.
                if "being terminated" not in str(error):
                    self._fail(str(error))
            await asyncio.sleep(_SECONDS_BETWEEN)

    def post(self, subject: Manifest, type_: str, reason: str, message: str) -> None:
        if self._queue.full():
            self._fail(f"{_MOST_QUEUED} are waiting already")
        elif self._may_write():
            self._queue.put_nowait(event_manifest(subject, type_, reason, message, self._clock()))

    def _fail(self, why: str) -> None:
        if not self.fault:
            _log.warning("Events are not recorded: %s", why)
        self.fault = f"Events are not recorded: {why}"


def config_map_name(group_id: str) -> str:
    """Of the ConfigMap that holds the group's state, and that its Events are about."""
    return f"taintwise-{group_hash(group_id)}"
