import pytest

from tests.support.fleet import OneGroup, member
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

GPU = "nvidia.com/gpu"
MYSTERY = taint("example.com/mystery")


def test_a_lone_node_adds_labels_and_devices_and_shows_the_true_room():
    gpu = OneGroup(group(devices=4))

    gpu.join("new", 8, labels={"generation": "2"}, room=ROOM | {"cpu": "16", "example.com/nic": "2"})

    assert (gpu.device_count, gpu.labels["generation"]) == (8, "2")
    assert (gpu.room("cpu"), gpu.room("example.com/nic")) == ("16", "2")
    assert (gpu.template.learned_from, gpu.state("new")) == ("new", "TYPICAL")


def test_a_lone_node_takes_nothing_away():
    gpu = OneGroup(group(labels={"pool": "gpu", "tier": "a", "disk": "ssd"}, room=ROOM | {GPU: "8"}))

    gpu.join("new", 4, labels={"tier": "b"}, room=ROOM | {GPU: "4"}, taints=[MYSTERY])
    gpu.occupy("new")

    assert (gpu.device_count, gpu.room(GPU), gpu.taint_keys) == (8, "8", [])
    assert (gpu.labels["tier"], gpu.labels["disk"], gpu.template.learned_from) == ("a", "ssd", "new")


CHANGES = {
    "more devices": ({"devices": 16}, lambda gpu: gpu.device_count == 16),
    "fewer devices": ({"devices": 4}, lambda gpu: gpu.device_count == 4),
    "other devices": ({"devices": gpus(8, model="t4")}, lambda gpu: "t4" in repr(gpu.template.machine)),
    "a label": ({"labels": {"generation": "2"}}, lambda gpu: "generation" in gpu.labels),
    "a label's value": ({"labels": {"pool": "new"}}, lambda gpu: gpu.labels["pool"] == "new"),
    "a label gone": ({"labels": {"pool": None}}, lambda gpu: "pool" not in gpu.labels),
    "memory": ({"room": ROOM | {"memory": "128Gi"}}, lambda gpu: gpu.room("memory") == "128Gi"),
    "a plugin": ({"room": ROOM | {GPU: "8"}}, lambda gpu: gpu.room(GPU) == "8"),
    "a node taint": ({"taints": [MYSTERY]}, lambda gpu: bool(gpu.taint_keys)),
    "a device taint": ({"devices": gpus(8, taints=[MYSTERY], tainted=1)}, lambda gpu: bool(gpu.taint_keys)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_among_several_nodes_a_change_and_its_reversal_need_the_two_newest(change):
    odd, is_taken = CHANGES[change]
    gpu, taken = OneGroup(group()), []

    for name, node in zip("abcdef", ({}, {}, odd, odd, {}, {}), strict=True):
        gpu.join(name, **node)
        gpu.occupy(name)
        gpu.wait(minutes=15)
        taken.append(is_taken(gpu))
        if name == "d":
            gpu.remove("Node", "a"), gpu.remove("Node", "b")

    assert taken == [False, False, False, True, True, False]


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize("change", CHANGES)
def test_with_no_history_one_odd_node_changes_nothing_whatever_its_age(change, position, is_declared):
    odd, is_taken = CHANGES[change]
    present = []
    for index, name in enumerate("abcd"):
        node = dict(odd) if index == position else {}
        devices = node.pop("devices", 8)
        present += [
            member(name, since=f"2026-01-0{index + 1}T00:00:00Z", **node),
            resource_slice(name, gpus(devices) if isinstance(devices, int) else devices),
            pod(f"work-{name}", claim="one-gpu", nodeName=name),
        ]

    gpu = OneGroup(group() if is_declared else None, *present)

    assert not is_taken(gpu)
    assert [gpu.state(name) for name in "abcd"] == [
        "ATYPICAL" if i == position else "TYPICAL" for i in range(4)
    ]


def test_an_odd_newest_node_does_not_keep_an_outdated_declaration_alive():
    gpu = OneGroup(
        group(),
        *(member(name, room=ROOM | {"cpu": cpu}) for name, cpu in zip("abc", "884", strict=True)),
        *(resource_slice(name, gpus(8)) for name in "abc"),
    )

    assert gpu.room("cpu") == "8"


@pytest.mark.parametrize("sick", [{"taints": [MYSTERY]}, {"devices": gpus(8, taints=[MYSTERY], tainted=1)}])
def test_the_template_says_why_it_lacks_a_taint_of_the_newest_node(sick):
    gpu = OneGroup(group())

    gpu.join("a", **sick)
    gpu.wait(minutes=5)

    assert [(d.action, d.cause, d.source) for d in gpu.template.decisions] == [
        ("DROPPED", "UNCONFIRMED", "a")
    ]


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
    gpu.registry.node_groups()
    gpu.join("b")

    assert [(d.device, d.source) for d in gpu.template.decisions] == [("gpu-3", "default/agent")] * held
    assert gpu.state("a") == gpu.state("b") == "TYPICAL"
    gpu.remove("DaemonSet", "default/agent")
    assert gpu.taint_keys == []
