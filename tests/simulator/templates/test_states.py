from datetime import timedelta

import pytest

from taintwise_server.config.schema import Config
from taintwise_simulator.objects.codec import convert
from tests.support.engine import NOW
from tests.support.fleet import OneGroup, member
from tests.support.manifests import (
    DRIVER,
    ROOM,
    gpus,
    group,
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
        (
            {"devices": gpus(8, uuid_prefix="own", taints=[taint("gpu.nvidia.com/unmonitored", "None")])},
            "TYPICAL",
            "",
        ),
        ({"taints": [LASTING, taint("example.com/hint", "PreferNoSchedule")]}, "TYPICAL", ""),
        ({"room": ROOM | {"memory": "255Gi"}}, "TYPICAL", ""),
        ({"room": ROOM | {"example.com/gone": "0"}}, "TYPICAL", ""),
        ({"labels": {"resource.nvidia.com/computeDomain": "1"}}, "TYPICAL", ""),
        (
            {"room": ROOM | {"memory": "200Gi"}},
            "ATYPICAL",
            "it offers 200Gi of memory, and the template 256Gi",
        ),
        ({"labels": {"pool": "other"}}, "ATYPICAL", "lacks the template's label pool=gpu"),
        ({"labels": {"pool": None}}, "STARTING", "waits for label pool"),
        (
            {"taints": [LASTING, taint("example.com/agent")]},
            "STARTING",
            "agent:NoSchedule, which the template lacks",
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


@pytest.mark.parametrize(("settings", "minutes"), [({}, 15), ({"maxNodeStartupTime": "40m"}, 40)])
@pytest.mark.parametrize("lack", [{"devices": 0}, {"taints": [BOOT]}, {"room": ROOM}])
def test_a_node_gets_its_allowance_and_is_then_atypical(lack, settings, minutes):
    room = ROOM | {"example.com/nic": "2"}
    gpu = OneGroup(group(room=room), **settings)
    gpu.join("a", **{"room": room, **lack})

    gpu.wait(minutes=minutes, seconds=-1)
    assert (gpu.state("a"), gpu.upcoming) == ("STARTING", 1)
    gpu.wait(seconds=1)
    assert (gpu.state("a"), gpu.upcoming) == ("ATYPICAL", 0)
    assert "run out of time to start, and still waits for" in gpu.reasons("a")


@pytest.mark.parametrize(("release", "state"), [("1.36", "STARTING"), ("1.37", "ATYPICAL")])
def test_a_groups_own_allowance_counts_where_the_autoscaler_can_be_told_of_it(release, state):
    gpu = OneGroup(group(options={"maxNodeStartupTime": "2m"}), autoscalerVersion=release)
    gpu.join("a", 0)

    gpu.wait(minutes=3)

    assert gpu.state("a") == state


def test_a_node_that_has_outrun_its_allowance_never_starts_again():
    gpu = OneGroup(group())
    gpu.join("a", 0)
    gpu.wait(minutes=15)
    assert gpu.state("a") == "ATYPICAL"

    gpu.registry.configure(convert({"maxNodeStartupTime": "1h"}, Config))
    gpu.put(resource_slice("a", gpus(8, taints=[BOOT])))
    assert gpu.state("a") == "ATYPICAL"

    gpu.put(resource_slice("a", gpus(8)))
    assert gpu.state("a") == "TYPICAL"


@pytest.mark.parametrize("lack", [{"labels": {"pool": None}}, {"taints": [taint("example.com/agent")]}])
@pytest.mark.parametrize("end", [lambda gpu: gpu.wait(seconds=1), lambda gpu: gpu.occupy("a")])
def test_labels_and_unknown_taints_are_awaited_for_five_minutes_or_until_a_pod_runs(lack, end):
    gpu = OneGroup(group())
    gpu.join("a", **lack)
    gpu.wait(seconds=299)
    assert gpu.state("a") == "STARTING"

    end(gpu)

    assert gpu.state("a") == "ATYPICAL"


def test_with_no_history_young_nodes_are_judged_by_what_older_ones_show():
    def born(minutes):
        return (NOW - timedelta(minutes=minutes)).isoformat()

    whole = {"room": ROOM | {"nvidia.com/gpu": "8"}, "labels": {"product": "h100"}}
    gpu = OneGroup(
        None,
        member("no-plugin", since=born(4), labels=whole["labels"]),
        member("whole", since=born(3), **whole),
        member("no-label", since=born(2), room=whole["room"]),
    )

    assert [gpu.state(name) for name in ("no-plugin", "whole", "no-label")] == [
        "STARTING",
        "TYPICAL",
        "STARTING",
    ]


@pytest.mark.parametrize(
    ("driver", "attribute", "form", "settings", "state"),
    [
        ("neuron.aws.com", "networkNodeLayer2", "string", {}, "TYPICAL"),
        ("neuron.aws.com", "resource.aws.com/devicegroup4_id", "string", {}, "TYPICAL"),
        ("gpu.amd.com", "deviceID", "string", {}, "ATYPICAL"),
        ("gpu.amd.com", "deviceID", "string", {"gpu.amd.com": ["deviceID"]}, "TYPICAL"),
        ("gpu.amd.com", "slot", "int", {"gpu.amd.com": ["gpu.amd.com/sl*"]}, "TYPICAL"),
        ("gpu.amd.com", "deviceID", "string", {"other.example.com": ["deviceID"]}, "ATYPICAL"),
    ],
)
def test_attributes_that_differ_by_machine(driver, attribute, form, settings, state):
    present = []
    for name, value in (("a", 71), ("b", 72)):
        devices = [{"name": "d", "attributes": {attribute: {form: value if form == "int" else str(value)}}}]
        present += [member(name), resource_slice(name, devices, driver=driver)]

    gpu = OneGroup(None, *present, perMachineAttributes=settings)

    assert gpu.state("b") == state
    assert ("71" in repr(next(gpu.template.machine.devices()))) == (state == "ATYPICAL")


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
        member("a", taints=[FABRIC], since=NOW.isoformat()),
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

    described = gpu.registry.node_groups()["gpu"]
    assert (described.upcoming, described.arriving) == (3, {"starting", "not-ready-yet"})

    gpu.wait(minutes=16)
    described = gpu.registry.node_groups()["gpu"]
    assert (described.upcoming, described.arriving) == (0, set())
