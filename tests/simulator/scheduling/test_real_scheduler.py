"""Compares the engine with kube-scheduler on generated clusters.

TAINTWISE_SCHEDULER_CASES sets the number of cases, and `-s` prints the tallies.
"""

import os
import re
from collections import Counter

import pytest

from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scale_up.plan import plan
from taintwise_simulator.scheduling.simulation import Simulation
from tests.simulator.scheduling.generator import NAMESPACES, World
from tests.support.control_plane import ControlPlane
from tests.support.engine import cluster_of
from tests.support.programs import eventually, kubernetes_release

CASES = int(os.environ.get("TAINTWISE_SCHEDULER_CASES", "80"))
BATCH = 200  # cases in one control plane
KINDS = ("Namespace", "Node", "Pod", "DeviceClass", "ResourceSlice", "ResourceClaim", "DeviceTaintRule")
ADMIN_LABEL = {"resource.kubernetes.io/admin-access": "true"}


def create_cases(api, seeds):
    for namespace in NAMESPACES:
        api.create(namespace)
        api.patch("Namespace", namespace["metadata"]["name"], {"metadata": {"labels": ADMIN_LABEL}})
    release = kubernetes_release()
    for seed in seeds:
        world = World(seed, with_distinct=release >= (1, 36), counters_apart=release >= (1, 35))
        pod = world.pending_pod(world.name)
        for obj in (*world.objects, pod):
            api.create(obj)
            if obj["kind"] == "ResourceClaim" and "status" in obj:
                name, namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
                api.patch("ResourceClaim", name, {"status": obj["status"]}, "status", namespace=namespace)


def read_cluster(api):
    version = tuple(map(int, re.findall(r"\d+", api.request("GET", "/version")["gitVersion"])[:3]))
    objects = [{"kind": kind, **item} for kind in KINDS for item in api.list(kind)]
    return cluster_of(
        *objects, server_version=version, settings={"bypassedSchedulerNames": ["default-scheduler"]}
    )


def scheduled_nodes(api, keys):
    """The node of each pod, or None if it was refused. Nothing until every pod has been tried."""
    pods = {f"{p['metadata']['namespace']}/{p['metadata']['name']}": p for p in api.list("Pod")}
    if all(pods[key]["status"].get("conditions") for key in keys):
        return {key: pods[key]["spec"].get("nodeName") for key in keys}
    return None


def agrees(planned, node, cluster, simulation):
    if node is None:
        return planned.verdict == "CANNOT_FIT"
    return (
        planned.verdict == "FITS_NOW" and simulation.judge(cluster.snapshot.of(Pod)[planned.pod], node).fits
    )


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_the_engine_agrees_with_the_scheduler(tmp_path, first):
    seeds = range(first, min(first + BATCH, CASES))
    with ControlPlane(tmp_path) as plane:
        api = plane.api
        create_cases(api, seeds)
        cluster = read_cluster(api)
        plans = {pod.pod: pod for pod in plan(cluster).pods}
        plane.start_scheduler()
        nodes = eventually(
            lambda: scheduled_nodes(plane.api, plans), "every pod to be tried", 600, interval=0.5
        )

    simulation = Simulation(cluster)
    differences = [
        (key, p.verdict, nodes[key])
        for key, p in plans.items()
        if not agrees(p, nodes[key], cluster, simulation)
    ]
    bound = sum(map(bool, nodes.values()))
    codes = Counter(code for pod in plans.values() for code in {str(reason.code) for reason in pod.reasons})
    print(f"{len(plans)} cases, {bound} bound, differences {differences}; refusals: {dict(codes)}")
    assert differences == []
    assert len(plans) == len(seeds)
    assert 0 < bound < len(seeds)
