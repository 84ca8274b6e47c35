"""The real API server speaks both JSON and protobuf, so it can judge the converters in each direction."""

import json

import pytest
from google.protobuf.any_pb2 import Any as TwoFields
from msgspec.structs import replace

from taintwise_protos.k8s import node_pb2
from taintwise_server.kube import protobuf as wire
from taintwise_simulator.objects.codec import from_manifest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice
from tests.server.kube.protobuf import populated
from tests.support import control_plane
from tests.support.kube_api import path_of

PROTOBUF = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
CONVERTERS = {
    "Node": (Node, wire.node_to_wire, wire.node_from_wire),
    "ResourceSlice": (ResourceSlice, wire.slice_to_wire, wire.slice_from_wire),
    "Pod": (Pod, wire.pod_to_wire, wire.pod_from_wire),
}
NODE_AND_SLICES = [
    populated.node,
    populated.local_slice,
    populated.selected_slice,
    populated.global_slice,
    populated.per_device_slice,
]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        gates = f"{control_plane.FEATURE_GATES},DRADeviceBindingConditions=true"
        patch.setattr(control_plane, "FEATURE_GATES", gates)
        with control_plane.ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
            plane.api.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", populated.RUNTIME_CLASS)
            yield plane.api


def send(api, method, path, manifest, message):
    """The envelope and its header each have two length-delimited fields, as Any has."""
    header = TwoFields(type_url=manifest["apiVersion"], value=manifest["kind"].encode()).SerializeToString()
    envelope = TwoFields(type_url=header.decode(), value=message.SerializeToString())
    return json.loads(api.send(method, path, MAGIC + envelope.SerializeToString(), PROTOBUF))


def fetch_bytes(api, kind, name):
    body = api.send("GET", path_of(kind, name), accept=PROTOBUF)
    return TwoFields.FromString(body.removeprefix(MAGIC)).value


def named(build, prefix):
    return build(f"{prefix}-{build.__name__}".replace("_", "-"))


def without_server_fields(obj):
    return replace(obj, metadata=replace(obj.metadata, uid="", resource_version="", creation_timestamp=None))


@pytest.mark.parametrize("build", NODE_AND_SLICES)
def test_the_api_server_decodes_our_bytes_to_what_we_meant(api, build):
    meant = named(build, "sent")
    model, to_wire, _ = CONVERTERS[meant["kind"]]

    stored = send(api, "POST", path_of(meant["kind"]), meant, to_wire(from_manifest(model, meant)))

    assert stored["spec"] == meant["spec"]
    assert without_server_fields(from_manifest(model, stored)) == from_manifest(model, meant)


@pytest.mark.parametrize("build", NODE_AND_SLICES)
def test_we_decode_the_api_servers_bytes_as_its_json(api, build):
    stored = api.create(named(build, "fetched"))
    model, _, from_wire = CONVERTERS[stored["kind"]]

    assert from_wire(fetch_bytes(api, stored["kind"], stored["metadata"]["name"])) == from_manifest(
        model, stored
    )


def test_we_decode_a_terminating_pods_bytes_as_its_json(api):
    manifest = populated.pod("fetched")
    manifest["metadata"]["finalizers"] = ["example.com/keep"]
    api.create(manifest)
    api.patch("Pod", "fetched", {"status": populated.POD_STATUS}, "status")
    api.delete("Pod", "fetched")
    expected = from_manifest(Pod, api.get("Pod", "fetched"))
    body = fetch_bytes(api, "Pod", "fetched")

    assert expected.metadata.deletion_timestamp and expected.status.extended_resource_claim_status
    assert wire.pod_from_wire(body) == expected
    assert wire.pod_identity(body) == ("default", "fetched", expected.metadata.uid)


def test_the_api_server_decodes_our_pod_bytes_as_it_does_the_json(api):
    manifest = populated.pod("sent")
    del manifest["spec"]["volumes"][-1]  # The model lacks the claim template that this volume must have.
    message = wire.pod_to_wire(from_manifest(Pod, manifest))
    message.spec.MergeFromString(
        b"\xea\x01\x07sandbox"
    )  # runtimeClassName, without which overhead is refused
    path = f"{path_of('Pod')}?dryRun=All"

    assert send(api, "POST", path, manifest, message)["spec"] == api.request("POST", path, manifest)["spec"]


def test_a_bare_pod_reads_alike_from_bytes_and_json(api):
    spec = {"nodeName": "n", "containers": [{"name": "c", "image": "i", "ports": [{"containerPort": 1}]}]}
    stored = api.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": spec})

    assert wire.pod_from_wire(fetch_bytes(api, "Pod", "bare")) == from_manifest(Pod, stored)


def test_fields_that_we_do_not_know_survive_an_edit(api):
    manifest = populated.node("edited")
    manifest["metadata"]["finalizers"] = ["example.com/keep"]
    manifest["spec"]["podCIDR"] = "10.1.0.0/24"
    before = api.create(manifest)
    message = node_pb2.Node.FromString(fetch_bytes(api, "Node", "edited"))

    message.spec.taints[0].value = "48"
    after = send(api, "PUT", path_of("Node", "edited"), manifest, message)

    assert after["spec"] == {**before["spec"], "taints": [{**populated.TAINT, "value": "48"}]}
    assert after["metadata"]["finalizers"] == ["example.com/keep"]
