"""Volumes and declared features on new nodes, between pending pods, and where a kind cannot be read.

One pod on an existing node is compared with the scheduler itself, in `test_real_scheduler.py`.
"""

import dataclasses

import pytest

from taintwise_simulator.objects.kinds import KIND_NAMED
from taintwise_simulator.scale_up.plan import plan
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.templates.states import Assessment, NodeState
from tests.simulator.scheduling.cases import IN_DEFAULT, judged, outcome, pod_in, simulate
from tests.support.engine import cluster_of, decode, node_group
from tests.support.manifests import group, manifest, node, pod, workload

ZONE, DISK = "topology.kubernetes.io/zone", "disk.example.com"
FEATURE = "RestartAllContainersOnContainerExits"


def storage_class(provisioner=DISK, key=ZONE, zones=(), **fields):
    terms = [{"matchLabelExpressions": [{"key": key, "values": list(zones)}]}] if zones else []
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    fields = {"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": terms, **fields}
    return manifest("StorageClass", "fast", default, provisioner=provisioner, **fields)


def wanting(mode="ReadWriteOnce", **spec):
    return {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}, **spec}


def claim(name="data", **spec):
    return manifest("PersistentVolumeClaim", name, IN_DEFAULT, spec=wanting(**spec))


def volume(name, zone=None, **spec):
    spec |= {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "fast"}
    spec["csi"] = {"driver": DISK, "volumeHandle": name}
    return manifest("PersistentVolume", name, {"labels": {ZONE: zone} if zone else {}}, spec=spec)


def csi_node(count):
    return manifest("CSINode", "n", spec={"drivers": [{"name": DISK, "allocatable": {"count": count}}]})


def mounting(name, claim_name="data", **spec):
    return pod(name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": claim_name}}], **spec)


def with_scratch(name):
    return pod(name, volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": wanting()}}}])


def planned(*objects, **fields):
    groups = [
        node_group(group(zone, devices=0, labels={ZONE: zone}, hourlyPrice=price), **fields)
        for zone, price in (("a", 1), ("b", 2))
    ]
    result = plan(
        cluster_of(*objects, groups=groups, settings={"bypassedSchedulerNames": ["default-scheduler"]})
    )
    return {up.node_group: up.nodes for up in result.scale_ups}, [each.verdict for each in result.pods]


@pytest.mark.parametrize("key", [ZONE, "topology.ebs.csi.aws.com/zone"])
@pytest.mark.parametrize("objects", [[claim(), mounting("p")], [with_scratch("p")]])
def test_a_node_is_bought_where_the_class_can_provision(key, objects):
    assert planned(storage_class(key=key, zones="b"), *objects) == ({"b": 1}, ["NEEDS_NODES"])


def test_a_stateful_set_takes_up_the_claims_that_it_left_behind():
    store = workload("StatefulSet", "store", 2, cpu="20")
    store["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": wanting()}]

    bought, _ = planned(storage_class(), store, claim("data-store-1", volumeName="old"), volume("old", "b"))

    assert bought == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("objects", "verdicts"),
    [
        (
            [storage_class(), claim(mode="ReadWriteOncePod"), mounting("p"), mounting("q")],
            ["FITS_NOW", "CANNOT_FIT"],
        ),
        (
            [
                storage_class("kubernetes.io/no-provisioner"),
                volume("only"),
                with_scratch("p"),
                with_scratch("q"),
            ],
            ["FITS_NOW", "CANNOT_FIT"],
        ),
        ([storage_class(), csi_node(1), with_scratch("p"), with_scratch("q")], ["FITS_NOW", "NEEDS_NODES"]),
        ([storage_class(), csi_node(1), claim(), mounting("p"), mounting("q")], ["FITS_NOW", "FITS_NOW"]),
        ([storage_class(volumeBindingMode="Immediate"), claim(), mounting("p")], ["CANNOT_FIT"]),
    ],
)
def test_pending_pods_use_volumes_up(objects, verdicts):
    assert planned(node("n"), *objects)[1] == verdicts


@pytest.mark.parametrize(("mode", "bought"), [("ReadWriteOnce", "b"), ("ReadWriteMany", "a")])
def test_a_provisioned_disk_keeps_later_pods_to_its_zone(mode, bought):
    pods = [mounting(name, cpu="20") for name in "pq"]

    assert planned(node("n", labels={ZONE: "b"}), storage_class(), claim(mode=mode), *pods)[0] == {bought: 1}


