"""Compares the engine with kube-scheduler: a case is one generated pod, and the set of nodes that it fits.

TAINTWISE_SCHEDULER_CASES sets the number of cases, and `-s` prints the tallies.
"""

import json
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scheduling.simulation import Simulation
from tests.simulator.scheduling.generator import NAMESPACES, World
from tests.simulator.scheduling.oracle import feasible_nodes, gate_flags
from tests.support.control_plane import ControlPlane
from tests.support.engine import cluster_of
from tests.support.programs import kubernetes_release

CASES = int(os.environ.get("TAINTWISE_SCHEDULER_CASES", "400"))
BATCH = 10_000  # cases in one control plane
PODS_PER_CLUSTER = min(200, max(CASES // 20, 1))
ADMIN_LABEL = {"resource.kubernetes.io/admin-access": "true"}


def distinct_pods(world):
    pods = {}
    while len(pods) < PODS_PER_CLUSTER:
        known = len(world.objects)
        pod = world.pending_pod(f"{world.name}-{len(pods)}")
        key = json.dumps([pod["spec"], pod["metadata"]["labels"], pod["metadata"]["namespace"]])
        if key not in pods:
            pods[key] = pod
        assert pods[key] is pod or len(world.objects) == known
    return list(pods.values())


def create(api, objects):
    """Returns them as the API server stored them."""
    stored, uids = [], {}
    for obj in objects:
        kind, metadata = obj["kind"], obj["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            owner["uid"] = uids[owner["name"]]
        created = api.create(obj)
        if "status" in obj and kind != "Node":
            where = {"namespace": metadata.get("namespace")}
            created = api.patch(kind, metadata["name"], {"status": obj["status"]}, "status", **where)
        if kind == "Pod":
            uids[metadata["name"]] = created["metadata"]["uid"]
        del created["metadata"]["managedFields"]
        stored.append(created)
    return stored


def create_cases(api, seeds):
    """Returns the cluster, and for each pending pod the nodes that its selector leaves it."""
    namespaces = [
        each | {"metadata": each["metadata"] | {"labels": each["metadata"]["labels"] | ADMIN_LABEL}}
        for each in NAMESPACES
    ]
    objects, candidates = create(api, namespaces), {}
    worlds = []
    for seed in seeds:
        world = World(seed, release=kubernetes_release())
        pods = distinct_pods(world)
        worlds.append((*pods, *world.objects))
        candidates |= {"{namespace}/{name}".format_map(pod["metadata"]): world.nodes for pod in pods}
    with ThreadPoolExecutor(12) as pool:  # etcd commits concurrent writes together
        objects += [obj for stored in pool.map(lambda each: create(api, each), worlds) for obj in stored]
    version = tuple(map(int, re.findall(r"\d+", api.request("GET", "/version")["gitVersion"])[:3]))
    return cluster_of(*objects, server_version=version), candidates


def meets_a_scheduler_fault(pod, snapshot):
    """Scheduler 1.36.2 takes no list in a constraint, and forgets distinct values when it backtracks."""
    claims = (snapshot.of(ResourceClaim)[f"{pod.namespace}/{name}"] for name in pod.claim_names)
    constraints = (constraint for claim in claims for constraint in claim.spec.devices.constraints)
    return any(c.distinct_attribute or c.match_attribute.endswith("/links") for c in constraints)


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_the_engine_agrees_with_the_scheduler(tmp_path, first):
    # Each release gets clusters of its own.
    start = kubernetes_release()[1] * 1_000_000 + first // PODS_PER_CLUSTER
    seeds = range(start, start + min(BATCH, CASES - first) // PODS_PER_CLUSTER)
    with ControlPlane(tmp_path, flags=["--enable-priority-and-fairness=false", *gate_flags()]) as plane:
        cluster, candidates = create_cases(plane.api, seeds)
        verdicts = feasible_nodes(plane, candidates)

    simulation, differences, tally, codes = Simulation(cluster), [], Counter(), Counter()
    for key, (feasible, logged) in verdicts.items():
        judged = {node: simulation.judge(cluster.snapshot.of(Pod)[key], node) for node in candidates[key]}
        codes.update({str(reason.code) for judgement in judged.values() for reason in judgement.reasons})
        tally.update(
            cases=1, fit=bool(feasible), unknown=any(each.fit == "UNKNOWN" for each in judged.values())
        )
        if {node for node, judgement in judged.items() if judgement.fits} != feasible:
            if meets_a_scheduler_fault(cluster.snapshot.of(Pod)[key], cluster.snapshot):
                tally.update(excused=1)
                continue
            ours = {node: [reason.message for reason in each.reasons] for node, each in judged.items()}
            differences.append(f"{key} fits {sorted(feasible)}, but the engine says {ours}: {logged}")
    print(f"{dict(tally)}, {len(differences)} differences; refusals: {dict(codes)}", *differences, sep="\n")
    assert not differences
    assert not tally["unknown"]
    assert tally["excused"] < tally["cases"] / 50
    assert tally["cases"] / 4 < tally["fit"] < tally["cases"] * 0.9
