import asyncio
import ssl

import aiohttp

from taintwise_server.api.view.feed import Feed
from taintwise_server.api.view.server import View
from taintwise_server.app.autoscaler_dir import ensure_certificate
from taintwise_server.app.runtime import open_runtime
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.common.listeners import Address, KeyPair
from taintwise_server.config.schema import Config
from taintwise_simulator.objects.node import Node
from tests.support.engine import decode
from tests.support.live import until
from tests.support.manifests import node


async def test_a_client_that_stops_reading_is_dropped_while_another_is_served(tmp_path):
    pair = KeyPair(tmp_path / "tls.crt", tmp_path / "tls.key")
    ensure_certificate(pair, [])
    trust = ssl.create_default_context(cafile=pair.certificate)
    (tmp_path / "empty.yaml").touch()
    async with open_runtime(
        Config(), ClusterOrigin(files=(str(tmp_path / "empty.yaml"),)), serving=True
    ) as runtime:
        view = View(runtime.registry, None, stall_seconds=2)
        address = await view.start(Address("127.0.0.1", 0), pair.server_context())
        watchers = view.watchers_by_kind["Node"]
        _, stalled = await asyncio.open_connection(*address, ssl=trust)
        stalled.write(b"GET /api/v1/nodes?watch=true HTTP/1.1\r\nHost: view\r\n\r\n")
        async with (
            aiohttp.ClientSession() as session,
            session.get(f"https://{address}/api/v1/nodes?watch=true", ssl=trust) as reader,
        ):
            await until(lambda: watchers.watchers == 2, "both to watch")
            for index in range(300):
                await runtime.source.create(node(f"n{index}") | {"padding": "x" * 100_000})

            events = 0
            while events < 300:
                events += (await reader.content.readany()).count(b"\n")
            await until(lambda: watchers.dropped == 1, "the stalled client to be dropped")
            assert watchers.watchers == 1
        stalled.transport.abort()
        await view.close()


def test_a_feed_holds_one_entry_for_each_object_however_often_it_changes():
    feed, subject = Feed(Node), decode(node("a"))
    start = feed.version

    for count in range(1000):
        feed.put(subject, b"%d" % count)
    feed.put(subject, b"999")

    assert [entry.body for entry in feed.changes_after(start)] == [b"999"]
    assert feed.version == start + 1000


def test_a_reader_that_missed_a_forgotten_deletion_must_list_again():
    feed, versions = Feed(Node, remembered_deletions=2), []
    for name in "abc":
        feed.put(decode(node(name)), b"{}")
        versions.append(feed.version)
        feed.remove(name)

    assert feed.changes_after(versions[0]) is None
    assert [(entry.obj.name, entry.deleted) for entry in feed.changes_after(versions[1])] == [
        ("b", True),
        ("c", True),
    ]
