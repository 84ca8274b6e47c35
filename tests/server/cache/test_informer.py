import json
import sys
import weakref

from taintwise_server.cache.informer import Informer
from taintwise_server.cache.store import Store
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
