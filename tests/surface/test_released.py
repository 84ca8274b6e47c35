"""Whatever was released is still there. `released.txt` is renewed at a release, and at no other time."""

import importlib
import shutil
from pathlib import Path

import click
import pytest

import taintwise
from tests.support.programs import ROOT
from tests.surface import declared
from tests.surface.served import served

RELEASED = set(Path(__file__).with_name("released.txt").read_text().splitlines())
SERVED = {fact for fact in RELEASED if fact.startswith(("metric ", "health /"))}


def breaks(released, today):
    """Facts may only be added. With requirements it is the reverse, except on what is new itself."""
    gone = {f"gone: {fact}" for fact in released - today if " requires " not in fact}
    demanded = {f"new: {fact}" for fact in today - released if fact.partition(" requires ")[0] in released}
    return sorted(gone | demanded)


def broken(checkout=ROOT):
    return breaks(RELEASED - SERVED, declared.declared(checkout))


def test_names_commands_keys_reports_rpcs_and_chart_values():
    assert broken() == []


def test_metrics_and_probes(control_plane, tmp_path):
    metrics = {fact.split()[1] for fact in SERVED if fact.startswith("metric ")}

    assert breaks(SERVED, served(control_plane, tmp_path, metrics)) == []


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (
            lambda self, group, *, objects=(): None,
            "gone: python taintwise.Client.get_template takes node_group",
        ),
        (lambda self, node_group, zone: None, "new: python taintwise.Client.get_template requires zone"),
        (None, "gone: python taintwise.Client.get_template"),
    ],
)
def test_a_changed_method_is_noticed(monkeypatch, method, expected):
    monkeypatch.setattr(taintwise.Client, "get_template", method)

    assert expected in broken()


def test_a_renamed_flag_is_noticed_and_an_added_one_is_allowed(monkeypatch):
    harness = importlib.import_module("taintwise.harness.__main__").main
    kept = [parameter for parameter in harness.params if "--scale" not in parameter.opts]
    monkeypatch.setattr(harness, "params", [*kept, click.Option(["--resize"])])

    assert broken() == ["gone: command harness takes --scale: text"]


def test_a_renamed_chart_value_is_noticed(tmp_path):
    chart = shutil.copytree(ROOT / "deploy/chart", tmp_path / "deploy/chart")
    for path in chart.glob("values.*"):
        path.write_text(path.read_text().replace("podLabels", "labelsOfPods"))

    assert "gone: chart .podLabels accepts object" in broken(tmp_path)
