import json

from tests.support.programs import ROOT, taintwise

EXAMPLE = ("--config", ROOT / "examples/drain/config.yaml", "-f", ROOT / "examples/drain/cluster.yaml")


def test_json():
    done = taintwise("drain", "gpu-b", "gpu-c", *EXAMPLE, "-o", "json")
    assert [
        (node["node"], node["removable"], [(pod["pod"], pod["outcome"], pod["rule"]) for pod in node["pods"]])
        for node in json.loads(done.stdout)["nodes"]
    ] == [
        ("gpu-b", False, [("default/serve-3", "BLOCK_DRAIN", "no-checkpoint")]),
        ("gpu-c", True, [("scratch/shell", "DRAIN_OK", "scratch")]),
    ]


def test_the_table_names_the_rule_behind_a_refusal():
    done = taintwise("drain", "gpu-a", *EXAMPLE)
    assert done.returncode == 0
    assert "gpu-a: not removable" in done.stdout
    assert "from DeviceTaintRule firmware" in done.stdout


def test_an_unknown_node_is_bad_input():
    done = taintwise("drain", "gpu-z", *EXAMPLE)
    assert (done.returncode, done.stderr) == (2, "Error: there is no node named gpu-z\n")
