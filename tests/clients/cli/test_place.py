import json

import pytest

from tests.support.programs import ROOT, taintwise

EXAMPLE = ("--config", ROOT / "examples/topology/config.yaml", "-f", ROOT / "examples/topology/cluster.yaml")


def test_json():
    answer = json.loads(taintwise("place", "job/small", "--flavor", "gpu", *EXAMPLE, "-o", "json").stdout)
    assert (answer["fits"], answer["scaleUps"]) == (True, [])
    assert answer["domains"] == [{"values": ["gpu-c"], "count": 2}, {"values": ["gpu-d"], "count": 2}]


@pytest.mark.parametrize(
    ("name", "expected"), [("small", "r2 gpu-c 2 gpu-d 2"), ("large", "HOURLY COST rack-2 2 3 12.00")]
)
def test_the_table(name, expected):
    done = taintwise("place", f"Job/{name}", *EXAMPLE)
    assert done.returncode == 0
    assert expected in " ".join(done.stdout.split())
    assert "Kueue itself would admit" in done.stdout


@pytest.mark.parametrize(("gang", "message"), [("small", "not KIND/NAME"), ("job/none", "no Job named none")])
def test_bad_input(gang, message):
    done = taintwise("place", gang, *EXAMPLE)
    assert (done.returncode, message in done.stderr) == (2, True)
