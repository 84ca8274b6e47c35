"""A small cluster on which every question has something to say, and a real API server accepts."""

from tests.support.manifests import (
    DRIVER,
    claim_template,
    device_class,
    gpus,
    group,
    manifest,
    node,
    pod,
    pod_spec,
    resource_slice,
    rule,
    taint,
)

RACK = "example.com/rack"
KUEUE = "kueue.x-k8s.io/v1beta1"
CONFIG = {"nodeGroups": [group(devices=4, labels={RACK: "r1"}, hourlyPrice=8), group("cpu", devices=0)]}
EVICTING = rule("evict", "example.com/evict", "NoExecute", driver=DRIVER, pool="a")
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def held(name, node_name, device, **result):
    """A claim that holds a device for the pod of the same name."""
    results = [{"request": "gpu", "driver": DRIVER, "pool": node_name, "device": device, **result}]
    status = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": name}],
    }
    spec = claim_template()["spec"]["spec"]
    return manifest("ResourceClaim", name, {"namespace": "default"}, spec=spec, status=status)


def _gang():
    template = {
        "metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": RACK}},
        "spec": pod_spec(claim="one-gpu", restartPolicy="Never"),
    }
    flavor = {"nodeLabels": {RACK: "r1"}, "topologyName": "racks"}
    return [
        manifest(
            "Job",
            "gang",
            {"namespace": "default"},
            spec={"parallelism": 7, "suspend": True, "template": template},
        ),
        manifest("Topology", "racks", spec={"levels": [{"nodeLabel": RACK}]}) | {"apiVersion": KUEUE},
        manifest("ResourceFlavor", "gpus", spec=flavor) | {"apiVersion": KUEUE},
    ]


def objects():
    devices = gpus(4)
    for device in devices:
        device["attributes"] |= {"serialNo": {"int": 2**62 + 1}, "cores": {"int": 108}}
    sick = [devices[0] | {"taints": [taint("gpu.nvidia.com/xid", value="79")]}, *devices[1:]]
    return [
        *(node(name, group="gpu", labels={RACK: "r1"}) for name in "ab"),
        *(resource_slice("a", devices), resource_slice("b", sick)),
        *(
            device_class(),
            claim_template(),
            claim_template("five", count=5),
            claim_template("three", count=3),
        ),
        rule("reserve", driver=DRIVER, device="gpu-3"),
        pod("running", nodeName="a", resourceClaims=[{"name": "gpu", "resourceClaimName": "running"}]),
        held("running", "a", "gpu-0"),
        *(pod(name, claim=name) | {"status": UNSCHEDULABLE} for name in ("one-gpu", "three", "five")),
        *_gang(),
    ]
