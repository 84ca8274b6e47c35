"""ProvisioningRequests beside a stock autoscaler that removes an unneeded node within seconds.

Each situation has a group of its own, so that they can share one cluster.
"""

import pytest

from tests.support import manifests
from tests.support.kueue import install
from tests.support.provisioning import EIGHT_GPUS, ON, consumer, pod_template, request, request_crd
from tests.support.rig import QUIET_LOOPS, simulated_group

pytestmark = pytest.mark.autoscaler
LATE_DRIVER = {"driverTime": "10s"}
ONE_FROZEN = [*manifests.gpus(7), {"name": "frozen", "attributes": {"model": {"string": "a100"}}}]


def ask(rig, name, count, group=None):
    rig.api.create(pod_template(name, nodeSelector={"pool": group or name}), request(name, {name: count}))


def create_pods(rig, name, count):
    rig.api.create(
        *(consumer(f"{name}-{index}", name, nodeSelector={"pool": name}) for index in range(count))
    )


def provisioned(rig, name):
    conditions = rig.api.get("ProvisioningRequest", name).get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == "Provisioned"), {})


def wait_until_provisioned(rig, *names):
    for name in names:
        rig.wait_for(lambda name=name: provisioned(rig, name).get("status") == "True", f"request {name}", 240)


def test_the_situations_of_the_manual(rig):
    install(rig.api, request_crd())
    rig.api.create(EIGHT_GPUS, manifests.rule("freeze", driver=manifests.DRIVER, device="frozen"))
    rig.serve(
        *(simulated_group(name, timing=LATE_DRIVER) for name in ("zero", "together", "dead", "killed")),
        simulated_group("small", maxSize=3),
        simulated_group("ruled", devices=ONE_FROZEN),
        simulated_group("shared", initial=2, minSize=2),
        provisioning=ON,
    )
    rig.autoscale(scale_down=True)

    create_pods(rig, "together", 4)
    create_pods(rig, "small", 4)
    for name in ("together", "small", "zero", "ruled", "dead"):
        ask(rig, name, 4)
    ask(rig, "two", 2, "shared")
    ask(rig, "three", 3, "shared")
    sick = rig.wait_for(lambda: rig.nodes("dead"), "a node to register")[0]
    rig.api.create(manifests.rule("dead", pool=sick, device="gpu-0"))
    wait_until_provisioned(rig, "zero")
    assert set(rig.nodes("zero")) <= {each["spec"].get("nodeName") for each in rig.api.list("ResourceSlice")}
    assert rig.api.get("ProvisioningRequest", "zero")["status"]["provisioningClassDetails"] == {
        "taintwise.dev/node-group": "zero"
    }
    wait_until_provisioned(rig, "two", "three", "together", "dead")

    ask(rig, "killed", 4)
    rig.wait_for(lambda: len(rig.nodes("killed")) == 4, "the nodes to register")
    rig.server.restart()
    wait_until_provisioned(rig, "killed")
    rig.autoscaler.wait_for_loops(QUIET_LOOPS)

    sizes = {name: len(rig.nodes(name)) for name in ("zero", "killed", "shared", "dead")}
    assert sizes == {"zero": 4, "killed": 4, "shared": 5, "dead": 4}
    assert [rig.orders(name) for name in ("zero", "killed", "dead")] == [[4], [4], [4, 1]]
    assert [rig.ordered(name) for name in ("together", "shared", "small", "ruled")] == [4, 3, 0, 0]
    assert "may not grow beyond 3" in provisioned(rig, "small")["message"]
    assert "DeviceTaintRule freeze" in provisioned(rig, "ruled")["message"]
    assert len(rig.bound("together")) == 4

    create_pods(rig, "zero", 4)
    rig.api.delete("ProvisioningRequest", "killed")
    rig.wait_for(lambda: provisioned(rig, "zero")["reason"] == "PodsBound", "the booking to be used")
    rig.wait_for(lambda: not rig.nodes("killed"), "the cancelled request's nodes to go")
