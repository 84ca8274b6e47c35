import json
import subprocess
import sys

from tests.support.programs import ROOT, taintwise

EXAMPLE = ROOT / "examples/repair"


def test_the_example_is_due_and_needs_a_spare():
    done = taintwise(
        "repairs", "-f", EXAMPLE / "cluster.yaml", "--config", EXAMPLE / "config.yaml", "-o", "json"
    )

    [repair] = json.loads(done.stdout)["repairs"]
    assert (repair["node"], repair["state"], repair["pods"]) == ("gpu-a", "DUE", ["default/inference"])
    assert repair["steps"] == ["ORDER", "CORDON", "EVICT", "DELETE"]


def test_the_example_carries_the_repair_out():
    printed = subprocess.check_output([sys.executable, EXAMPLE / "run.py"], text=True, timeout=300)

    assert "deleted gpu-a" in " ".join(printed.split())