def test_a_new_node_has_the_attach_limit_of_its_group():
    objects = [node("n", unschedulable=True), csi_node(2), storage_class(), *map(with_scratch, "pqrst")]

    assert planned(*objects, nodes={"n": Assessment(NodeState.TYPICAL)})[0] == {"a": 3}


@pytest.mark.parametrize(
    ("asking", "objects", "copies"),
    [
        (with_scratch("p"), [storage_class(), csi_node(3)], 3),
        (mounting("p"), [storage_class(), csi_node(3), claim()], 110),
        (mounting("p"), [storage_class(), claim(mode="ReadWriteOncePod")], 1),
        (with_scratch("p"), [storage_class("kubernetes.io/no-provisioner"), volume("x"), volume("y")], 2),
    ],
)
def test_copies_are_held_to_the_volumes(asking, objects, copies):
    assert simulate(node("n"), *objects).count_copies(decode(asking), "n") == copies


def test_an_evicted_pod_gives_its_single_pod_claim_back():
    data = claim(mode="ReadWriteOncePod", volumeName="x")
    simulation = simulate(node("n"), node("m"), data, volume("x"), mounting("p", nodeName="n"))
    other = decode(mounting("q"))

    with simulation.trial():
        simulation.remove_pod(pod_in(simulation, "p"))
        assert simulation.judge(other, "m").fits
    assert outcome(simulation.judge(other, "m")) == ["UNUSABLE_CLAIM"]


def test_pods_with_volumes_of_their_own_are_judged_once():
    objects = [each for n in "pq" for each in (mounting(n, n), claim(n, volumeName=n), volume(n, "a"))]
    simulation = simulate(*objects)

    assert len({simulation.prepare(pod_in(simulation, name)).pod_class for name in "pq"}) == 1


@pytest.mark.parametrize(
    "kind",
    [
        *("StorageClass", "PersistentVolume", "PersistentVolumeClaim"),
        *("CSIDriver", "CSINode", "CSIStorageCapacity", "VolumeAttachment"),
    ],
)
def test_an_unread_kind_makes_only_the_pods_that_need_it_unknown(kind):
    capacity = manifest(
        "CSIStorageCapacity", "c", IN_DEFAULT, storageClassName="fast", nodeTopology={}, capacity="9Gi"
    )
    driver = manifest("CSIDriver", DISK, spec={"storageCapacity": True})
    objects = [node("n"), csi_node(1), storage_class(), claim(), capacity, driver, volume("x", claimRef={})]
    cluster = cluster_of(*(each for each in objects if each["kind"] != kind), server_version=(1, 36, 0))
    snapshot = dataclasses.replace(cluster.snapshot, unread=frozenset({KIND_NAMED[kind].model}))
    simulation = Simulation(dataclasses.replace(cluster, snapshot=snapshot))

    judgement = simulation.judge(decode(mounting("p")), "n")

    assert (judgement.fit, {reason.subject for reason in judgement.reasons}) == ("UNKNOWN", {kind})
    assert simulation.judge(decode(pod("plain")), "n").fits
    assert judged(mounting("p"), *objects).fits


def restarting(name):
    asking = pod(name)
    asking["spec"]["containers"][0]["restartPolicyRules"] = [{"action": "RestartAllContainers"}]
    return asking


@pytest.mark.parametrize(
    ("version", "expected"), [(None, ["NODE_FEATURE"]), ((1, 36, 0), ["NODE_FEATURE"]), ((1, 35, 0), "FITS")]
)
def test_features_must_be_declared_from_1_36(version, expected):
    assert outcome(judged(restarting("p"), node("n"), server_version=version)) == expected


def test_a_template_keeps_its_declared_features():
    entry = group(devices=0)
    entry["node"]["status"]["declaredFeatures"] = [FEATURE]
    simulation = simulate(groups=[node_group(entry)])

    assert simulation.judge(decode(restarting("p")), simulation.add_node("gpu")).fits


@pytest.mark.parametrize(
    ("reason", "cpu", "fits"),
    [
        ("Deferred", "12", True),
        ("Deferred", "13", False),
        ("Infeasible", "22", True),
        ("Infeasible", "23", False),
    ],
)
def test_a_pod_level_resize_holds_the_larger_request(reason, cpu, fits):
    status = {"resources": {"requests": {"cpu": "8"}}, "allocatedResources": {"cpu": "10"}}
    status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    growing = pod("growing", nodeName="n", resources={"requests": {"cpu": "20"}}) | {"status": status}

    assert judged(pod("p", cpu=cpu), node("n"), growing).fits == fits
