import json
import sys
import weakref
from contextlib import asynccontextmanager, nullcontext
from unittest.mock import AsyncMock, Mock

import pytest

from taintwise_server.cache.informer import Informer
from taintwise_server.cache.store import Store
from taintwise_server.common.errors import ClusterError
from taintwise_server.kube.reflector import Reflector, Target
from taintwise_server.kube.resources import Resource
from taintwise_simulator.objects.codec import from_manifest
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice
from tests.support.manifests import gpus, pod, resource_slice


def stored(*manifests):
    """Every copy that the store was given."""
    store, copies = Store(), []
    store.subscribe(Pod, lambda _, new: copies.append(new))
    sink = Informer(store, Pod)
    for manifest in manifests:
        sink.put(f"default/{manifest['metadata']['name']}", json.dumps(manifest).encode(), "v1")
    return copies


def replica(name, owner, **spec):
    return pod(name, {"labels": {"app": owner}, "ownerReferences": [{"uid": owner}]}, **spec)


def test_pods_of_one_controller_share_their_equal_parts():
    first, _, second = stored(
        replica("a", "web", nodeName="n1"), replica("b", "db", cpu="2"), replica("c", "web", nodeName="n2")
    )
    assert second.spec.containers is first.spec.containers
    assert second.metadata.labels is first.metadata.labels


def test_the_pods_of_a_node_share_its_name():
    first, _, second = stored(
        replica("a", "web", nodeName="n1"),
        replica("b", "db", nodeName="n2"),
        replica("c", "db", nodeName="n1"),
    )
    assert second.spec.node_name is first.spec.node_name


def test_a_pod_that_starts_later_shares_its_status_with_a_running_sibling():
    running = {"status": {"containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "1"}}]}}

    first, _, second = stored(
        replica("a", "web") | running, replica("b", "web"), replica("b", "web") | running
    )

    assert second.status.container_statuses is first.status.container_statuses != ()


def test_nothing_keeps_a_pod_whose_family_has_gone():
    store = Store()
    sink = Informer(store, Pod)
    for name, owner in ("a", "web"), ("a", "adopter"), ("b", "db"):
        sink.put(f"default/{name}", json.dumps(replica(name, owner)).encode(), "v1")
    gone, unheld = store.of(Pod)["default/a"], Pod()
    snapshot = weakref.ref(store.snapshot())

    sink.remove("default/a")

    assert snapshot() is None
    assert sys.getrefcount(gone) == sys.getrefcount(unheld)
    assert list(store.snapshot().of(Pod)) == ["default/b"]


def test_sharing_changes_no_value_of_a_new_or_an_older_copy():
    manifests = [
        replica("a", "web", tolerations=[{"key": "x"}, {"key": "y"}]),
        replica("b", "web", cpu="2", tolerations=[{"key": "x", "value": "v"}], affinity={}),
        replica("a", "web", nodeName="n", priority=0),
        pod("bare", resources={"requests": {"cpu": "1"}}),
    ]
    assert stored(*manifests) == [from_manifest(Pod, manifest) for manifest in manifests]


def test_slices_of_different_nodes_share_all_but_their_own_attributes():
    manifests = [resource_slice(name, gpus(2, uuid_prefix=name)) for name in ("a", "b")]
    store = Store()
    sink = Informer(store, ResourceSlice)
    for manifest in manifests:
        sink.put(manifest["metadata"]["name"], json.dumps(manifest).encode(), manifest["apiVersion"])
    first, second = store.of(ResourceSlice).values()
    assert [first, second] == [from_manifest(ResourceSlice, manifest) for manifest in manifests]
    assert first.spec.devices[1].attributes["model"] is second.spec.devices[1].attributes["model"]


def page_of(*items):
    return json.dumps({"metadata": {"resourceVersion": "9"}, "items": items}).encode()


class OnePageApi:
    """Serves pods, as one page."""

    def __init__(self, *items):
        self.transport, self.page = self, page_of(*items)

    async def find(self, *_):
        return Resource("v1", "Pod", "pods", True)

    @asynccontextmanager
    async def open(self, *_, **__):
        yield AsyncMock(**{"read.return_value": self.page})


def versioned(name, version="1", **spec):
    return pod(name, {"resourceVersion": version}, **spec)


@pytest.mark.parametrize(
    ("odd", "is_legible"),
    [
        ({}, True),
        ({"tolerations": None}, True),
        ({"overhead": {"cpu": 1}}, True),
        ({"overhead": {"cpu": "0" * 100 + "1"}}, True),
        ({"overhead": {"cpu": "plenty"}}, False),
        ({"overhead": {"cpu": True}}, False),
        ({"overhead": {"cpu": ["1"]}}, False),
        ({"priority": "high"}, False),
        ({"nodeName": "\ud800"}, None),
    ],
)
async def test_an_odd_item_of_a_list_is_read_or_reported_and_costs_no_other(odd, is_legible):
    store, manifests = Store(), [versioned("a"), versioned("odd", **odd), versioned("z")]
    api, sink = OnePageApi(*manifests), Informer(store, Pod)
    reflector = Reflector(api, Target("", "Pod", ("v1",)), sink)

    await reflector.list_once()

    if is_legible is None:
        manifests[1]["spec"]["nodeName"] = "\ufffd"
    expected = [from_manifest(Pod, each) for each in manifests[:: 2 if is_legible is False else 1]]
    assert list(store.of(Pod).values()) == expected
    assert list(sink.undecodable) == (["default/odd"] if is_legible is False else [])

    unchanged, api.page = store.of(Pod)["default/a"], page_of(versioned("a"), versioned("odd", "2"))
    await reflector.list_once()

    assert store.of(Pod)["default/a"] is unchanged
    assert (list(store.of(Pod)), sink.undecodable) == (["default/a", "default/odd"], {})


def test_running_replicas_share_a_status_that_differs_only_in_its_times():
    def ready(name, since):
        condition = {"type": "Ready", "status": "True", "lastTransitionTime": since}
        return replica(name, "web") | {"status": {"phase": "Running", "conditions": [condition]}}

    first, second = stored(ready("a", "2026-01-01T00:00:00Z"), ready("b", "2026-02-02T00:00:00Z"))

    assert second.status is first.status


async def test_a_pod_that_only_an_expired_page_listed_is_removed():
    store, api = Store(), OnePageApi(versioned("stays"), versioned("known"))
    reflector = Reflector(api, Target("", "Pod", ("v1",)), Informer(store, Pod))
    await reflector.list_once()
    first = {"metadata": {"resourceVersion": "9", "continue": "on"}}
    first["items"] = [versioned("known"), versioned("new")]
    answers = [json.dumps(first).encode(), ClusterError("expired", 410), page_of(versioned("stays"))]
    api.open = lambda *_, **__: nullcontext(Mock(read=read))
    read = AsyncMock(side_effect=answers)

    await reflector.list_once()

    assert (list(store.of(Pod)), read.await_count) == (["default/stays"], 3)
