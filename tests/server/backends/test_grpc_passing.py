"""What passes through the grpc back end, seen from the autoscaler's side."""

from datetime import UTC, datetime, timedelta

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.app.autoscaler_dir import ensure_certificate
from taintwise_server.common.listeners import KeyPair
from tests.support import manifests
from tests.support.programs import eventually
from tests.support.server import Server
from tests.support.upstream import UNKNOWN_FIELD, Upstream, with_unknown_field


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Upstream(groups=("gpu", "priced", "refusing")) as upstream:
        upstream.add("gpu-0")
        error = upstream.add("gpu-1", booted=False).status.errorInfo
        error.errorCode, error.instanceErrorClass = "STOCKOUT", 1
        upstream.add("gpu-2", booted=False).ClearField("status")
        entries = [
            {"id": "gpu", "resourceSlices": manifests.group(devices=2)["resourceSlices"]},
            {"id": "priced", "hourlyPrice": 3, "options": {"scaleDownUnreadyTime": "1s"}},
        ]
        objects = [
            manifests.rule("freeze", driver=manifests.DRIVER),
            manifests.node("gpu-0", providerID="test:///zone-a/GPU-0", ready="False"),
        ]
        config = {"backend": upstream.config(), "nodeGroups": entries}
        with Server(tmp_path_factory.mktemp("grpc"), config=config, objects=objects) as server:
            yield server, upstream


def answer(server, method, **fields):
    """A question that is new to taintwise may go unanswered once."""
    eventually(lambda: server.refusal(method, **fields) is None, f"an answer to {method}")
    return server.call(method, **fields)


def test_groups_and_instances_pass_with_their_unknown_fields(pair):
    server, upstream = pair
    group = with_unknown_field(pb.NodeGroup(id="gpu", maxSize=10, debug="from upstream"))
    assert server.call("NodeGroups").nodeGroups[0] == group
    expected = list(map(with_unknown_field, upstream.instances["gpu"]))
    expected[0].id = "test:///zone-a/GPU-0"  # as its Node spells it
    assert server.instances() == expected
    assert server.call("GPULabel").label == "example.com/accelerator"


def test_the_group_of_a_node_comes_from_our_index(pair):
    server, upstream = pair
    for name, provider_id, group in [
        ("gpu-0", "test:///zone-a/GPU-0", "gpu"),
        ("x", "test://zone-b/gpu-0", ""),
    ]:
        node = {"name": name, "providerID": provider_id}
        assert server.call("NodeGroupForNode", node=node).nodeGroup.id == group
    assert not upstream.requests["NodeGroupForNode"]


def test_a_template_gains_devices_is_filtered_and_patched_and_keeps_unknown_fields(pair):
    server, _ = pair
    assert server.template_taints() == ["example.com/freeze"] * 2
    assert server.template().node.labels["pool"] == "gpu"
    reply = server.call("NodeGroupTemplateNodeInfo", id="gpu")
    assert reply.nodeInfo.status.SerializeToString().endswith(UNKNOWN_FIELD)
    assert reply.nodeBytes.count(UNKNOWN_FIELD) == 1
    assert reply.SerializeToString().endswith(UNKNOWN_FIELD)


def test_options_are_translated_for_an_old_provider_and_an_entry_overrides_them(pair):
    server, _ = pair
    defaults = {"scaleDownUnneededDuration": {"seconds": 60}, "maxNodeStartupDuration": {"seconds": 900}}

    def options(group):
        return answer(server, "NodeGroupGetOptions", id=group, defaults=defaults).nodeGroupAutoscalingOptions

    assert options("gpu").scaleDownUnneededDuration.seconds == 120
    assert options("gpu").maxNodeStartupDuration.seconds == 900
    assert options("gpu").SerializeToString().endswith(UNKNOWN_FIELD)
    eventually(lambda: options("priced").scaleDownUnneededDuration.seconds == 120, "the provider's options")
    assert options("priced").scaleDownUnreadyDuration.seconds == 1


def test_prices_are_translated_for_an_old_provider_and_an_entry_overrides_them(pair, tmp_path):
    server, upstream = pair
    hours = {"startTimestamp": {"seconds": 3600}, "endTimestamp": {"seconds": 3 * 3600}}
    for group, price in [("gpu", 16), ("priced", 6)]:
        node = {"name": "new", "labels": server.template(group).node.labels}
        assert answer(server, "PricingNodePrice", node=node, **hours).price == price
    pod = pb.PricingPodPriceRequest(pod={"metadata": {"name": "seven-7"}}).pod.SerializeToString()
    with Server(tmp_path, config={"backend": upstream.config(), "gpuLabel": ""}) as unpriced:
        assert answer(unpriced, "PricingPodPrice", pod_bytes=pod, **hours).price == 7
        assert unpriced.call("GPULabel").label == ""


def test_an_order_passes_with_its_unknown_fields_and_its_error_comes_back(pair):
    server, upstream = pair
    upstream.fail("NodeGroupIncreaseSize", "refusing", grpc.StatusCode.RESOURCE_EXHAUSTED)
    request = with_unknown_field(pb.NodeGroupIncreaseSizeRequest(id="refusing", delta=2))
    for _ in range(2):
        with pytest.raises(grpc.RpcError, match=r"(?s)RESOURCE_EXHAUSTED.*the cloud said no"):
            server.stub.NodeGroupIncreaseSize(request)
    assert upstream.requests["NodeGroupIncreaseSize"] == [request, request]
    assert server.target("refusing") == 0


def test_mutual_tls_and_a_renewed_certificate(tmp_path):
    theirs, ours = (KeyPair(certificate=tmp_path / f"{n}.crt", key=tmp_path / f"{n}.key") for n in "ab")
    ensure_certificate(theirs, [])
    ensure_certificate(ours, [])
    chain = [(theirs.key.read_bytes(), theirs.certificate.read_bytes())]
    trusted_certificate, trusted_key = client_certificate()
    with Upstream(credentials=grpc.ssl_server_credentials(chain, trusted_certificate, True)) as upstream:
        backend = upstream.config(
            cert=str(ours.certificate), key=str(ours.key), cacert=str(theirs.certificate)
        )
        with Server(tmp_path, config={"backend": backend}) as server:
            assert not server.call("NodeGroups").nodeGroups
            ours.key.write_bytes(trusted_key)
            ours.certificate.write_bytes(trusted_certificate)
            eventually(lambda: server.call("NodeGroups").nodeGroups, "the groups")


def client_certificate():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=client"), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return builder.sign(key, SHA256()).public_bytes(Encoding.PEM), private
