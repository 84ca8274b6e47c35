"""A misspelt key gets a warning, wherever it was written."""

from tests.clients.cli.running import answer, saved
from tests.support.manifests import group, node, rule
from tests.support.server import Server

SLIP = rule("freeze", pol="a")
WARNING = "DeviceTaintRule freeze: spec.deviceSelector.pol: unknown key, so it is ignored; did you mean pool?"


def config_with_slip(folder):
    declared = group()
    device = declared["resourceSlices"][0]["spec"]["devices"][0]
    device["atributes"] = device.pop("attributes")
    return saved(folder / "config.json", {"nodeGroups": [declared]})


def test_in_a_file():
    assert WARNING in answer("plan", objects=[node("a"), SLIP])["warnings"]


def test_in_a_previewed_rule(tmp_path):
    assert WARNING in answer("preview", saved(tmp_path / "rule.json", SLIP), objects=[node("a")])["warnings"]


def test_in_the_configuration(tmp_path):
    [warning] = answer("groups", "--config", config_with_slip(tmp_path), objects=[node("a")])["warnings"]

    assert warning.startswith("node group gpu: resourceSlices[0]: spec.devices[0].atributes: unknown key")


def test_the_example_has_none():
    assert not any("unknown key" in warning for warning in answer("plan", "--example")["warnings"])


def test_a_server_logs_its_own_and_answers_with_those_of_a_request(tmp_path):
    with Server(tmp_path, "--config", config_with_slip(tmp_path), objects=[node("a")]) as server:
        warnings = answer("plan", "--server", server.address, objects=[SLIP])["warnings"]

    assert WARNING in warnings
    assert "did you mean attributes?" in server.process.log
