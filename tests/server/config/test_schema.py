import json

import pytest
import yaml
from jsonschema import Draft7Validator

from taintwise_server.common.errors import InputError
from taintwise_server.config import example
from taintwise_server.config.json_schema import config_schema
from taintwise_server.config.loader import ConfigSource
from tests.support.programs import ROOT, taintwise

EXAMPLES = [ROOT / example.CONFIG, ROOT / "deploy/compose/config.yaml", *ROOT.glob("examples/**/config.yaml")]


def test_the_shipped_file_is_what_the_command_prints():
    shipped = (ROOT / "deploy/config.schema.json").read_text()

    assert taintwise("schema").stdout == shipped, "run: taintwise schema > deploy/config.schema.json"
    Draft7Validator.check_schema(json.loads(shipped))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.parent.name)
def test_every_example_is_valid(path):
    Draft7Validator(config_schema()).validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("{newPodScaleUpDelay: 1h30.5m, brake: {usableWithin: 5\u00b5s}}", True),
        ("drain: {rules: [{name: a, outcome: BLOCK_DRAIN, selector: {matchLabels: {a: b}}}]}", True),
        ("newPodScaleUpDelay: 10 minutes", False),
        ("nodegroups: []", False),
        ("nodeGroups: [{maxSize: 1}]", False),
        ("nodeGroups: [{id: a, maxSize: -1}]", False),
        ("nodeGroups: [{id: a, maxSize: 1, options: {scaleDownUtilizationThreshold: 2}}]", False),
        ("backend: {kind: gce}", False),
        ("backend: {kind: aws, gpusVia: dra}", True),
        ("backend: {kind: aws, gpusVia: both}", False),
        ("autoscalerVersion: 1.36", False),
        ("drain: {rules: [{name: a, outcome: BLOCK, cel: 'true'}]}", False),
    ],
)
def test_the_schema_and_the_loader_agree(tmp_path, text, valid):
    (tmp_path / "config").write_text(text)
    try:
        loads = bool(ConfigSource(str(tmp_path / "config")).load())
    except InputError:
        loads = False

    assert (Draft7Validator(config_schema()).is_valid(yaml.safe_load(text)), loads) == (valid, valid)
