"""The chart works out the autoscaler's flags by itself, and they must be those that the server writes."""

from pathlib import Path

import pytest

from taintwise_server.common.listeners import Address
from taintwise_server.config import autoscaler_flags as flags
from taintwise_server.config.loader import ConfigSource
from taintwise_simulator.cluster.settings import Settings
from tests.deploy.chart import Release

POD_WIRING = flags.Wiring(
    Path("/run/taintwise/cloud-config.yaml"),
    Address("127.0.0.1", 8088),
    Path("/run/taintwise/tls.crt"),
    Path("/run/taintwise/kubeconfig"),
)
CHARTS_OWN = ["--namespace=taintwise", "--address=:8085"]
SKIPS = ("skipNodesWithCustomControllerPods", "skipNodesWithSystemPods", "skipNodesWithLocalStorage")
EVERYTHING = {
    "taints": {
        "startup": ["example.com/boot", "odd: #key"],
        "startupPrefixes": ["boot/"],
        "status": ["example.com/audit"],
        "statusPrefixes": ["audit/"],
    },
    "allowedSchedulerNames": ["a", "b"],
    "bypassedSchedulerNames": ["a", "b"],
    "expendablePodsPriorityCutoff": -2_000_000_000,
    "newPodScaleUpDelay": "1m30s",
    "maxNodeProvisionTime": "20m",
    "maxNodeStartupTime": "25m",
    "limits": {
        "maxNodesTotal": 20,
        "maxNodesPerScaleup": 5,
        "coresTotal": "8:640",
        "memoryTotal": 30_000_000,
        "gpuTotal": ["h100:0:64", "a100:0:0"],
    },
    "drain": {
        **dict.fromkeys(SKIPS, False),
        "minReplicaCount": 2,
        "blockingSystemPodDisruptionTimeout": "5m",
    },
}
DEFAULTS_SPELT_OUT = {
    "taints": None,
    "bypassedSchedulerNames": [],
    "expendablePodsPriorityCutoff": -10,
    "newPodScaleUpDelay": "0s",
    "maxNodeProvisionTime": "15m",
    "maxNodeStartupTime": "15m",
    "limits": {"maxNodesTotal": 0, "coresTotal": 0, "gpuTotal": []},
    "drain": {**dict.fromkeys(SKIPS, True), "minReplicaCount": 0, "blockingSystemPodDisruptionTimeout": "1h"},
}
SETTINGS = {
    "none": {},
    "all": EVERYTHING,
    "defaults": DEFAULTS_SPELT_OUT,
    "zero": {"expendablePodsPriorityCutoff": 0},
}


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("version", ["1.34.1", "1.35.0", "v1.36.1", "1.37.0"])
def test_the_rendered_flags_are_the_written_ones(tmp_path, version, settings):
    release = Release(SETTINGS[settings], autoscaler={"version": version})
    (tmp_path / "config").write_text(release.one("ConfigMap")["data"]["config.json"])

    written = flags.autoscaler_flags(ConfigSource(str(tmp_path / "config")).load(), POD_WIRING)

    assert release.autoscaler["args"] == written + CHARTS_OWN
    assert release.autoscaler["image"].endswith(f"/cluster-autoscaler:v{version.lstrip('v')}")


def test_the_comparison_covers_every_shared_setting():
    rendered = {flag[2:].partition("=")[0] for flag in Release(EVERYTHING).autoscaler["args"]}

    assert rendered >= flags._as_flags(Settings()).keys()
