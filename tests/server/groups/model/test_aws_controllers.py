"""Repair and ProvisioningRequests on the aws back end, whose reads lag and whose cloud picks busy victims."""

from contextlib import asynccontextmanager
from unittest import mock

import pytest

from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import ResourceSlice
from tests.server.controllers.repair.scene import Scene, devices, tenant
from tests.server.groups.model.aws_cloud import AwsCloud, instance_id
from tests.support import manifests as m
from tests.support.provisioning import EIGHT_GPUS, pod_template, request
from tests.support.runtimes import config_of
from tests.support.stepped_loop import stepped

LABELS = {"pool": "gpu", "kubernetes.io/os": "linux", "topology.kubernetes.io/region": "us-east-1"}


class CloudInMemory(AwsCloud):
    """Its Nodes and pods are those of the server's own cluster."""

    def __init__(self, scene):
        self._scene, self._store = scene, scene.source.store
        super().__init__(None, scene.clock)
        self.wanted = 6
        self.lag.update(DescribeAutoScalingGroups=8, DescribeScalingActivities=8)

    @property
    def nodes(self):
        return sorted(self._scene.nodes)

    def pods_on(self, node, started_before=None):
        return [name for name in self._scene.pods if name.startswith(f"on-{node}-")]

    def register(self, machine):
        provider_id, since = f"aws:///us-east-1a/{instance_id(machine.name)}", f"{self._clock():%FT%TZ}"
        self._scene.put(
            devices(machine.name), m.node(machine.name, labels=LABELS, since=since, providerID=provider_id)
        )

    def power_off(self, machine):
        self.machines.pop(machine.name)
        if machine.name in self.nodes:
            self._store.remove(Node, machine.name)
            self._store.remove(ResourceSlice, f"{machine.name}-{m.DRIVER}")
        self._reconcile()


@asynccontextmanager
async def on_aws(bounds, **keys):
    """The group has one node, m-0, which has run for a while."""
    scene = Scene(EmbeddedCluster([]), None)
    cloud = CloudInMemory(scene)
    scene.config = config_of(
        **cloud.config, nodeGroups=[m.group(minSize=bounds[0], maxSize=bounds[1])], **keys
    )
    scene.put(m.device_class(), m.claim_template(), EIGHT_GPUS, pod_template("worker"))
    await scene.source.start()
    cloud.SetDesiredCapacity(0, "gpu", 1, False)
    with mock.patch("taintwise_server.backends.aws.api.Sdk", cloud.sdk):
        await scene.start()
    try:
        await scene.wait(200)
        yield scene, cloud
        assert not cloud.violations
        assert not [*scene.runtime.tasks.faults()]
    finally:
        await scene.runtime.close()
        await scene.source.close()


@pytest.mark.parametrize(
    ("bounds", "pods", "changes"), [((0, 3), 2, [1, -1]), ((1, 1), 0, [0])], ids=["spare", "replaced"]
)
@stepped
async def test_a_sick_node_is_repaired(bounds, pods, changes):
    async with on_aws(bounds, repair={"enabled": True, "after": "30s"}) as (scene, cloud):
        scene.put(devices("m-0", dead=3), *(tenant(f"on-m-0-{index}", "m-0") for index in range(pods)))
        await scene.wait(300)
        assert (scene.changes, cloud.size, cloud.nodes, scene.marked) == (changes, 1, ["m-1"], [])
        assert cloud.calls["TerminateInstanceInAutoScalingGroup"] == 1


def conditions(scene):
    found = scene.source.store.of(ProvisioningRequest)["default/train"].status.conditions
    return {each.type for each in found if each.status == "True"}


@stepped
async def test_a_gang_is_bought_in_one_order_and_given_back_by_name():
    async with on_aws((0, 6), provisioning={"enabled": True}) as (scene, cloud):
        scene.put(tenant("on-m-0-busy", "m-0"), request("train", {"worker": 4}, uid="uid-train"))
        await scene.wait(90)
        assert "Provisioned" in conditions(scene)
        bought = cloud.size - 1
        assert scene.changes == [bought] and bought >= 3

        await scene.source.delete(ProvisioningRequest, "default/train")
        await scene.wait(300)
        assert (cloud.size, cloud.nodes, cloud.calls["SetDesiredCapacity"]) == (1, ["m-0"], 1)


@pytest.mark.parametrize("denied", [set(), {"SetInstanceProtection"}], ids=["protected", "unprotected"])
@stepped
async def test_a_gang_that_meets_a_stock_out_leaves_no_order_behind(denied):
    async with on_aws((0, 6), provisioning={"enabled": True}) as (scene, cloud):
        cloud.in_stock, cloud.denied = False, denied
        scene.put(tenant("on-m-0-busy", "m-0"), request("train", {"worker": 4}, uid="uid-train"))
        await scene.wait(200)
        assert "Provisioned" not in conditions(scene)
        assert (cloud.size, cloud.nodes, cloud.calls["SetDesiredCapacity"]) == (1, ["m-0"], 2)
