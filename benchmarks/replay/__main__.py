"""Arguments: nodes, seed, `even` or `uneven`, port, certificate and key.

The port opens once the cluster is complete.
"""

import asyncio
import gc
import sys
from pathlib import Path

from aiohttp import web

from benchmarks.generator.cluster import Generated
from benchmarks.replay.server import Replay
from taintwise_server.common.listeners import KeyPair


async def main(nodes: str, seed: str, filling: str, port: str, certificate: str, key: str) -> None:
    replay = Replay(Generated(int(nodes), int(seed), uneven=filling == "uneven"))
    gc.freeze()
    runner = web.ServerRunner(web.Server(replay.handle, handler_cancellation=True, access_log=None))
    await runner.setup()
    tls = KeyPair(Path(certificate), Path(key)).server_context()
    await web.TCPSite(runner, "127.0.0.1", int(port), ssl_context=tls).start()
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
