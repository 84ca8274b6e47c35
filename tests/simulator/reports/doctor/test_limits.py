import pytest

from tests.clients.cli.running import answer, saved
from tests.simulator.reports.doctor.set_ups import assert_says, autoscaler, findings, good_flags

ALL = {
    "maxNodesTotal": 20,
    "maxNodesPerScaleup": 5,
    "coresTotal": "8:640",
    "memoryTotal": "0:4096",
    "gpuTotal": ["h100:0:64", "a100:0:0"],
}
TWENTY = {"limits": {"maxNodesTotal": 20}}
CASES = {
    "the flags that we write": (good_flags(limits=ALL), {"limits": ALL, "orderAhead": True}, []),
    "its defaults": (
        ["--max-nodes-total=0", "--cores-total=0:320000", "--max-nodes-per-scaleup=2000"],
        {},
        [],
    ),
    "only its own": (["--max-nodes-total", "9"], {}, ["WARNING set limits.maxNodesTotal to 9"]),
    "while we order ahead": (["--cores-total=8:64"], {"orderAhead": True}, ['ERROR coresTotal to "8:64"']),
    "a lower one": (["--max-nodes-total=9"], TWENTY | {"orderAhead": True}, ["ERROR can exceed it"]),
    "a higher one": (["--max-nodes-total=30"], TWENTY, ["WARNING give it --max-nodes-total=20"]),
    "only ours": ([], TWENTY, ["WARNING give it --max-nodes-total=20"]),
    "the last value": (["--max-nodes-total=9", "--max-nodes-total=20"], TWENTY, []),
    "a variable": (["--max-nodes-total=$(MOST)"], TWENTY, ["UNCHECKED from a variable"]),
    "another type of GPU": (
        ["--gpu-total=h100:0:8", "--gpu-total=a100:0:8"],
        {"limits": {"gpuTotal": ["h100:0:8"]}},
        ['WARNING add "a100:0:8" to limits.gpuTotal'],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_limits(tmp_path, case):
    flags, config, expected = CASES[case]

    found = findings(
        ["AUTOSCALER_FLAGS"], "--config", saved(tmp_path / "c.json", config), objects=[autoscaler(*flags)]
    )

    assert_says(found, *expected)


def test_init_turns_ordering_ahead_on_with_the_limits_that_it_finds():
    config = answer("init", objects=[autoscaler(flags=good_flags(limits=ALL))])

    assert (config["orderAhead"], config["limits"]) == (True, ALL)
