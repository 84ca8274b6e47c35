"""Runs the API client and the live source inside a test's own event loop."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec

from taintwise_server.cache.live import LiveCluster
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.credentials import load_credentials
from taintwise_server.kube.reflector import Reflector, Target, Tuning
from tests.support.manifests import manifest

QUICK = Tuning(catch_up=0.2, grace=0.5, first_pause=0.1, longest_pause=0.5, discovery_interval=0.5)
CONFIG_MAPS = Target("", "ConfigMap", ("v1",), namespace="default")
_RBAC = "rbac.authorization.k8s.io"


async def until(check, what, timeout=60):
    """`eventually`, for a check that needs the event loop to go on."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"waited {timeout}s for {what}"
        await asyncio.sleep(0.02)
    return result


async def api_client(kubeconfig, **options):
    return ApiClient(await load_credentials(str(kubeconfig)), **options)


@asynccontextmanager
async def live_cluster(kubeconfig, *, start=True, watch=True, progress=None, **tuning):
    credentials = await load_credentials(str(kubeconfig))
    cluster = LiveCluster(credentials, watch=watch, progress=progress, tuning=replace(QUICK, **tuning))
    try:
        if start:
            await asyncio.wait_for(cluster.start(), 60)
        yield cluster
    finally:
        await cluster.close()


def stale_kinds(cluster):
    return {fault.kind for fault in cluster.faults() if fault.stale}


async def healed(cluster):
    await until(lambda: not cluster.faults(), "the faults to clear")


class Recorder:
    """A sink that keeps the objects, and a log of what it heard."""

    def __init__(self):
        self.objects, self.heard = {}, []

    def put(self, key, body, api_version):
        self.objects[key] = msgspec.json.decode(body) | {"apiVersion": api_version}
        self.heard.append(("put", key))

    def remove(self, key):
        del self.objects[key]
        self.heard.append(("remove", key))


@asynccontextmanager
async def reflecting(api, target, sink, **tuning):
    """A synced reflector, whose `requests` are the parameters of its lists and watches."""
    reflector = Reflector(api, target, sink, replace(QUICK, **tuning))
    reflector.requests, send = [], api.transport.open

    def noting(method, path, params=None, *args, **options):
        reflector.requests += [params] if params else []
        return send(method, path, params, *args, **options)

    api.transport.open = noting
    async with api, asyncio.TaskGroup() as tasks:
        running = tasks.create_task(reflector.run())
        await until(reflector.freshness.synced.is_set, "the first list")
        yield reflector
        running.cancel()


def config_map(name, labels=None, **data):
    return manifest("ConfigMap", name, {"labels": labels or {}}, data=data)


def schemaless_crd(group, kind, plural, *versions, scope="Cluster"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = [{"name": v, "served": True, "storage": v == versions[0], "schema": schema} for v in versions]
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": served}
    crd = manifest("CustomResourceDefinition", f"{plural}.{group}", spec=spec)
    return crd | {"apiVersion": "apiextensions.k8s.io/v1"}


def service_account(plane, name, rules):
    """Returns its token. The rules are in a ClusterRole of the same name."""
    subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name}
    plane.api.create(
        manifest("ServiceAccount", name),
        manifest("ClusterRole", name, rules=rules, apiVersion=f"{_RBAC}/v1"),
        manifest("ClusterRoleBinding", name, subjects=[subject], roleRef=role, apiVersion=f"{_RBAC}/v1"),
    )
    return plane.service_account_token(name)
