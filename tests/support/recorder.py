"""Stands between the autoscaler and a provider, and notes each distinct call."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

RECORDINGS = Path(__file__).parents[1] / "server/api/provider/recordings"


class Recorder(grpc.GenericRpcHandler):
    def __init__(self, channel):
        self.calls = {}  # (method, request) to status, in the order of their first use
        self._channel = channel
        self._server = grpc.server(ThreadPoolExecutor(4), handlers=[self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def service(self, details):
        def relay(request, context):
            status, reply = call_raw(self._channel, details.method, request)
            self.calls.setdefault((details.method, request), status.name)
            return reply if status == grpc.StatusCode.OK else context.abort(status, reply)

        return grpc.unary_unary_rpc_method_handler(relay)

    def save(self, release):
        calls = (
            {"method": method, "request": base64.b64encode(request).decode(), "status": status}
            for (method, request), status in self.calls.items()
        )
        (RECORDINGS / f"{release}.jsonl").write_text("".join(f"{json.dumps(call)}\n" for call in calls))


def call_raw(channel, method, request):
    """The status, and the reply's bytes or the refusal's message."""
    try:
        return grpc.StatusCode.OK, channel.unary_unary(method)(request, timeout=60)
    except grpc.RpcError as error:
        return error.code(), error.details()


def load_recording(path):
    calls = map(json.loads, path.read_text().splitlines())
    return [(call["method"], base64.b64decode(call["request"]), call["status"]) for call in calls]
