"""An ordinary provider: a fixed template without devices, over machines that boot as `simulated` says."""

import asyncio
import threading
from contextlib import AsyncExitStack

import grpc

from taintwise_server.backends.backend import Call
from taintwise_server.backends.simulated.backend import SimulatedBackend
from taintwise_server.backends.simulated.kubelet import SimulatedKubelet
from taintwise_server.common.errors import Refused
from taintwise_server.kube.protobuf import node_to_wire
from tests.support.live import live_cluster
from tests.support.runtimes import config_of
from tests.support.upstream import Upstream

_ANY_CALL = Call(lambda: None)
_STATES = {"CREATING": "instanceCreating", "RUNNING": "instanceRunning", "DELETING": "instanceDeleting"}


class OrdinaryProvider(Upstream):
    """The machines live on an event loop in a thread of their own."""

    def __init__(self, kubeconfig, entries):
        super().__init__(groups=[entry["id"] for entry in entries])
        self._kubeconfig, self._entries = kubeconfig, entries
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.fail("NodeGroupGetOptions", code=grpc.StatusCode.UNIMPLEMENTED)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def reconfigure(self, entries):
        self._call(self._backend.reconfigure, config_of(nodeGroups=entries))

    def ordered(self, group):
        return sum(request.delta for request in self.requests["NodeGroupIncreaseSize"] if request.id == group)

    async def _start(self):
        source = await self._stack.enter_async_context(live_cluster(self._kubeconfig))
        self._backend = SimulatedBackend(config_of(nodeGroups=self._entries), source)
        self._stack.push_async_callback(self._backend.close)
        await self._backend.start(lambda _: None)
        self._backend.tasks.start(SimulatedKubelet(source).controller)

    def _handler(self, method):
        answer = super()._handler(method)

        def handle(request, context):
            try:
                return answer.unary_unary(request, context)
            except Refused as refusal:
                context.abort(grpc.StatusCode.UNKNOWN, str(refusal))

        return grpc.unary_unary_rpc_method_handler(handle, answer.request_deserializer)

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(120)

    def _call(self, function, *args):
        async def call():
            return function(*args)

        return self._run(call())

    def _group(self, id_):
        return self._call(self._backend.group, id_)

    def NodeGroupForNode(self, request):
        id_ = request.node.labels.get("taintwise.dev/node-group", "")
        if request.node.providerID.startswith("taintwise://"):
            id_ = request.node.providerID.split("/")[2]
        return {"nodeGroup": {"id": id_, "maxSize": 10} if id_ else {}}

    def NodeGroupNodes(self, request):
        found = self._group(request.id).instances
        return {
            "instances": [{"id": i.id, "status": {"instanceState": _STATES[i.state.name]}} for i in found]
        }

    def NodeGroupTargetSize(self, request):
        return {"targetSize": self._group(request.id).target_size}

    def NodeGroupIncreaseSize(self, request):
        self._run(self._backend.increase(request.id, request.delta, _ANY_CALL))

    def NodeGroupDecreaseTargetSize(self, request):
        self._run(self._backend.cancel(request.id, -request.delta, _ANY_CALL))

    def NodeGroupDeleteNodes(self, request):
        ids = {node.providerID for node in request.nodes}
        chosen = [instance for instance in self._group(request.id).instances if instance.id in ids]
        self._run(self._backend.delete(request.id, chosen, _ANY_CALL))

    def NodeGroupTemplateNodeInfo(self, request):
        node = node_to_wire(self._group(request.id).declared.named(f"{request.id}-template").node)
        return {"nodeInfo": node, "nodeBytes": node.SerializeToString()}
