"""Small clusters as they occur in use, through the command line. The right answers are model-labelled."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.clients.cli.running import answer

FIELD = Path(__file__).parent / "field"
# The nodes to add, the verdict on every pod, and the label that a warning must name.
CASES = {
    "boot-taint-one-node": (0, "NEEDS_NODES", None),
    "boot-taint-two-nodes": (1, "NEEDS_NODES", None),
    "plugin-not-started": (0, "NEEDS_NODES", None),
    "plugin-not-started-template": (1, "NEEDS_NODES", None),
    "sick-plugin-learned": (1, "NEEDS_NODES", None),
    "sick-plugin-two-nodes": (2, "NEEDS_NODES", None),
    "slow-dra-driver": (0, "NEEDS_NODES", None),
    "odd-newest-mig": (2, "NEEDS_NODES", None),
    "odd-newest-size": (2, "NEEDS_NODES", None),
    "label-clique": (3, "NEEDS_NODES", "nvidia.com/gpu.clique"),
    "label-compute-domain": (2, "NEEDS_NODES", None),
    "label-on-one-node": (0, "CANNOT_FIT", "example.com/canary"),
    "label-placement": (0, "CANNOT_FIT", "example.com/rack"),
    "label-zones": (0, "CANNOT_FIT", "topology.kubernetes.io/zone"),
    "daemonset-limit-range": (4, "NEEDS_NODES", None),
    "daemonset-vpa": (3, "NEEDS_NODES", None),
}


def timestamp(ago):
    return f"{datetime.now(UTC) - timedelta(minutes=int(ago[1])):%Y-%m-%dT%H:%M:%SZ}"


def planned(tmp_path, case, settings=""):
    cluster, config = tmp_path / "cluster.yaml", tmp_path / "config.yaml"
    cluster.write_text(re.sub(r"\$\{(\d+)m ago\}", timestamp, (FIELD / case / cluster.name).read_text()))
    config.write_text(settings + (FIELD / case / config.name).read_text())
    return answer("plan", "-f", cluster, "--config", config)


@pytest.mark.parametrize("case", sorted(folder.name for folder in FIELD.iterdir()))
def test_the_plan(tmp_path, case):
    nodes, verdict, label = CASES[case]

    plan = planned(tmp_path, case)

    assert sum(scale_up["nodes"] for scale_up in plan["scaleUps"]) == nodes
    assert {pod["verdict"] for pod in plan["pods"]} == {verdict}
    assert [warning.split()[1] for warning in plan["warnings"]] == ([label] if label else [])


def test_files_follow_the_configured_allowance(tmp_path):
    plan = planned(tmp_path, "slow-dra-driver", "maxNodeStartupTime: 7m\n")

    assert [scale_up["nodes"] for scale_up in plan["scaleUps"]] == [1]
