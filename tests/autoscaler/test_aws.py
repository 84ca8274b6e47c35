"""A stock autoscaler scales Auto Scaling groups of an emulator, which no configuration names."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import pytest

from tests.support import manifests
from tests.support.aws import NO_CAPACITY, REGION, TEMPLATE, WRITES, ZONE, Emulator
from tests.support.infrastructure import Loop, csi_node
from tests.support.kube_api import ApiError

pytestmark = pytest.mark.autoscaler
DRIVER, GROUPS = "gpu.nvidia.com", ("small", "reserved", "on-demand")
ROOM = {"cpu": "191450m", "memory": "1990000Mi", "pods": "100"}
IS_H100 = f"device.attributes['{DRIVER}'].productName.contains('H100')"


def objects_of(instance_id, pool):
    """What the kubelet and the driver of a p5.48xlarge would create."""
    labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "pool": pool}
    labels |= {"topology.kubernetes.io/region": REGION, "topology.kubernetes.io/zone": ZONE}
    labels["node.kubernetes.io/instance-type"] = "p5.48xlarge"
    attributes = {"type": {"string": "gpu"}, "productName": {"string": "NVIDIA H100 80GB HBM3"}}
    devices = [{"name": f"gpu-{index}", "attributes": attributes} for index in range(8)]
    name, now = f"ip-{instance_id}", f"{datetime.now(UTC):%FT%TZ}"
    node = manifests.node(
        name, labels=labels, room=ROOM, since=now, providerID=f"aws:///{ZONE}/{instance_id}"
    )
    return [manifests.resource_slice(name, devices, driver=DRIVER), csi_node(name), node]


def follow_instances(api, aws, booted):
    running = {instance_id: name for name in GROUPS for instance_id in aws.instances(name)}
    for instance_id in running.keys() - booted.keys():
        booted[instance_id] = objects_of(instance_id, running[instance_id])
        api.create(*booted[instance_id])
    for instance_id in booted.keys() - running.keys():
        for manifest in booted.pop(instance_id):
            with suppress(ApiError):
                api.delete(manifest["kind"], manifest["metadata"]["name"])


def test_it_grows_from_zero_for_an_h100_claim_falls_back_on_a_stock_out_and_shrinks_again(rig):
    aws = rig.enter_context(Emulator())
    aws.group("small", "g5.48xlarge")
    for name in GROUPS[1:]:
        aws.group(name, "p5.48xlarge", tags={f"{TEMPLATE}label/pool": name})
    rig.enter_context(Loop(partial(follow_instances, rig.api, aws, {})))
    selectors = [{"cel": {"expression": IS_H100}}]
    claim = manifests.claim_template("h100", count=8, class_name=DRIVER, selectors=selectors)
    rig.api.create(manifests.device_class(DRIVER, DRIVER), claim)
    # Whichever group is asked first has no capacity.
    aws.sold_out = FirstAsked()
    rig.serve(backend={"kind": "aws", "autoDiscovery": ["asg:tag=k8s.io/cluster-autoscaler/enabled"]})
    rig.autoscale(scale_down=True)

    rig.deploy(1, claim="h100")
    rig.wait_until_bound(1)
    [first] = aws.sold_out
    [second] = {*GROUPS[1:]} - {first}
    [instance_id] = aws.instances(second)
    assert rig.bound() == [f"ip-{instance_id}"]
    assert f"group {first}: it is taken to be out of stock" in rig.server.process.log

    rig.api.patch("Deployment", "work", {"spec": {"replicas": 0}})
    rig.wait_for(
        lambda: not any(aws.state(name).desired_capacity for name in GROUPS), "every group to be empty"
    )
    rig.autoscaler.wait_for_loops(3)
    sizes = [(params["AutoScalingGroupName"], params["DesiredCapacity"]) for params in aws.sent(WRITES[0])]
    assert sorted(sizes) == sorted([(first, "1"), (first, "0"), (second, "1")])
    assert [params["InstanceId"] for params in aws.sent(WRITES[1])] == [instance_id]


class FirstAsked(dict):
    def __contains__(self, name):
        if not self:
            self[name] = NO_CAPACITY
        return super().__contains__(name)
