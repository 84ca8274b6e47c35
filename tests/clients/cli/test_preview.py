import json

import pytest

from tests.support.manifests import rule
from tests.support.programs import ROOT, taintwise

FOLDER = ROOT / "examples/preview"
EXAMPLE = ("--config", FOLDER / "config.yaml", "-f", FOLDER / "cluster.yaml")


def test_the_table():
    shown = " ".join(taintwise("preview", FOLDER / "rule.yaml", *EXAMPLE).stdout.split())
    assert "default/serve-1 gpu-a at once fits node gpu-b" in shown
    assert "Nodes bought: 1 (without the rule: 0)" in shown
    assert "New nodes would not be tainted" in shown


@pytest.mark.parametrize(("output", "stream"), [("table", "stdout"), ("json", "stderr")])
def test_an_empty_selector_is_never_missed(output, stream):
    done = taintwise(
        "preview", "-", *EXAMPLE, "-o", output, stdin=json.dumps(rule("all", effect="NoExecute"))
    )
    assert done.returncode == 0
    assert "HAS AN EMPTY SELECTOR" in getattr(done, stream)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([FOLDER / "cluster.yaml"], "no DeviceTaintRule in"),
        (["none.yaml"], "none.yaml"),
        (["-", "-f", "-"], "not both"),
    ],
)
def test_bad_input(words, message):
    done = taintwise("preview", *words, *EXAMPLE)
    assert (done.returncode, message in done.stderr) == (2, True)
