"""Situations on nodes that boot as real ones do, or stay odd.

All of them run at once in one cluster, each on groups of its own, since each mostly waits. A situation is
a generator. It prepares the cluster up to its first `yield`, after which the autoscaler starts. From then on
it yields the conditions that it waits for.
"""

import time
from contextlib import suppress
from typing import NamedTuple

from tests.support.kube_api import ApiError
from tests.support.manifests import DRIVER, ROOM, gpus, manifest, pod_spec, resource_slice, taint, workload
from tests.support.rig import simulated_group

# For a machine to join, and for a node to start. Both are 15 minutes by default.
ALLOWANCE_SECONDS = 60
# How long the autoscaler shuns a group that has outrun them. 5 minutes by default.
BACKOFF_SECONDS = 10
GPU, GPU_LABEL = "nvidia.com/gpu", "example.com/accelerator"
PLUGIN = {"devices": 0, "room": ROOM | {GPU: "8"}}
ZONE = "us-east-1a"


class Outcome(NamedTuple):
    ordered: int
    bound: int
    harm: str = ""


class Situation:
    """`cluster` has the API, and the nodes and pods as last listed."""

    def __init__(self, name, script, right, *, labels=None, **entry):
        self.name, self.script, self.right = name, script, Outcome(*right)
        self.labels = {"situation": name, **(labels or {})}
        self.groups = [simulated_group(name, labels=self.labels, **entry)]
        self.cluster, self.harm, self.ordered_before = None, "", 0

    def with_spare_group(self, **entry):
        self.groups.append(simulated_group(f"{self.name}-spare", labels=self.labels, **entry))
        return self

    def deploy(self, replicas, suffix="", *, kind="Deployment", selector=None, **spec):
        """Pods of a workload with a suffix are not part of the outcome."""
        selector = {"situation": self.name, **(selector or {})}
        self.cluster.api.create(workload(kind, self.name + suffix, replicas, nodeSelector=selector, **spec))

    def deploy_on_plugin(self, replicas, suffix="", **spec):
        [container] = pod_spec()["containers"]
        container["resources"]["limits"] = {GPU: "8"}
        self.deploy(replicas, suffix, containers=[container], **spec)

    def scale(self, replicas, suffix=""):
        self.cluster.api.patch("Deployment", self.name + suffix, {"spec": {"replicas": replicas}})

    def nodes(self):
        return [n for n in self.cluster.nodes if n["metadata"]["labels"].get("situation") == self.name]

    def bound(self, suffix=""):
        pods = (p for p in self.cluster.pods if p["metadata"]["labels"]["app"] == self.name + suffix)
        return {p["metadata"]["uid"]: p["spec"]["nodeName"] for p in pods if p["spec"].get("nodeName")}

    def ordered(self):
        return sum(self.cluster.ordered(group["id"]) for group in self.groups) - self.ordered_before

    def outcome(self):
        return Outcome(self.ordered(), len(self.bound()), self.harm)


