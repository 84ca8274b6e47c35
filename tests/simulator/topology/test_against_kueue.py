"""Compares `place` with a real Kueue's assignments. Each fleet has a flavor, a queue and nodes of its own."""

import os
import random
from collections import Counter

from taintwise_simulator.objects.kueue import Workload
from taintwise_simulator.topology.place import place
from tests.simulator.topology.gangs import BLOCK, HOST, RACK, counts, kueue, topology
from tests.support import manifests
from tests.support.engine import cluster_of, decode
from tests.support.kueue import VERSION, needs_kueue, start_kueue

API_SERVER_FLAGS = ("--enable-priority-and-fairness=false",)  # for a control plane that Kueue goes with
CASES = int(os.environ.get("KUEUE_CASES", "300"))
CASES_PER_FLEET = 15  # They are admitted one after another, so each meets what the earlier ones have left.
TOPOLOGIES = {"hosts": (BLOCK, RACK, HOST), "racks": (BLOCK, RACK)}


def fleet(dice, name, levels):
    nodes = []
    for index in range(dice.randint(6, 12)):
        labels = {"pool": name, BLOCK: f"b{dice.randint(1, 2)}", RACK: f"r{dice.randint(1, 3)}"}
        # Above the hostname, Kueue pools a domain's resources and ignores its taints, which `place` does not.
        is_tainted = levels == "hosts" and dice.random() < 0.1
        nodes.append(
            manifests.node(
                f"{name}-{index}",
                labels=labels,
                room=manifests.ROOM | {"cpu": str(dice.randint(1, 16))},
                taints=[manifests.taint("example.com/held")] * is_tainted,
                unschedulable=dice.random() < 0.05,
            )
        )
    quota = {
        "coveredResources": ["cpu"],
        "flavors": [{"name": name, "resources": [{"name": "cpu", "nominalQuota": 999}]}],
    }
    return [
        *nodes,
        kueue("ResourceFlavor", name, spec={"topologyName": levels, "nodeLabels": {"pool": name}}),
        kueue("ClusterQueue", name, spec={"namespaceSelector": {}, "resourceGroups": [quota]}),
        kueue("LocalQueue", name, {"namespace": "default"}, spec={"clusterQueue": name}),
    ]


def pod_sets(dice, levels):
    def pod_set(name, count, asked):
        spec = manifests.pod_spec(cpu=str(dice.randint(1, 3) if HOST in levels else 1))
        return {"name": name, "count": count, "template": {"spec": spec}, "topologyRequest": asked}

    mode, level = dice.choice(("required", "preferred", "unconstrained")), dice.randrange(len(levels))
    asked = {mode: True if mode == "unconstrained" else levels[level]}
    shape = dice.choice(("plain", "plain", "sliced", "led", "two"))
    if shape == "sliced":
        size = dice.randint(2, 3)
        asked |= {"podSetSliceRequiredTopology": dice.choice(levels[level:]), "podSetSliceSize": size}
        return [pod_set("main", size * dice.randint(1, 3), asked)]
    if shape == "led" and mode != "unconstrained":
        asked |= {"podSetGroupName": "together"}
        return [pod_set("leader", 1, asked), pod_set("workers", dice.randint(2, 6), asked)]
    return [pod_set(name, dice.randint(1, 7), asked) for name in ("a", "b")[: 1 + (shape == "two")]]


def assigned(stored):
    """By PodSet, or None if Kueue has refused it."""
    found = {}
    for each in decode(stored).status.admission.pod_set_assignments:
        found[each.name] = {"/".join(d.values): d.count for d in each.topology_assignment.all_domains}
    return found or None


def is_judged(stored):
    conditions = stored.get("status", {}).get("conditions", ())
    judged = (each for each in conditions if each["type"] == "QuotaReserved")
    return any(each["status"] == "True" or "topology" in each["message"] for each in judged)


@needs_kueue
def test_place_agrees_with_kueue(control_plane):
    process, api, dice = start_kueue(control_plane), control_plane.api, random.Random(1)
    topologies = [topology(*levels, name=name) for name, levels in TOPOLOGIES.items()]
    kinds = {f"f{index}": "racks" if index % 4 == 3 else "hosts" for index in range(CASES // CASES_PER_FLEET)}
    fleets = {name: fleet(dice, name, levels) for name, levels in kinds.items()}
    api.create(*topologies, *(obj for objects in fleets.values() for obj in objects))
    known = {name: [*topologies, *objects[:-2]] for name, objects in fleets.items()}
    differences, admitted = [], Counter()

    def stored(name):
        process.wait_until(lambda: is_judged(api.get("Workload", name, api_version=VERSION)), name)
        return api.get("Workload", name, api_version=VERSION)

    for turn in range(CASES_PER_FLEET):
        cases = {}
        for name, levels in kinds.items():
            spec = {"queueName": name, "podSets": pod_sets(dice, TOPOLOGIES[levels])}
            cases[name] = kueue("Workload", f"{name}-{turn}", {"namespace": "default"}, spec=spec)
        api.create(*cases.values())
        for name, case in cases.items():
            answer = place(cluster_of(*known[name], case), Workload.__name__, f"{name}-{turn}", flavor=name)
            ours = {each.name: counts(each) for each in answer.pod_sets} if answer.fits else None
            theirs = assigned(judged := stored(f"{name}-{turn}"))
            admitted[theirs is not None] += 1
            if ours != theirs:
                asked = [
                    (p["count"], p["template"]["spec"]["containers"][0]["resources"], p["topologyRequest"])
                    for p in case["spec"]["podSets"]
                ]
                differences.append(f"{name}-{turn}: {asked}: we say {ours}, and Kueue {theirs}")
            if theirs:
                known[name].append(judged)
            else:
                api.delete("Workload", f"{name}-{turn}", api_version=VERSION)

    print(
        f"{admitted.total()} cases, {admitted[True]} admitted, {len(differences)} differ",
        *differences,
        sep="\n",
    )
    assert min(admitted[True], admitted[False]) > CASES // 10
    assert not differences
