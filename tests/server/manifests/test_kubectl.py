"""What the real kubectl and API server write reads as the objects that the server holds."""

import pytest

from taintwise_server.manifests.objects import load_objects, read_objects
from taintwise_simulator.objects.codec import from_manifest
from taintwise_simulator.objects.kinds import KIND_NAMED
from tests.server.kube.protobuf import populated
from tests.support import manifests
from tests.support.control_plane import ControlPlane
from tests.support.kube_api import path_of

DUMPED = ("Node", "Pod", "Deployment", "DaemonSet")
DEVICE_KINDS = ("ResourceSlice", "ResourceClaimTemplate", "ResourceClaim", "DeviceClass")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    versions = ",".join(f"resource.k8s.io/{version}=true" for version in ("v1alpha3", "v1beta1", "v1beta2"))
    template = manifests.claim_template(count=2, tolerations=[{"operator": "Exists"}])
    either = {"name": "gpu", "firstAvailable": [{"name": "any", "deviceClassName": "gpu"}]}
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), versions) as plane:
        plane.api.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", populated.RUNTIME_CLASS)
        plane.api.create(
            *(populated.node("n"), populated.pod("full"), manifests.pod("bare")),
            *(manifests.workload("Deployment", "d", 2), manifests.workload("DaemonSet", "agent")),
            *(populated.local_slice("local"), populated.per_device_slice("fabric"), manifests.rule("r")),
            *(manifests.device_class(), template),
            manifests.manifest("ResourceClaim", "c", spec={"devices": {"requests": [either]}}),
        )
        yield plane


def stored(plane, kinds):
    objects = [from_manifest(KIND_NAMED[kind].model, item) for kind in kinds for item in plane.api.list(kind)]
    assert {type(obj).__name__ for obj in objects} == set(kinds)
    return by_key(objects)


def by_key(objects):
    return {(type(obj), obj.key): obj for obj in objects}


def read(*paths):
    return by_key(entry.obj for entry in read_objects(paths))


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_get(plane, save, output):
    kinds = (*DUMPED, *DEVICE_KINDS, "DeviceTaintRule", "Namespace", "PriorityClass")
    text = plane.kubectl("get", ",".join([*kinds, "Service"]), "-A", "--show-managed-fields", "-o", output)

    assert read(save(text)) == stored(plane, kinds)


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_cluster_info_dump_as_a_stream(plane, save, output):
    text = plane.kubectl("cluster-info", "dump", "-A", "-o", output)

    assert "==== START logs for container main of pod default/bare ====" in text
    assert read(save(text)) == stored(plane, DUMPED)


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_cluster_info_dump_as_a_folder(plane, tmp_path, output):
    plane.kubectl("cluster-info", "dump", "-A", "-o", output, "--output-directory", tmp_path)

    assert (tmp_path / "default" / "bare" / "logs.txt").exists()
    assert read(str(tmp_path)) == stored(plane, DUMPED)


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_typed_lists_of_the_old_device_apis(plane, save, version):
    paths = [path_of(kind, namespace=None, api_version=f"resource.k8s.io/{version}") for kind in DEVICE_KINDS]
    file = save(b"".join(plane.api.send("GET", path) for path in paths))
    current = load_objects([plane.api.request("GET", path_of(kind)) for kind in DEVICE_KINDS], "v1")

    assert read(file) == stored(plane, DEVICE_KINDS)
    assert [entry.manifest for entry in read_objects([file])] == [entry.manifest for entry in current]
