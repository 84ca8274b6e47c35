"""An externalgrpc provider for taintwise to stand in front of. It knows Nodes only, and the old fields."""

import itertools
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import grpc

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from tests.support import infrastructure
from tests.support.manifests import ROOM
from tests.support.programs import free_port

_SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"]
UNKNOWN_FIELD = b"\xc2\x3e\x06future"  # number 1000


class Upstream:
    """`before[method, group]` runs ahead of that call, to fail or to delay it. The group may be empty."""

    def __init__(self, api=None, groups=("gpu",), credentials=None):
        self.api, self.credentials = api, credentials
        self.address = f"127.0.0.1:{free_port()}"
        self.instances = {group: [] for group in groups}
        self.requests, self.before = defaultdict(list), {}
        self.owners = {}  # by a Node's name, the group that NodeGroupForNode answers
        self.stale_sizes = {}
        self.released = threading.Event()
        self._serials = itertools.count()

    def __enter__(self):
        handlers = {method.name: self._handler(method) for method in _SERVICE.methods}
        self._server = grpc.server(ThreadPoolExecutor(32))
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)]
        )
        if self.credentials:
            self._server.add_secure_port(self.address, self.credentials)
        else:
            self._server.add_insecure_port(self.address)
        self._server.start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.stop(0).wait()

    def config(self, **keys):
        return {"kind": "grpc", "address": self.address, "pollInterval": "100ms", "timeout": "30s", **keys}

    def hang(self, method, group=""):
        """Until `released` is set. The call then takes effect, whether or not its caller still waits."""
        self.before[method, group] = lambda _: self.released.wait()

    def fail(self, method, group="", code=grpc.StatusCode.INTERNAL):
        self.before[method, group] = lambda context: context.abort(code, "the cloud said no")

    def add(self, name, group="gpu", *, booted=True):
        instance = pb.Instance(id=f"test://zone-a/{name}", status={"instanceState": "instanceCreating"})
        self.instances[group].append(instance)
        if booted:
            self._boot(group, instance)
        return instance

    def machines(self, group="gpu"):
        return sorted(map(_name, self.instances[group]))

    def reconcile(self):
        for group, instances in self.instances.items():
            for instance in list(instances):
                if instance.status.instanceState == pb.InstanceStatus.instanceCreating:
                    self._boot(group, instance)

    def _boot(self, group, instance):
        instance.status.instanceState = pb.InstanceStatus.instanceRunning
        if self.api:
            infrastructure.boot(self.api, _name(instance), instance.id, pool=group)

    def _handler(self, method):
        def handle(request, context):
            self.requests[method.name].append(request)
            if not hasattr(self, method.name):
                context.abort(grpc.StatusCode.UNIMPLEMENTED, "not here")
            for group in {"", getattr(request, "id", "")}:
                self.before.get((method.name, group), lambda _: None)(context)
            reply = getattr(pb, method.output_type.name)(**getattr(self, method.name)(request) or {})
            return reply.SerializeToString() + UNKNOWN_FIELD

        return grpc.unary_unary_rpc_method_handler(handle, getattr(pb, method.input_type.name).FromString)

    def Refresh(self, request):
        pass

    def NodeGroups(self, request):
        groups = (pb.NodeGroup(id=group, maxSize=10, debug="from upstream") for group in self.instances)
        return {"nodeGroups": list(map(with_unknown_field, groups))}

    def NodeGroupForNode(self, request):
        return {"nodeGroup": {"id": self.owners.get(request.node.name, "")}}

    def NodeGroupNodes(self, request):
        return {"instances": list(map(with_unknown_field, self.instances[request.id]))}

    def NodeGroupTargetSize(self, request):
        return {"targetSize": self.stale_sizes.get(request.id, len(self.instances[request.id]))}

    def NodeGroupIncreaseSize(self, request):
        for _ in range(request.delta):
            self.add(f"{request.id}-{next(self._serials)}", request.id, booted=False)

    def NodeGroupDecreaseTargetSize(self, request):
        del self.instances[request.id][request.delta :]

    def NodeGroupDeleteNodes(self, request):
        for node in request.nodes:
            [instance] = [i for i in self.instances[request.id] if i.id == node.providerID]
            self.instances[request.id].remove(instance)
            if self.api:
                infrastructure.shut_down(self.api, _name(instance))

    def NodeGroupTemplateNodeInfo(self, request):
        name, room = f"random-{next(self._serials)}", {key: {"string": text} for key, text in ROOM.items()}
        node = pb.NodeGroupTemplateNodeInfoResponse().nodeInfo
        node.MergeFrom(type(node)(status={"capacity": room, "allocatable": room}))
        node.metadata.name = name
        node.metadata.labels.update({"kubernetes.io/hostname": name, "pool": request.id})
        node.spec.taints.add(key="startup-taint.cluster-autoscaler.kubernetes.io/boot", effect="NoSchedule")
        node.status.MergeFromString(UNKNOWN_FIELD)
        return {"nodeInfo": node}

    def NodeGroupGetOptions(self, request):
        options = pb.NodeGroupAutoscalingOptions.FromString(request.defaults.SerializeToString())
        options.scaleDownUnneededTime.duration *= 2
        return {"nodeGroupAutoscalingOptions": with_unknown_field(options)}

    def GPULabel(self, request):
        return {"label": "example.com/accelerator"}

    def PricingNodePrice(self, request):
        return {"price": 8 * (request.endTime.seconds - request.startTime.seconds) / 3600}

    def PricingPodPrice(self, request):
        return {"price": len(request.pod.metadata.name)}


def with_unknown_field(message):
    return type(message).FromString(message.SerializeToString() + UNKNOWN_FIELD)


def _name(instance):
    return instance.id.rpartition("/")[2]
