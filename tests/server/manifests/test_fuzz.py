"""Any damage to a file gives objects or an InputError, never another exception."""

import copy
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from taintwise_server.common.errors import InputError
from taintwise_server.manifests.documents import read_single_document
from taintwise_server.manifests.objects import load_objects, read_objects
from taintwise_simulator.objects.codec import from_manifest
from tests.server.kube.protobuf import populated
from tests.simulator.objects.strategies import json_values, seeded
from tests.support import manifests

OLD_DEVICE = {"name": "gpu", "basic": {"capacity": {"memory": "80Gi"}}}
OLD_REQUESTS = [{"name": "gpu", "deviceClassName": "gpu", "count": 2}]
SAMPLES = [
    populated.node("n"),
    populated.pod("p") | {"status": populated.POD_STATUS},
    populated.local_slice("s"),
    manifests.resource_slice("n", [OLD_DEVICE]) | {"apiVersion": "resource.k8s.io/v1alpha3"},
    manifests.manifest("ResourceClaim", "c", spec={"devices": {"requests": OLD_REQUESTS}}),
    manifests.manifest("Namespace", "", {"generateName": "ml-", "labels": {}}),
    manifests.rule("r", driver="d"),
    manifests.workload("Deployment", "d", 2),
    {"apiVersion": "v1", "kind": "PodList", "items": [manifests.pod("p")]},
]
WRONG_VALUES = [None, True, -1, 1.5, "", "\x1b`", [], [None], {}, {"a": None}]
SYNTAX = [
    *"{}[]:,-#&*!|>'\"%@\t\n\\? ",
    "---",
    "<<: ",
    "&a ",
    "*a",
    "\ufeff",
    "\0",
    "\\ud800",
    '"\\U00110000"',
]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places_in(value[step], (*path, step))


def replaced(value, path, replacement):
    if not path:
        return replacement
    changed = copy.copy(value)
    changed[path[0]] = replaced(value[path[0]], path[1:], replacement)
    return changed


def check_outcome(load, label):
    try:
        loaded = load()
    except InputError as error:
        assert str(error).startswith(label) and str(error).isprintable()
    else:
        for entry in loaded:
            assert entry.obj.name and from_manifest(type(entry.obj), entry.manifest) == entry.obj


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["kind"])
def test_every_field_with_every_wrong_type(sample):
    for path in places_in(sample):
        for wrong in WRONG_VALUES:
            damaged = replaced(sample, path, wrong)
            check_outcome(lambda damaged=damaged: load_objects([damaged], "sample"), "sample")


@seeded(300)
@given(st.sampled_from(SAMPLES), st.data())
def test_a_damaged_copy_beside_the_original(sample, data):
    damaged = sample
    for _ in range(2):
        path = data.draw(st.sampled_from(list(places_in(damaged))))
        damaged = replaced(damaged, path, data.draw(json_values))

    check_outcome(lambda: load_objects([sample, damaged], "sample"), "sample")


@seeded(600)
@given(
    st.sampled_from([dump(sample).encode() for sample in SAMPLES for dump in (json.dumps, yaml.safe_dump)]),
    st.lists(
        st.tuples(st.integers(0, 5000), st.sampled_from(SYNTAX).map(str.encode) | st.binary(max_size=2)),
        max_size=4,
    ),
)
def test_damaged_text(file, text, damage):
    for position, replacement in damage:
        position %= len(text)
        text = text[:position] + replacement + text[position + 1 :]
    file.write_bytes(text)

    check_outcome(lambda: read_objects([str(file)]), str(file))


@seeded(300)
@given(json_values, st.sampled_from([json.dumps, yaml.safe_dump]))
def test_any_data_reads_as_it_was_written(file, value, dump):
    file.write_text(dump({"value": value}))

    assert read_single_document(file) == {"value": value}
