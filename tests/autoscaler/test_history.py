"""The whole story of a sick GPU, read afterwards from `history` and from kubectl."""

import json

import pytest

from tests.support import manifests
from tests.support.programs import taintwise
from tests.support.rig import simulated_group

pytestmark = pytest.mark.autoscaler

XID = manifests.taint("gpu.nvidia.com/xid", value="79")


def test_a_taint_a_purchase_and_a_removal_can_be_read_after_a_restart(rig):
    server = rig.serve(simulated_group(initial=1, hourlyPrice=8))
    [sick] = rig.nodes()
    rig.deploy(1, "running")
    rig.wait_until_bound(1, "running")
    rig.autoscale(scale_down=True)

    rig.set_devices(sick, manifests.gpus(8, taints=[XID]))
    rig.api.create(manifests.claim_template("all-eight", count=8))
    rig.deploy(1, "next", claim="all-eight")
    rig.wait_until_bound(1, "next")
    [new] = rig.bound("next")
    [running], [waiting] = ([pod["metadata"]["name"] for pod in rig.pods(app)] for app in ("running", "next"))
    assert "gpu.nvidia.com/xid=79" in described(rig, "node", sick, "DeviceTainted")
    assert f"on node {sick}, in use by default/{running}" in described(rig, "pod", running, "DeviceTainted")
    rig.api.patch("Deployment", "running", {"spec": {"replicas": 0}})
    rig.wait_for(lambda: rig.nodes() == [new], "the sick node to go")
    rig.wait_for(
        lambda: "MachineDeleted" in rig.plane.kubectl("events", "--for", f"node/{sick}"), "its Event"
    )
    stored = ["--kubeconfig", rig.plane.kubeconfig, "--config", server.config_path]
    rig.wait_for(lambda: history(*stored)[-1]["action"] == "DELETE", "the deletion to be stored")
    server.restart()

    for source in (["--server", server.address], stored):
        story = history(*source)
        taint, order, deletion = (d for d in story if d["action"] in ("DEVICE_TAINTED", "SCALE_UP", "DELETE"))
        assert (taint["nodes"], taint["pods"]) == ([sick], [f"default/{running}"])
        assert (order["nodes"], order["pods"], order["hourlyCost"]) == ([new], [f"default/{waiting}"], 8)
        assert "gpu.nvidia.com/xid=79" in " ".join(order["reasons"])
        assert (deletion["nodes"], "unneeded" in deletion["reasons"][0]) == ([sick], True)
        assert [d["action"] for d in history(f"node/{sick}", *source)] == ["DEVICE_TAINTED", "DELETE"]
        assert f"pod default/{waiting} waits" in taintwise("explain", f"node/{new}", *source).stdout
    assert waiting in described(rig, "node", new, "NodesOrdered")
    assert "ordered 1" in described(rig, "pod", waiting, "NodesOrdered")


def history(*arguments):
    return json.loads(taintwise("history", *arguments, "-o", "json").stdout)["decisions"]


def described(rig, kind, name, reason):
    """The line of that Event in `kubectl describe`."""

    def line():
        return next(
            (each for each in rig.plane.kubectl("describe", kind, name).splitlines() if reason in each), None
        )

    return rig.wait_for(line, f"the Event {reason} of {kind} {name}")
