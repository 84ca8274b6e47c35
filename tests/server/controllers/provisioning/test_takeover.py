"""What one replica has bought and booked, the next finds in a real API server."""

from contextlib import asynccontextmanager

from tests.support import manifests
from tests.support.kueue import install
from tests.support.live import until
from tests.support.provisioning import EIGHT_GPUS, ON, pod_template, request, request_crd
from tests.support.runtimes import running

GROUP = manifests.group(simulated={"bootTime": "0s", "driverTime": "3s"})


async def test_each_step_of_a_request_may_fall_to_another_replica(control_plane):
    api = control_plane.api
    install(api, request_crd())
    api.create(manifests.device_class(), EIGHT_GPUS, pod_template("worker"), request("train", {"worker": 2}))

    @asynccontextmanager
    async def leader():
        async with running(
            control_plane.kubeconfig, calling=True, nodeGroups=[GROUP], provisioning=ON
        ) as runtime:
            runtime.start_protector()
            yield runtime

    def kept():
        return [
            node["metadata"].get("annotations", {}).get("taintwise.dev/kept-for") for node in api.list("Node")
        ]

    async with leader():
        await until(lambda: len(api.list("Node")) == 2, "the nodes to register")
    async with leader() as second:
        await until(lambda: second.provisioner.status.outcomes["provisioned"], "the request's answer")
    async with leader() as third:
        await until(lambda: third.provisioner.kept is not None, "a round")
        assert (len(third.provisioner.kept), kept()) == (2, ["provisioning"] * 2)
    api.delete("ProvisioningRequest", "train")
    async with leader() as fourth:
        await until(lambda: not api.list("Node"), "the nodes to be given back")
        orders = [each for each in (await fourth.decisions()).decisions if each.action == "SCALE_UP"]
    assert [order.size_change for order in orders] == [2]
