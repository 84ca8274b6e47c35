"""Nodes, groups and rules."""

from datetime import UTC, datetime

import pytest

from taintwise_server.config.autoscaler_flags import wanted_flags
from taintwise_simulator.reports.doctor.diagnose import diagnose
from taintwise_simulator.reports.doctor.report import Facts, Fault, KnownMachine
from taintwise_simulator.templates.states import Assessment, NodeState
from tests.clients.cli.running import saved
from tests.simulator.reports.doctor.set_ups import assert_says, findings
from tests.support.engine import cluster_of, node_group
from tests.support.manifests import DRIVER, ROOM, device_class, gpus, group, node, resource_slice, rule, taint
from tests.support.programs import free_port

CHECKS = ("PROVIDER_IDS", "NODE_GROUPS", "RULES", "STARTING_NODES")
STARTUP = taint("startup-taint.cluster-autoscaler.kubernetes.io/driver")
NO_SELECTOR = rule("r") | {"spec": {"taint": taint("k")}}


def member(name, devices=8, **fields):
    return [node(name, group="gpu", **fields), *[resource_slice(name, gpus(devices))] * bool(devices)]


def broken_later():
    manifest, slice_ = member("b", ready="False")
    manifest["status"]["conditions"][0]["lastTransitionTime"] = "2026-02-01T00:00:00Z"
    return [manifest, slice_]


OBJECTS = {
    "healthy": ([], []),
    "no providerID": (member("b", providerID=""), ["ERROR without a providerID"]),
    "none outside the groups": ([node("b", providerID="")], []),
    "a shared providerID": (member("b", providerID="test://a"), ["ERROR a, b share one providerID"]),
    "an empty selector": ([rule("r")], ["ERROR every device of every driver"]),
    "no selector": ([NO_SELECTOR], ["ERROR has no deviceSelector"]),
    "a whole driver": ([rule("r", driver=DRIVER)], ["WARNING each new node of gpu"]),
    "a trial of that": ([rule("r", effect="None", driver=DRIVER)], []),
    "evictions anywhere": (
        [rule("r", effect="NoExecute", device="gpu-0")],
        ["WARNING evicts pods on any node"],
    ),
    "evictions in one pool": ([rule("r", effect="NoExecute", pool="a")], []),
    "an endless startup": (
        [rule("r", STARTUP["key"], device="gpu-0")],
        ["WARNING it is never lifted"],
    ),
    "a pool that is gone": ([rule("r", pool="z")], ["WARNING the pool z, which does not exist"]),
    "a startup taint stays": (member("b", taints=[STARTUP]), [f"ERROR startup taint {STARTUP['key']}"]),
    "on a young node": (member("b", taints=[STARTUP], since=datetime.now(UTC).isoformat()), []),
    "never ready": (member("b", ready="False"), ["ERROR b of gpu has never been ready"]),
    "ready once": (broken_later(), []),
    "a driver never came": (member("b", 0), [f"ERROR no complete pool from {DRIVER}"]),
}
GROUPS = {
    "no template": ([{"id": "x", "maxSize": 1}], ["ERROR it cannot scale up"]),
    "a GPU taint": (
        [group("x", devices=0, taints=[taint("nvidia.com/gpu")])],
        ["WARNING taint nvidia.com/gpu"],
    ),
    "a telling id": ([group("gpu-big", devices=0)], ["WARNING its id suggests some"]),
    "a device plugin": ([group("gpu-big", devices=0, room=ROOM | {"nvidia.com/gpu": "8"})], []),
    "plain machines": ([group("output", devices=0)], []),
    "none at all": ([], ["WARNING no node group"]),
}


@pytest.mark.parametrize("case", OBJECTS)
def test_objects(tmp_path, case):
    added, expected = OBJECTS[case]
    config = saved(tmp_path / "c.json", {"nodeGroups": [group()]})

    assert_says(
        findings(CHECKS, "--config", config, objects=[*member("a"), device_class(), *added]), *expected
    )


@pytest.mark.parametrize("case", GROUPS)
def test_groups(tmp_path, case):
    groups, expected = GROUPS[case]

    assert_says(
        findings(CHECKS, "--config", saved(tmp_path / "c.json", {"nodeGroups": groups}), objects=[node("a")]),
        *expected,
    )


def reading(attribute):
    expression = f"device.attributes['{DRIVER}'].{attribute}"
    return device_class() | {"spec": {"selectors": [{"cel": {"expression": expression}}]}}


@pytest.mark.parametrize(
    ("classes", "drivers", "expected"),
    [
        ([reading("model == 'a100'")], [DRIVER], []),
        (
            [reading("model == 'h100'")],
            [DRIVER],
            [f"ERROR selects a device of {DRIVER} in the template of gpu"],
        ),
        ([reading("type == 'gpu'")], [DRIVER], ["ERROR no claim for one can scale it up"]),
        ([device_class("other", "other.example.com"), device_class()], [DRIVER], []),
        ([device_class()], [DRIVER, "nic.example.com"], ["WARNING a device of nic.example.com"]),
        ([], [DRIVER], ["UNCHECKED no DeviceClass was read"]),
    ],
)
def test_a_template_whose_devices_no_class_selects(tmp_path, classes, drivers, expected):
    slices = [{"spec": {"driver": driver, "devices": gpus(2)}} for driver in drivers]
    config = saved(tmp_path / "c.json", {"nodeGroups": [group(resourceSlices=slices)]})

    assert_says(findings(CHECKS, "--config", config, objects=[node("a"), *classes]), *expected)


def test_no_cluster_is_no_pass():
    assert {found.split()[0] for check in CHECKS for found in findings([check]) or ["OK"]} == {"UNCHECKED"}


def test_a_back_end_that_is_away_is_a_finding_and_the_rest_is_still_checked(tmp_path):
    backend = {"kind": "grpc", "address": f"127.0.0.1:{free_port()}", "timeout": "200ms"}

    found = findings(
        CHECKS, "--config", saved(tmp_path / "c.json", {"backend": backend}), objects=[node("a"), rule("r")]
    )

    assert_says(
        found, "ERROR back end cannot be read", "ERROR empty selector", "UNCHECKED machines were not read"
    )


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (
            {"machines": [KnownMachine("gpu", "TEST://a", "a", True)]},
            ["'test://a', and its machine 'TEST://a'"],
        ),
        (
            {"machines": [KnownMachine("gpu", "cloud://1", "", True)]},
            ["no machine for them", "no Node: cloud://1"],
        ),
        ({"brakes": [Fault("gpu", "orders are paused")]}, ["orders are paused"]),
    ],
)
def test_what_only_a_back_end_knows(facts, expected):
    gpu = node_group(group(), nodes={"a": Assessment(NodeState.TYPICAL)})

    diagnosis = diagnose(cluster_of(*member("a"), groups=[gpu]), Facts(wanted_flags, **facts), [])

    found = [
        finding
        for finding in diagnosis.findings
        if finding.check in CHECKS and finding.severity != "UNCHECKED"
    ]
    assert all(words in finding.message for words, finding in zip(expected, found, strict=True))
