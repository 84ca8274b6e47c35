"""Stands between the harness and a real server, to record the calls and to falsify answers."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import descriptor_pool, message_factory


class Interposer(grpc.GenericRpcHandler):
    def __init__(self, channel, credentials=None):
        self.called = set()
        self.edits = {}  # by method name: changes the reply in place
        self.statuses = {}  # by method name: what a refusal turns into
        self._channel = channel
        self._server = grpc.server(ThreadPoolExecutor(8), [self])
        port = self._server.add_secure_port("127.0.0.1:0", credentials or grpc.insecure_server_credentials())
        self.address = f"127.0.0.1:{port}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()

    def service(self, details):
        return grpc.stream_stream_rpc_method_handler(lambda *call: self._forward(details.method, *call))

    def _forward(self, path, requests, context):
        full_name, name = path[1:].replace("/", "."), path.rpartition("/")[2]
        self.called.add(full_name)
        probe = [entry for entry in context.invocation_metadata() if entry.key.startswith("taintwise")]
        replies = self._channel.stream_stream(path)(requests, metadata=probe)
        context.add_callback(replies.cancel)
        try:
            for reply in replies:
                yield self._edited(full_name, self.edits[name], reply) if name in self.edits else reply
        except grpc.RpcError as error:
            status = self.statuses.get(name, error.code())
            if status is not grpc.StatusCode.OK:
                context.abort(status, error.details())
            yield b""

    def _edited(self, full_name, edit, body):
        method = descriptor_pool.Default().FindMethodByName(full_name)
        reply = message_factory.GetMessageClass(method.output_type).FromString(body)
        edit(reply)
        return reply.SerializeToString()
