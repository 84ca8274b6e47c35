"""Runs `taintwise serve` as users do, and calls it as the autoscaler does."""

import json

import grpc

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_protos.autoscaler.externalgrpc_pb2_grpc import CloudProviderStub
from taintwise_server.kube.protobuf import node_from_wire, slice_from_wire
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from tests.support.programs import TAINTWISE, Process, free_port, is_listening


class Provider:
    """A provider's calls, in short."""

    def __init__(self, address):
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 200)]
        self.channel = grpc.insecure_channel(address, [*options, ("grpc.initial_reconnect_backoff_ms", 100)])
        self.stub = CloudProviderStub(self.channel)

    def call(self, method, **fields):
        request_type = pb.DESCRIPTOR.services_by_name["CloudProvider"].methods_by_name[method].input_type.name
        return getattr(self.stub, method)(
            getattr(pb, request_type)(**fields), timeout=60, wait_for_ready=True
        )

    def refusal(self, method, **fields):
        """The status code and message, or None if the call succeeds."""
        try:
            self.call(method, **fields)
        except grpc.RpcError as error:
            return error.code(), error.details()
        return None

    def target(self, group="gpu"):
        return self.call("NodeGroupTargetSize", id=group).targetSize

    def instances(self, group="gpu"):
        return list(self.call("NodeGroupNodes", id=group).instances)

    def template(self, group="gpu"):
        reply = self.call("NodeGroupTemplateNodeInfo", id=group)
        return NodeWithSlices(
            node_from_wire(reply.nodeBytes), tuple(map(slice_from_wire, reply.resourceSliceBytes))
        )

    def template_taints(self, group="gpu"):
        """Each taint's key, once for the node and once for each device that has it."""
        return sorted(placed.taint.key for placed in self.template(group).taints())


class Server(Provider):
    """`config` is the configuration, and `objects` a cluster for the embedded source."""

    def __init__(self, directory, *flags, config=None, objects=None, command=TAINTWISE, **options):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.config_path = directory / f"config-{self.port}.json"
        flags = list(flags)
        if config is not None:
            self.write_config(config)
            flags += ["--config", self.config_path]
        if objects is not None:
            cluster = directory / f"cluster-{self.port}.json"
            cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
            flags += ["-f", cluster]
        log = directory / f"taintwise-{self.port}.log"
        self.process = Process(
            [command, "serve", "--listen", self.address, *flags], log, cwd=directory, **options
        )
        super().__init__(self.address)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.channel.close()
        self.process.stop()

    def write_config(self, config):
        self.config_path.write_text(json.dumps(config))

    def start(self):
        self.process.start().wait_until(lambda: is_listening(self.port), "taintwise to listen")
        return self

    def restart(self):
        """With kill -9."""
        self.process.stop()
        return self.start()
