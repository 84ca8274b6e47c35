"""A generated cluster with `taintwise serve` on it, as a process of its own."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import grpc

from benchmarks import sources
from benchmarks.generator import pods
from benchmarks.generator.cluster import Generated
from benchmarks.generator.workloads import Replica, Workload
from benchmarks.view_watch import ViewWatch
from taintwise_protos.taintwise.v1.engine_pb2_grpc import EngineStub
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import GROUP_LABEL
from tests.support.programs import eventually, is_listening
from tests.support.view import NODES, SLICES, ViewServer

PATIENCE = 600
CHANNEL_OPTIONS = (("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1))
# Its namespace comes last in a list of pods.
_MARKER = Workload("Node", "team-39", "zz-marker", 1000, 64)


class Stage(ExitStack):
    __hash__ = object.__hash__

    def __init__(self, cluster: Generated, *, is_real: bool = False, flags: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.cluster, self.is_real, self._flags = cluster, is_real, flags
        self._connections = ExitStack()

    def __str__(self) -> str:
        nodes = "uneven nodes" if self.cluster.uneven else "nodes"
        return f"{self.cluster.size} {nodes}, {'real' if self.is_real else 'replay'}"

    def __enter__(self) -> Self:
        with ExitStack() as unless_started:
            unless_started.push(self)
            self.directory = Path(self.enter_context(TemporaryDirectory(prefix="taintwise-bench-")))
            open_source = sources.real if self.is_real else sources.replayed
            self.source = self.enter_context(open_source(self.cluster, self.directory))
            flags = ("--kubeconfig", self.source.kubeconfig, *self._flags)
            self.server = ViewServer(self.directory, *flags, config=self.cluster.config())
            self.push(self.server)
            self.push(self._connections)
            unless_started.pop_all()
        return self

    @property
    def pid(self) -> int:
        return int(self.server.process.pid)

    def restart(self) -> float:
        """Returns the seconds from the start of the process until its port is open."""
        self._connections.close()
        process = self.server.process
        process.stop()
        started = time.perf_counter()
        process.start()
        eventually(lambda: is_listening(self.server.port) or not process.running, "taintwise", PATIENCE, 0.01)
        seconds = time.perf_counter() - started
        process.wait_until(lambda: is_listening(self.server.port), "taintwise to listen")
        self._connect()
        return seconds

    def ensure_serving(self) -> None:
        if not self.server.process.running:
            self.restart()

    def marker(self, number: int = 0) -> Manifest:
        """A static pod. Once the first group's two newest nodes have one, its template has less room."""
        host = next(host for host in self.cluster.hosts if host.name == self._newest_nodes[number])
        return dict(to_plain(pods.pod(Replica(_MARKER, number, host))))

    @contextmanager
    def marking(self) -> Iterator[None]:
        """The block adds the marker. When it ends, the server has read all pods up to that one."""
        before, markers = self._room(), [self.marker(number) for number in range(len(self._newest_nodes))]
        for marker in markers[1:]:
            self.source.api.create(marker)
        yield
        eventually(lambda: self._room() < before, "the server to see the marker", PATIENCE, 0.02)
        for marker in markers:
            self.source.api.delete("Pod", marker["metadata"]["name"], namespace=_MARKER.namespace)
        eventually(lambda: self._room() == before, "the marker to go", PATIENCE, 0.02)

    def catch_up(self) -> None:
        """Also outdates the server's snapshot, as any moment of a live cluster does."""
        with self.marking():
            self.source.api.create(self.marker())

    def _connect(self) -> None:
        keep = self._connections.enter_context
        self.channel = keep(grpc.insecure_channel(self.server.address, CHANNEL_OPTIONS))
        self.engine = EngineStub(self.channel)
        # The provider refuses to start a loop unless somebody watches the view.
        self.nodes, self.slices = (keep(ViewWatch(self.server, path)) for path in (NODES, SLICES))
        eventually(lambda: self.server.refusal("Refresh") is None, "the view to count as watched")

    def _room(self) -> int:
        return int(self.server.template(self.cluster.groups[0].id).node.allocatable["cpu"].milli)

    @cached_property
    def _newest_nodes(self) -> list[str]:
        nodes = [node["metadata"] for node in self.source.api.list("Node")]
        own = [node for node in nodes if node["labels"][GROUP_LABEL] == self.cluster.groups[0].id]
        own.sort(key=lambda node: (node["creationTimestamp"], node["name"]), reverse=True)
        return [node["name"] for node in own[:2]]
