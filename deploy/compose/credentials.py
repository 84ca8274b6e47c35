"""Makes the playground's certificates, admin token and kubeconfig: credentials.py DIRECTORY SERVER_URL"""

import json
import secrets
import sys
from pathlib import Path
from urllib.parse import urlsplit

from taintwise_server.app.autoscaler_dir import PRIVATE, ensure_certificate, write_file
from taintwise_server.common.listeners import KeyPair


def main(directory: Path, server: str) -> None:
    """What an earlier run made is kept, since running containers have read it."""
    for name in ("apiserver", "signing"):
        pair = KeyPair(directory / f"{name}.crt", directory / f"{name}.key")
        ensure_certificate(pair, [urlsplit(server).hostname or ""])
    if (directory / "kubeconfig").exists():
        return
    token = secrets.token_hex(16)
    cluster = {"server": server, "certificate-authority": "apiserver.crt"}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "playground", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "playground", "context": {"cluster": "playground", "user": "admin"}}],
        "current-context": "playground",
    }
    write_file(directory / "tokens.csv", f"{token},admin,admin,system:masters\n".encode(), PRIVATE)
    write_file(directory / "kubeconfig", json.dumps(kubeconfig).encode(), PRIVATE)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
