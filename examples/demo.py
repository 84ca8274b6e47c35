"""Starts a server on the built-in example cluster, asks it for a patched template, and stops it."""

import socket
import subprocess
import sys
import time
from pathlib import Path

TAINTWISE = str(Path(sys.executable).with_name("taintwise"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def announced(*arguments: str) -> list[str]:
    print("$ taintwise", *arguments, flush=True)
    return [TAINTWISE, *arguments]


def main() -> int:
    port = free_port()
    address = f"127.0.0.1:{port}"
    serve = announced("serve", "--example", "--listen", address, "--log-level", "warning")
    with subprocess.Popen(serve) as server:
        try:
            while not is_open(port):
                if server.poll() is not None:
                    return server.returncode or 1
                time.sleep(0.1)
            return subprocess.call(announced("template", "gpu", "--server", address))
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(main())
