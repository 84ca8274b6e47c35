import pytest

from tests.support.fleet import OneGroup
from tests.support.manifests import (
    DRIVER,
    gpus,
    group,
    node,
    pod,
    readiness_rule,
    resource_slice,
    rule,
    taint,
)

BOOT = taint("startup-taint.cluster-autoscaler.kubernetes.io/boot")
FABRIC = taint("readiness.k8s.io/fabric")
LASTING = taint("nvidia.com/gpu")


def renamed_and_reversed(devices):
    return [device | {"name": f"card-{index}"} for index, device in enumerate(reversed(devices))]


@pytest.mark.parametrize(
    ("subject", "state", "reason"),
    [
        ({}, "TYPICAL", ""),
        ({"devices": renamed_and_reversed(gpus(8, uuid_prefix="own"))}, "TYPICAL", ""),
        ({"taints": [LASTING | {"timeAdded": "2026-01-01T00:00:00Z"}]}, "TYPICAL", ""),
        (
            {"taints": [LASTING, taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")]},
            "TYPICAL",
            "",
        ),
        ({"taints": [LASTING, taint("nvidia.com/gpu-error")]}, "ATYPICAL", "nvidia.com/gpu-error"),
        ({"taints": [LASTING, taint("example.com/audit")]}, "ATYPICAL", "example.com/audit"),
        ({"taints": []}, "ATYPICAL", "lacks the template's taint nvidia.com/gpu"),
        ({"ready": "Unknown"}, "ATYPICAL", "not ready"),
        ({"unschedulable": True}, "ATYPICAL", "cordoned"),
        ({"taints": [LASTING, taint("ToBeDeletedByClusterAutoscaler")]}, "ATYPICAL", "being deleted"),
        ({"devices": gpus(7, uuid_prefix="own")}, "ATYPICAL", "it has 7 devices"),
        ({"devices": gpus(8, uuid_prefix="own", model="t4")}, "ATYPICAL", "attributes"),
        (
            {"devices": gpus(8, uuid_prefix="own", taints=[taint("gpu.nvidia.com/xid")], tainted=1)},
            "ATYPICAL",
            "xid",
        ),
        ({"taints": [LASTING, BOOT]}, "STARTING", "boot:NoSchedule to be lifted"),
        ({"taints": [LASTING, BOOT | {"effect": "PreferNoSchedule"}]}, "STARTING", "boot"),
        ({"devices": gpus(8, uuid_prefix="own", taints=[BOOT])}, "STARTING", f"devices of {DRIVER}"),
        ({"devices": 0}, "STARTING", f"a complete pool from driver {DRIVER}"),
    ],
)
def test_a_node_beside_two_newer_healthy_ones(subject, state, reason):
    gpu = OneGroup(group(taints=[LASTING]), taints={"status": ["example.com/audit"]})

    gpu.join("subject", **{"devices": gpus(8, uuid_prefix="own"), "taints": [LASTING], **subject})
    for name in "ab":
        gpu.join(name, gpus(8, uuid_prefix=name), taints=[LASTING])

    assert gpu.state("subject") == state
    assert reason in gpu.reasons("subject")


def test_a_rule_on_one_pool_makes_its_node_atypical_and_a_driver_wide_one_does_not():
    gpu = OneGroup(group())
    gpu.join("a")
    gpu.join("b")

    gpu.put(rule("freeze", driver=DRIVER), rule("repair", "example.com/repair", pool="a"))
    assert (gpu.state("a"), gpu.state("b")) == ("ATYPICAL", "TYPICAL")

    gpu.remove("DeviceTaintRule", "repair")
    assert gpu.state("a") == "TYPICAL"


@pytest.mark.parametrize(
    ("selector", "state"), [({"pool": "a"}, "STARTING"), ({"driver": DRIVER}, "TYPICAL")]
)
def test_a_startup_taint_from_a_rule_counts_only_if_the_rule_names_the_pool(selector, state):
    gpu = OneGroup(group(), rule("warm", BOOT["key"], **selector))

    gpu.join("a")

    assert gpu.state("a") == state


def test_a_driver_gets_five_minutes():
    gpu = OneGroup(group())
    gpu.join("a", 0)

    gpu.wait(seconds=299)
    assert gpu.state("a") == "STARTING"
    gpu.wait(seconds=2)
    assert gpu.state("a") == "ATYPICAL"


def test_a_node_without_slices_has_not_shown_its_devices_free_of_startup_taints():
    gpu = OneGroup(group())
    gpu.join("a", 0)
    gpu.wait(minutes=10)
    assert gpu.state("a") == "ATYPICAL"

    gpu.put(resource_slice("a", gpus(8, taints=[BOOT])))

    assert gpu.state("a") == "STARTING"


def test_a_node_that_has_served_and_is_tainted_again_is_atypical():
    gpu = OneGroup(group(), readiness_rule())
    gpu.join("a", taints=[FABRIC])
    assert "condition FabricReady=True, for NodeReadinessRule fabric to lift" in gpu.reasons("a")

    gpu.edit("a", conditions={"FabricReady": "True"})
    assert gpu.state("a") == "TYPICAL"

    gpu.edit("a", conditions={"FabricReady": "False"}, taints=[FABRIC])
    assert gpu.state("a") == "ATYPICAL"


@pytest.mark.parametrize(
    ("spec", "state"),
    [
        ({}, "STARTING"),
        ({"dryRun": True}, "ATYPICAL"),
        ({"nodeSelector": {"matchLabels": {"other": "pool"}}}, "ATYPICAL"),
        ({"conditions": [{"type": "Broken", "requiredStatus": "False"}]}, "STARTING"),
        (
            {"conditions": [{"type": "Broken", "requiredStatus": "False", "defaultStatus": "False"}]},
            "ATYPICAL",
        ),
        (
            {"conditionPolicy": "anyOf", "conditions": [{"type": "Ready"}, {"type": "FabricReady"}]},
            "ATYPICAL",
        ),
    ],
)
def test_a_taint_that_the_readiness_controller_adds_late_is_still_a_first_one(spec, state):
    gpu = OneGroup(group(), readiness_rule(**spec))
    gpu.join("a")

    gpu.edit("a", taints=[FABRIC])

    assert gpu.state("a") == state


@pytest.mark.parametrize(
    ("metadata", "state"),
    [({}, "ATYPICAL"), ({"annotations": {"kubernetes.io/config.mirror": "1"}}, "STARTING")],
)
def test_with_no_history_a_node_that_runs_workloads_has_served(metadata, state):
    present = (
        node("a", group="gpu", taints=[FABRIC]),
        resource_slice("a", gpus(8)),
        pod("p", metadata, nodeName="a"),
    )

    assert OneGroup(group(), *present).state("a") == state


def test_upcoming_counts_orders_and_starting_nodes_until_nobody_counts_on_them():
    gpu = OneGroup(group())
    gpu.declare(group(), target=4)
    gpu.join("running")
    gpu.join("starting", taints=[BOOT])
    gpu.join("not-ready-yet", ready="False")

    described = gpu.fleet.node_groups()["gpu"]
    assert (described.upcoming, described.arriving) == (3, {"starting", "not-ready-yet"})

    gpu.wait(minutes=16)
    described = gpu.fleet.node_groups()["gpu"]
    assert (described.upcoming, described.arriving) == (1, set())
