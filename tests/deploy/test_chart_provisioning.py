from taintwise_server.api.live_facts import needed_rights
from taintwise_simulator.objects.kinds import KINDS
from tests.deploy.chart import Release
from tests.support.runtimes import config_of

GRPC = {"backend": {"kind": "grpc", "address": "127.0.0.1:8087"}}
ON = GRPC | {"provisioning": {"enabled": True}}


def test_provisioning_adds_exactly_the_rights_that_doctor_asks_for():
    served = {kind.name: "" for kind in KINDS}
    on, off = (set(needed_rights(config_of(**keys), served, "own")) for keys in (ON, GRPC))
    asked = {(right.group, right.resource, right.verb) for right in on - off if not right.namespace}
    before = Release(GRPC).rights()

    assert Release(ON).rights() - before == asked - before
    assert asked - before >= {
        ("", "nodes", "patch"),
        ("autoscaling.x-k8s.io", "provisioningrequests/status", "patch"),
    }
