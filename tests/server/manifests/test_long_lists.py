"""A long JSON List is decoded a part at a time, with the same result."""

import json

import pytest

from taintwise_server.common.errors import InputError
from taintwise_server.manifests.documents import read_documents
from taintwise_server.manifests.objects import load_objects, read_objects
from taintwise_server.manifests.parsers import LONG_TEXT
from tests.support.manifests import pod

PODS = [pod(f"p{index}", {"annotations": {"a": "x" * (LONG_TEXT // 1000)}}) for index in range(1200)]
BARE = [{key: value for key, value in item.items() if key not in ("kind", "apiVersion")} for item in PODS]
TEXT = json.dumps({"apiVersion": "v1", "items": BARE, "kind": "PodList"})


def test_it_holds_the_same_objects(tmp_path):
    (tmp_path / "pods").write_text(TEXT)

    assert len(list(read_documents(str(tmp_path / "pods")))) > 1
    assert read_objects([str(tmp_path / "pods")]) == load_objects(PODS, "pods")


@pytest.mark.parametrize(
    ("sound", "damaged", "message"),
    [
        (
            '"name": "p1100"',
            '"name": "p1100", "uid": 7',
            "line 1, item 1101: Pod default/p1100: metadata.uid is 7",
        ),
        ('"name": "p1100"', '"name": "p1100", "name": "q"', 'the key "name" is there twice'),
        ('"kind": "PodList"', '"kind": "PodList", "items": []', 'the key "items" is there twice'),
        ('"kind": "PodList"}', '"kind": "PodL', "cut short"),
    ],
)
def test_its_faults_are_named_alike(tmp_path, sound, damaged, message):
    (tmp_path / "pods").write_text(TEXT.replace(sound, damaged))

    with pytest.raises(InputError, match=message):
        read_objects([str(tmp_path / "pods")])
