"""The configuration that the sidecar's Deployment mounts, here from files."""

import pytest

from tests.clients.cli.running import saved
from tests.simulator.reports.doctor.set_ups import assert_says, autoscaler, findings
from tests.support.manifests import manifest

CHECKS = ("NODE_GROUPS",)
BARE = "nodeGroups: [{id: bare, maxSize: 1}]"
NO_TEMPLATE = "ERROR the nodes of bare"
UNKNOWN = ("UNCHECKED cannot be read", "UNCHECKED without taintwise's configuration")


def installed(text, mount=None, volume=None, serve=()):
    deployment = autoscaler(serve=("--autoscaler-dir=/run/t", "--config", "/etc/t/c.yaml", *serve))
    pod = deployment["spec"]["template"]["spec"]
    pod["containers"][0]["volumeMounts"] = [{"name": "v", "mountPath": "/etc/t", **(mount or {})}]
    pod["volumes"] = [{"name": "v", **(volume or {"configMap": {"name": "ours"}})}]
    return [deployment, manifest("ConfigMap", "ours", data={"c.yaml": text, "other": BARE})]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (installed(BARE), [NO_TEMPLATE]),
        (installed("", {"mountPath": "/etc/t/c.yaml", "subPath": "other"}), [NO_TEMPLATE]),
        (
            installed(
                "", volume={"configMap": {"name": "ours", "items": [{"key": "other", "path": "c.yaml"}]}}
            ),
            [NO_TEMPLATE],
        ),
        (installed("nodeGrups: []"), ["ERROR ConfigMap default/ours: nodeGrups", UNKNOWN[1]]),
        (installed("a: ["), ["ERROR a server refuses", UNKNOWN[1]]),
        (installed(BARE, volume={"secret": {"secretName": "ours"}}), UNKNOWN),
        (installed(BARE)[:1], UNKNOWN),
    ],
)
def test_it_is_checked_without_being_named(objects, expected):
    assert_says(findings(CHECKS, objects=objects), *expected)


def test_the_sidecars_flags_count():
    found = findings(["AUTOSCALER_FLAGS"], objects=installed(BARE, serve=["--startup-taint=boot"]))

    assert_says(found, "WARNING --startup-taint=boot")


def test_a_named_one_that_differs_is_said_to(tmp_path):
    config = saved(tmp_path / "c.json", {"nodeGroups": [{"id": "bare", "maxSize": 2}]})

    found = findings(CHECKS, "--config", config, objects=installed(BARE))

    assert_says(found, NO_TEMPLATE, "WARNING ConfigMap default/ours differs from it in nodeGroups;")
