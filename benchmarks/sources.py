"""A generated cluster behind an API: the replay, or a real API server."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from benchmarks.generator.cluster import KUEUE, Generated
from taintwise_server.app.autoscaler_dir import ensure_certificate
from taintwise_server.common.listeners import KeyPair
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.credentials import load_credentials
from taintwise_simulator.objects.kinds import KIND_NAMED
from taintwise_simulator.objects.meta import Manifest
from tests.support.control_plane import ControlPlane
from tests.support.kube_api import KubeApi, path_of
from tests.support.programs import ROOT, Process, eventually, free_port, is_listening

Item = TypeVar("Item")
_UID = re.compile(rb'(?<="uid":")[-0-9a-f]{36}')
_AT_ONCE = 8


class Source(NamedTuple):
    api: KubeApi
    kubeconfig: Path


@contextmanager
def replayed(cluster: Generated, directory: Path) -> Iterator[Source]:
    pair, port = KeyPair(directory / "replay.crt", directory / "replay.key"), free_port()
    ensure_certificate(pair, ())
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(pair.certificate)}
    kubeconfig = {
        "clusters": [{"name": "replay", "cluster": server}],
        "users": [{"name": "replay", "user": {"token": "unchecked"}}],
        "contexts": [{"name": "replay", "context": {"cluster": "replay", "user": "replay"}}],
        "current-context": "replay",
    }
    (directory / "kubeconfig").write_bytes(msgspec.json.encode(kubeconfig))
    filling = "uneven" if cluster.uneven else "even"
    with helper_process("replay", directory, port, cluster.size, cluster.seed, filling, port, *pair):
        yield Source(KubeApi(server["server"], pair.certificate, "unchecked"), directory / "kubeconfig")


@contextmanager
def real(cluster: Generated, directory: Path) -> Iterator[Source]:
    with ControlPlane(directory) as plane:
        source, uids = Source(plane.api, plane.kubeconfig), dict[bytes, bytes]()
        for kind in ("Topology", "ResourceFlavor"):
            _define(source, kind)
        for _, objects in groupby(cluster.objects(), key=lambda obj: obj["kind"]):
            for_each(source, objects, lambda api, obj: _create(api, obj, uids))
        yield source


@contextmanager
def helper_process(module: str, directory: Path, port: int, *arguments: object) -> Iterator[Process]:
    """Runs a module of this package, and waits for its port."""
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    process = Process(command, directory / f"{module}.log", cwd=ROOT).start()
    try:
        process.wait_until(lambda: is_listening(port), f"{module} to listen", timeout=600)
        yield process
    finally:
        process.stop()


def for_each(
    source: Source, items: Iterable[Item], request: Callable[[ApiClient, Item], Awaitable[object]]
) -> None:
    """Several at once, on connections that stay open."""

    async def work(api: ApiClient, shared: Iterator[Item]) -> None:
        for item in shared:
            await request(api, item)

    async def run(shared: Iterator[Item]) -> None:
        async with ApiClient(await load_credentials(str(source.kubeconfig))) as api:
            await asyncio.gather(*(work(api, shared) for _ in range(_AT_ONCE)))

    asyncio.run(run(iter(items)))


async def _create(api: ApiClient, generated: Manifest, uids: dict[bytes, bytes]) -> None:
    """The server chooses each uid, so references are rewritten with `uids` as it fills."""
    obj = msgspec.json.decode(_UID.sub(lambda uid: uids.get(uid[0], uid[0]), msgspec.json.encode(generated)))
    metadata = obj["metadata"]
    path = path_of(obj["kind"], "", metadata.get("namespace"), obj["apiVersion"])
    created = await api.request("POST", path, obj)
    uids[metadata["uid"].encode()] = created["metadata"]["uid"].encode()
    if obj["kind"] in ("Pod", "ResourceClaim") and obj["status"]:
        await api.request("PUT", f"{path}/{metadata['name']}/status", created | {"status": obj["status"]})


def _define(source: Source, name: str) -> None:
    kind, schema = KIND_NAMED[name], {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": KUEUE.partition("/")[2], "served": True, "storage": True}
    spec = {"group": kind.group, "scope": "Cluster", "names": {"kind": name, "plural": kind.plural}}
    source.api.create(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.plural}.{kind.group}"},
            "spec": spec | {"versions": [version | {"schema": {"openAPIV3Schema": schema}}]},
        }
    )
    eventually(lambda: KUEUE.encode() in source.api.send("GET", "/apis"), f"{name} to be served")