def after(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def one_pod(it):
    yield
    it.deploy_on_plugin(1, selector=it.labels)
    yield it.bound


def more_pods_meanwhile(it):
    yield
    # The autoscaler grows one group in a loop, so the other situations' first orders would hold this one up.
    yield after(ALLOWANCE_SECONDS)
    it.deploy_on_plugin(2)
    yield lambda: len(it.nodes()) >= 2
    # Long enough for a node to be copied, if it is going to be.
    yield after(6)
    it.scale(4)
    yield lambda: any(GPU in node["status"]["capacity"] for node in it.nodes())
    it.harm = "" if it.ordered() >= 4 else "ordered late"
    yield lambda: len(it.bound()) == 4


def broken_image_is_mended(it):
    yield
    it.deploy_on_plugin(2, "-early")
    yield it.ordered
    it.scale(0, "-early")
    yield lambda: len(it.nodes()) >= 2
    # Also longer than the minute after which the autoscaler copies a node.
    yield after(ALLOWANCE_SECONDS + 5)
    for node in it.nodes():
        with suppress(ApiError):  # the autoscaler removes those that it takes for unready
            it.cluster.api.delete("Node", node["metadata"]["name"])
    del it.groups[0]["simulated"]["absentResources"]
    yield it.cluster.reconfigure()
    yield lambda: not it.nodes()
    it.ordered_before = it.ordered()
    it.deploy_on_plugin(1)
    end = after(3 * BACKOFF_SECONDS)
    yield lambda: it.bound() or end()


def each_node_lost_a_gpu(it):
    for index in range(2):
        it.cluster.api.patch("Node", f"{it.name}-{index}", {"status": {"allocatable": {GPU: "7"}}}, "status")
    yield
    it.deploy_on_plugin(1)


def one_pod_then_another(it):
    """The second gets no node if the first node's taint has become part of the template."""
    yield from one_pod(it)
    it.scale(2)
    yield lambda: len(it.bound()) == 2


def newest_node_is_split(it):
    yield
    slices = [
        {"name": f"gpu-{i // 7}-mig-{i % 7}", "attributes": {"model": {"string": "1g"}}} for i in range(56)
    ]
    it.cluster.rig.set_devices(f"{it.name}-1", slices)
    yield after(3)
    it.deploy(2, claim="eight-whole")


def second_driver_arrives(it):
    """On a young node, and with room for its pods elsewhere, so that nothing else keeps it."""
    it.deploy(1, "-filler", claim="eight-whole")
    yield
    yield lambda: it.bound("-filler")
    it.deploy(2, claim="one-gpu")
    yield lambda: len(it.bound()) == 2
    running = it.bound()
    [name] = set(running.values())
    it.scale(0, "-filler")
    warming = taint("startup-taint.cluster-autoscaler.kubernetes.io/warming")
    it.cluster.api.create(resource_slice(name, gpus(1, taints=[warming]), driver="nic.example.com"))
    yield after(10)
    it.harm = "evicted" if it.bound() != running else "" if it.cluster.is_shown_ready(name) else "unready"


def daemon_set_is_pinned(it):
    it.deploy(
        None, "-agent", kind="DaemonSet", selector={"kubernetes.io/hostname": f"{it.name}-0"}, claim="one-gpu"
    )
    yield
    yield lambda: it.bound("-agent")
    yield after(3)
    it.deploy(1, claim="eight-whole")


def daemon_set_is_paused(it):
    it.deploy(None, "-agent", kind="DaemonSet", claim="one-gpu")
    yield
    yield lambda: it.bound("-agent")
    yield after(3)
    paused = {"spec": {"template": {"spec": {"nodeSelector": {"paused": "true"}}}}}
    it.cluster.api.patch("DaemonSet", f"{it.name}-agent", paused)
    # Before this the autoscaler would buy a second node for the pod that is to get this one.
    yield lambda: not it.bound("-agent")
    yield after(3)
    it.deploy(2, claim="eight-whole")


def volume_in_a_drivers_zone(it):
    [driver] = it.groups[0]["simulated"]["csiDrivers"]
    terms = [{"key": key, "operator": "In", "values": [zone]} for key, zone in driver["topology"].items()]
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
    volume = {
        "capacity": size,
        "csi": {"driver": driver["name"], "volumeHandle": it.name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": terms}]}},
    }
    claim = {"resources": {"requests": size}, "volumeName": it.name}
    is_bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    it.cluster.api.create(
        manifest("PersistentVolume", it.name, spec=volume | modes),
        manifest("PersistentVolumeClaim", it.name, is_bound, spec=claim | modes),
    )
    yield
    it.deploy(1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": it.name}}])


def six_pods_from_zero(it):
    it.deploy(6, claim="eight-whole")
    yield
    end = after(ALLOWANCE_SECONDS)
    yield lambda: it.nodes() or end()
    it.harm = "two boots" if 0 < it.ordered() < 6 else ""


def situations():
    labelled = {"labels": {GPU_LABEL: "h100"}, **PLUGIN}
    late_plugin, broken = {"pluginTime": "30s"}, {"absentResources": [GPU]}
    product = "nvidia.com/gpu.product"
    late_label = {"labels": {product: "H100"}, "timing": {"lateLabels": [product], "labelTime": "30s"}}

    def boot_taint(key):
        return {"timing": {"bootTaints": [{"key": key}], "startupTime": "20s"}, **PLUGIN}

    def csi(name, key):
        drivers = [{"name": name, "topology": {key: ZONE}}]
        return {
            "labels": {"topology.kubernetes.io/zone": ZONE},
            "devices": 0,
            "timing": {"csiDrivers": drivers},
        }

    # Both the price and the autoscaler's least-waste prefer the group whose machines never join.
    lost = {"timing": {"neverJoins": True}, "hourlyPrice": 8, **PLUGIN}
    spare = {"hourlyPrice": 12, "devices": 0, "room": PLUGIN["room"] | {"cpu": "64"}}
    ebs = csi("ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
    return [
        Situation("late-gpus", one_pod, (1, 1), timing=late_plugin, **labelled),
        Situation("late-gpus-unlabelled", one_pod, (1, 1), timing=late_plugin, **PLUGIN),
        Situation("late-label", one_pod, (1, 1), **late_label, **PLUGIN),
        Situation("more-pods", more_pods_meanwhile, (4, 4), timing=late_plugin, **labelled),
        Situation("more-pods-unlabelled", more_pods_meanwhile, (4, 4), timing=late_plugin, **PLUGIN),
        Situation("mended", broken_image_is_mended, (1, 1), boot="4s", timing=broken, **labelled),
        Situation("mended-unlabelled", broken_image_is_mended, (1, 1), boot="4s", timing=broken, **PLUGIN),
        Situation("lost-gpu", each_node_lost_a_gpu, (1, 1), initial=2, **labelled),
        Situation(
            "known-taint", one_pod_then_another, (2, 2), **boot_taint("node.cilium.io/agent-not-ready")
        ),
        Situation("unknown-taint", one_pod_then_another, (2, 2), **boot_taint("example.com/agent")),
        Situation("never-joins", one_pod, (2, 1), **lost).with_spare_group(**spare),
        Situation("mig", newest_node_is_split, (1, 2), initial=2),
        Situation("second-driver", second_driver_arrives, (1, 2), initial=1),
        Situation("pinned", daemon_set_is_pinned, (1, 1), initial=1),
        Situation("paused", daemon_set_is_paused, (1, 2), initial=1),
        Situation("known-csi", volume_in_a_drivers_zone, (1, 1), **ebs),
        Situation(
            "unknown-csi", volume_in_a_drivers_zone, (0, 0), **csi("disk.example.com", "example.com/hall")
        ),
        Situation("six-from-zero", six_pods_from_zero, (6, 6), boot="15s"),
    ]


WHOLE_GPU = {"cel": {"expression": f"device.attributes['{DRIVER}'].model == 'a100'"}}
