"""Serves this folder's cluster from memory, stands in for the autoscaler's calls, and prints the repair."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import grpc

from taintwise_protos.autoscaler import externalgrpc_pb2, externalgrpc_pb2_grpc

HERE = Path(__file__).parent
TAINTWISE = str(Path(sys.executable).with_name("taintwise"))


def main() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    files = ["-f", str(HERE / "cluster.yaml"), "--config", str(HERE / "config.yaml")]
    serve = [TAINTWISE, "serve", *files, "--listen", address, "--log-level", "warning"]
    with subprocess.Popen(serve) as server, grpc.insecure_channel(address) as channel:
        try:
            provider = externalgrpc_pb2_grpc.CloudProviderStub(channel)
            # Only the replica that an autoscaler calls may act.
            provider.Refresh(externalgrpc_pb2.RefreshRequest(), wait_for_ready=True, timeout=120)
            node = externalgrpc_pb2.NodeGroupForNodeRequest(node={"name": "gpu-a"})
            for _ in range(120):
                if not provider.NodeGroupForNode(node).nodeGroup.id:
                    return subprocess.call([TAINTWISE, "history", "--server", address])
                time.sleep(1)
            return 1
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(main())
