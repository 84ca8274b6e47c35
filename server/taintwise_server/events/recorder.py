"""Records what has happened: as Kubernetes Events, in the log, and for the probes."""

import logging
from collections.abc import Callable, Iterator
from datetime import datetime

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock, system_clock
from taintwise_server.common.errors import ClusterError
from taintwise_server.common.tasks import Tasks
from taintwise_simulator.objects.meta import Manifest, Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.templates.template import group_hash

_LONGEST_MESSAGE = 1024
# A fault of every node at once must not flood the API server. The log has them all.
_MOST_IN_FLIGHT = 20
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
    def __init__(
        self, source: ClusterSource, namespace: str, may_write: Callable[[], bool], tasks: Tasks, clock: Clock
    ) -> None:
        self._source, self._namespace, self._may_write = source, namespace, may_write
        self._tasks, self._clock = tasks, clock
        self._in_flight = 0

    def warn_of_group(self, group_id: str, reason: str, message: str) -> None:
        """Not every back end has an object for a group, so its stored state stands for it."""
        subject = {"kind": "ConfigMap", "namespace": self._namespace, "name": config_map_name(group_id)}
        self._warn(subject, reason, message)

    def warn_of_node(self, node: Node, reason: str, message: str) -> None:
        if self._in_flight < _MOST_IN_FLIGHT:
            self._warn(node_subject(node), reason, message)
        else:
            _log.warning("%s", message)

    def _warn(self, subject: Manifest, reason: str, message: str) -> None:
        _log.warning("%s", message)
        if not self._may_write():
            return
        event = event_manifest(subject, "Warning", reason, message, self._clock())
        self._in_flight += 1
        self._tasks.spawn(self._create(event))

    async def _create(self, event: Manifest) -> None:
        try:
            await self._source.create(event)
        except ClusterError as error:
            _log.warning("cannot record the Event %s: %s", event["reason"], error)
        finally:
            self._in_flight -= 1


def config_map_name(group_id: str) -> str:
    """Of the ConfigMap that holds the group's state, and that its Events are about."""
    return f"taintwise-{group_hash(group_id)}"


class Incident(Report, frozen=True):
    time: str
    area: str
    subject: str
    message: str


class Journal:
    """The latest incident of each subject, which a look at the present would miss."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], Incident] = {}

    def note(self, area: str, subject: str, message: str) -> None:
        now = system_clock().isoformat(timespec="seconds")
        self._latest[area, subject] = Incident(now, area, subject, message)

    def __iter__(self) -> Iterator[Incident]:
        return iter(self._latest.values())
