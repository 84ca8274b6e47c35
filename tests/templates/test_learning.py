import pytest

from tests.support.fleet import OneGroup
from tests.support.manifests import (
    DRIVER,
    ROOM,
    gpus,
    group,
    manifest,
    pod,
    resource_slice,
    rule,
    taint,
    workload,
)

MYSTERY = taint("example.com/mystery")


def test_labels_room_and_more_devices_come_from_the_newest_at_once():
    gpu = OneGroup(group(devices=4))
    gpu.join("old", 4)

    gpu.join("new", 8, labels={"generation": "2"}, room=ROOM | {"cpu": "16"})

    node = gpu.template.machine.node
    assert (gpu.device_count, node.labels["generation"], str(node.allocatable["cpu"])) == (8, "2", "16")
    assert gpu.template.learned_from == "new"


def test_fewer_devices_need_the_two_newest_to_agree():
    gpu = OneGroup(group())
    gpu.join("a", 8)

    counts = []
    for name, devices in (("b", 7), ("c", 4), ("d", 4), ("e", 8)):
        gpu.join(name, devices)
        counts.append(gpu.device_count)

    assert counts == [8, 8, 4, 8]


def test_fewer_device_plugin_gpus_need_the_same_agreement():
    gpu = OneGroup(group(devices=0, room=ROOM | {"nvidia.com/gpu": "8"}))

    counts = []
    for name in "ab":
        gpu.join(name, 0, room=ROOM | {"nvidia.com/gpu": "4"})
        counts.append(str(gpu.template.machine.node.allocatable["nvidia.com/gpu"]))

    assert counts == ["8", "4"]


@pytest.mark.parametrize("sick", [{"taints": [MYSTERY]}, {"devices": gpus(8, taints=[MYSTERY], tainted=1)}])
def test_a_new_lasting_taint_needs_the_two_newest_to_agree(sick):
    gpu = OneGroup(group())

    gpu.join("a", **sick)
    assert gpu.taint_keys == []
    assert [(d.action, d.cause, d.source) for d in gpu.template.decisions] == [
        ("DROPPED", "UNCONFIRMED", "a")
    ]

    gpu.join("b", **sick)
    assert gpu.taint_keys == ["example.com/mystery"]

    gpu.join("c")
    assert gpu.taint_keys == []


def test_one_node_cannot_spread_a_known_taint_over_more_devices():
    gpu = OneGroup(group(devices=gpus(8, taints=[MYSTERY], tainted=1)))

    gpu.join("a", gpus(8, taints=[MYSTERY]))

    assert gpu.taint_keys == ["example.com/mystery"]


def test_with_no_template_one_node_is_enough_but_health_taints_are_not_inherited():
    gpu = OneGroup()
    assert gpu.template is None

    gpu.join("a", gpus(2, taints=[taint("gpu.nvidia.com/xid")]), taints=[MYSTERY])
    gpu.put(rule("repair", pool="a"))

    assert (gpu.device_count, gpu.taint_keys) == (2, ["example.com/mystery"])


def test_a_learned_taint_expires_a_day_after_it_was_last_seen_and_a_declared_one_never():
    taints = [taint("nvidia.com/gpu"), MYSTERY]
    gpu = OneGroup(group(taints=taints[:1]))
    for name in "ab":
        gpu.join(name, taints=taints)
    gpu.wait(days=3)
    assert len(gpu.taint_keys) == 2
    for name in "ab":
        gpu.remove("Node", name)

    gpu.wait(hours=23)
    assert len(gpu.taint_keys) == 2
    gpu.wait(hours=2)
    assert gpu.taint_keys == ["nvidia.com/gpu"]
    assert ("example.com/mystery", "EXPIRED") in [(d.key, d.cause) for d in gpu.template.decisions]


@pytest.mark.parametrize(
    "unfit",
    [
        {"ready": "False"},
        {"unschedulable": True},
        {"taints": [taint("ToBeDeletedByClusterAutoscaler")]},
        {"taints": [taint("readiness.k8s.io/fabric")]},
    ],
)
def test_nothing_is_learned_from_a_node_that_is_not_fit(unfit):
    gpu = OneGroup(group())

    gpu.join("a", 16, **unfit)

    assert (gpu.device_count, gpu.template.learned_from) == (8, "")


def test_only_complete_pools_of_the_newest_generation_are_learned():
    gpu = OneGroup(group())
    gpu.join("a", 8)
    gpu.wait(minutes=10)

    gpu.put(resource_slice("a", gpus(16), name="first-half", generation=2, slice_count=2))
    assert gpu.device_count == 8

    gpu.put(resource_slice("a", [{"name": "spare"}], name="second-half", generation=2, slice_count=2))
    assert gpu.device_count == 17


def test_a_changed_declaration_forgets_and_then_learns_only_from_newer_nodes():
    gpu = OneGroup(group())
    gpu.join("old", 16)

    gpu.declare(group(devices=4))
    assert (gpu.device_count, gpu.template.learned_from) == (4, "")

    gpu.join("new", 6)
    assert gpu.device_count == 6


def test_what_was_learned_outlasts_the_nodes():
    gpu = OneGroup()
    gpu.join("a", 4)

    gpu.remove("Node", "a")
    gpu.wait(days=30)

    assert gpu.device_count == 4


def test_static_pods_come_off_the_allocatable():
    gpu = OneGroup(group())
    gpu.join("a")

    gpu.put(pod("proxy", {"annotations": {"kubernetes.io/config.mirror": "1"}}, cpu="1500m", nodeName="a"))
    gpu.put(pod("work", cpu="4", nodeName="a"))

    status = gpu.template.machine.node.status
    assert (str(status.allocatable["cpu"]), str(status.allocatable["pods"])) == ("30500m", "109")
    assert str(status.capacity["cpu"]) == "32"


@pytest.mark.parametrize(("result", "held"), [({}, 1), ({"adminAccess": True}, 0), ({"shareID": "1"}, 0)])
def test_a_device_that_a_daemon_set_holds_is_tainted_for_as_long_as_the_set_exists(result, held):
    gpu = OneGroup(group(), workload("DaemonSet", "agent"))
    gpu.join("a")
    owner = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}
    results = [{"driver": DRIVER, "pool": "a", "device": "gpu-3", **result}]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"name": "agent-a"}]}

    gpu.put(pod("agent-a", owner, nodeName="a", resourceClaims=[{"name": "gpu", "resourceClaimName": "c"}]))
    assert gpu.taint_keys == []
    gpu.put(manifest("ResourceClaim", "c", {"namespace": "default"}, status=status))
    gpu.fleet.node_groups()
    gpu.join("b")

    assert [(d.device, d.source) for d in gpu.template.decisions] == [("gpu-3", "default/agent")] * held
    assert gpu.state("a") == gpu.state("b") == "TYPICAL"
    gpu.remove("DaemonSet", "default/agent")
    assert gpu.taint_keys == []
