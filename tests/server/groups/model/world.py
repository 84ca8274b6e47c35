"""Two replicas, a cloud and an API server on one stepped clock, and a careless autoscaler to call them."""

import asyncio
import itertools
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

from taintwise_server.backends.grpc.upstream import Upstream
from taintwise_server.common.errors import Refused
from taintwise_server.groups.resize.guards import NodeRef
from taintwise_server.kube.transport import Transport
from tests.server.groups.model.api_server import ApiServer
from tests.server.groups.model.aws_cloud import AwsCloud
from tests.server.groups.model.clouds import MAX_SIZE, TAINT, SimulatedCloud, now
from tests.server.groups.model.cluster_api_cloud import ClusterApiCloud
from tests.server.groups.model.grpc_cloud import GrpcCloud
from tests.server.groups.model.replica import CURRENT, Replica, RpcError, track_task
from tests.support import manifests
from tests.support.runtimes import config_of
from tests.support.stepped_loop import SteppedLoop

_EPOCH = datetime(2026, 6, 1, tzinfo=UTC)
ANSWERS = Counter()  # by method and whether it succeeded, over all runs


class World:
    def __init__(self, kind):
        self.loop, self.replicas, self.leader, self.trace = SteppedLoop(), [], 0, []
        self.last_deletion, self._calls, self._exits = None, set(), ExitStack()
        asyncio.set_event_loop(self.loop)
        self.loop.set_task_factory(track_task)
        self.loop.set_exception_handler(lambda _, what: self.cloud.violations.append(f"crashed: {what}"))
        self.api = ApiServer(self._clock)
        self.cloud = {
            "aws": lambda: AwsCloud(self.api, self._clock),
            "grpc": lambda: GrpcCloud(self.api),
            "cluster-api": lambda: ClusterApiCloud(self.api),
            "simulated": lambda: SimulatedCloud(self.api, self._backends),
        }[kind]()
        self._replace_sockets()
        # The brake refuses orders on purpose, and has tests of its own.
        self._config = config_of(**self.cloud.config, brake={"failures": 0})
        self.replicas = [self.run(Replica(index, self._config, self._clock).start()) for index in (0, 1)]

    def close(self):
        for replica in self.replicas:
            self.run(replica.kill())
        for call in self._calls:
            call.cancel()
        self.wait(0.1)
        self.run(self.loop.shutdown_asyncgens())
        self._exits.close()
        self.loop.close()
        asyncio.set_event_loop(None)

    def run(self, work):
        return self.loop.run_until_complete(work)

    def wait(self, seconds):
        self.run(asyncio.sleep(seconds))

    def begin(self, work):
        """Runs beside the steps that follow."""
        self._calls.add(call := self.loop.create_task(work))
        call.add_done_callback(self._calls.discard)
        self.wait(0.001)

    def finish_calls(self):
        if self._calls:
            self.run(asyncio.gather(*self._calls))

    def restart(self, index):
        self.run(self.replicas[index].kill())
        self.replicas[index] = self.run(Replica(index, self._config, self._clock).start())

    @property
    def is_calling(self):
        return bool(self._calls)

    def crashes(self):
        owners = [owner for r in self.replicas for owner in (r.runtime, r.runtime.backend)]
        return [fault for owner in owners for fault in owner.tasks.faults() if not _is_expected(fault)]

    async def scale_to(self, wanted, replicas, patience=60):
        """Orders what the target size lacks, from each of `replicas` at once."""
        sizes = [await self._read(index, "NodeGroupTargetSize") for index in replicas]
        deltas = [(i, wanted - size.targetSize) for i, size in zip(replicas, sizes, strict=True) if size]
        orders = [self._write(i, "NodeGroupIncreaseSize", patience, delta=d) for i, d in deltas if d > 0]
        if orders:
            self.cloud.wanted = wanted
        succeeded = any(await asyncio.gather(*orders))
        if succeeded and isinstance(self.cloud, SimulatedCloud):
            self.cloud.check_size(self.cloud.size)
        return succeeded

    async def lower(self, count):
        return await self._write(self.leader, "NodeGroupDecreaseTargetSize", 60, delta=-count)

    async def delete(self, refs, patience=60):
        self.last_deletion = refs
        return await self._write(self.leader, "NodeGroupDeleteNodes", patience, nodes=refs)

    async def scale_down(self, name, *, late_pod=False, patience=60):
        """Like the autoscaler, it puts the node back in service if the deletion fails."""
        self.api.patch("Node", name, {"spec": {"taints": [manifests.taint(TAINT)]}})
        self.cloud.end_pods(name)
        if late_pod:
            self.cloud.start_pod(name)
        deleted = await self.delete([self.ref(name)], patience)
        if not deleted and name in self.cloud.nodes:
            self.api.patch("Node", name, {"spec": {"taints": []}})
        return deleted

    async def replace(self, name):
        """As repair does for an idle node."""
        replica = self.replicas[self.leader]
        ref = NodeRef(self.ref(name)["providerID"], name)
        call = replica._spawn(replica.runtime.scaler.replace(self.cloud.group_id, ref))
        await asyncio.wait([call])
        with suppress(Refused, asyncio.CancelledError):
            call.result()
            self.trace.append(f"{now():.2f} replaced {name}")
            return True
        return False

    async def instance_ids(self):
        listed = await self._read(self.leader, "NodeGroupNodes")
        return [instance.id for instance in listed.instances] if listed else []

    def ref(self, name):
        return {"name": name, "providerID": self.api.objects["Node"][name]["spec"]["providerID"]}

    def check_recovery(self):
        """Once faults stop, a machine can be removed and another bought, each within 20 minutes."""
        for faults in (self.api.watch_lag, self.api.write_faults, self.api.storage_faults):
            faults.clear()
        self.finish_calls()
        self.wait(20)
        self.cloud.calm_down()
        self.wait(60)
        if self.cloud.size == MAX_SIZE:
            self._eventually(self._remove_one, "a deletion")
        self._eventually(lambda: self.scale_to(self.cloud.size + 1, [self.leader]), "an order")
        self._eventually(self._remove_one, "a deletion")

    async def _remove_one(self):
        """The newest Node or, failing that, a machine that has none."""
        before, nodes = self.cloud.size, self.api.objects["Node"]
        if nodes:
            await self.scale_down(list(nodes)[-1])
        if self.cloud.size == before:
            ids = set(await self.instance_ids()) - {node["spec"]["providerID"] for node in nodes.values()}
            if ids and self.cloud.may_lower():
                await self.delete([{"name": id_, "providerID": id_} for id_ in sorted(ids)])
        return self.cloud.size < before

    def _eventually(self, attempt, what):
        for _ in range(30):
            if self.run(attempt()):
                return
            self.wait(40)
        raise AssertionError(f"{what} does not go through after the faults have stopped: {self.trace[-3:]}")

    async def _read(self, index, method):
        await self.replicas[index].try_call("Refresh")
        return await self.replicas[index].try_call(method, id=self.cloud.group_id)

    async def _write(self, index, method, patience, **fields):
        self.trace.append(
            f"{now():.2f} replica {index}: {method} {fields}, at a true size of {self.cloud.size}"
        )
        try:
            await self.replicas[index].call(method, patience, id=self.cloud.group_id, **fields)
            answer = "OK"
        except RpcError as error:
            answer = str(error)
        self.trace.append(f"{now():.2f}   {method} {fields}: {answer}")
        ANSWERS[method, answer == "OK"] += 1
        return answer == "OK"

    def _clock(self):
        return _EPOCH + timedelta(seconds=self.loop.time())

    def _backends(self):
        return [replica.runtime.backend for replica in self.replicas]

    def _replace_sockets(self):
        def sender():
            if CURRENT.get().is_dead:
                raise asyncio.CancelledError
            return CURRENT.get().index

        def open_request(_, *request, **options):
            index = sender()
            if request[0] in ("PATCH", "DELETE"):
                self.trace.append(f"{now():.2f}   replica {index}: {request}")
            return self.api.open(*request, **options)

        def connect(upstream):
            upstream._stub, upstream._channel = self.cloud.stub(sender()), SimpleNamespace()

        serials = itertools.count()
        for patch in (
            mock.patch.object(Transport, "open", open_request),
            mock.patch.object(Upstream, "_connect", connect),
            mock.patch("taintwise_server.backends.aws.api.Sdk", lambda region: self.cloud.sdk(region)),
            # So that a run repeats exactly.
            mock.patch("time.monotonic", self.loop.time),
            mock.patch("secrets.token_hex", lambda size: f"{next(serials):0{2 * size}x}"),
        ):
            self._exits.enter_context(patch)


def _is_expected(fault):
    """Saving the history is retried where that is forbidden, or the other replica has written first."""
    return fault.name == "history" and fault.message.endswith(
        ("is forbidden", "has been modified", "already exists")
    )
