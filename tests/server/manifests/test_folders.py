import json

import pytest
import yaml

from taintwise_server.common.errors import InputError
from taintwise_server.manifests.objects import read_objects
from tests.support.manifests import node


def names_in(*sources):
    return [entry.obj.name for entry in read_objects([str(source) for source in sources])]


def test_a_folder_is_read_in_depth_whatever_its_files_are_called(save, tmp_path):
    save(yaml.safe_dump(node("a")), "a.YML")
    save(f"# saved\n---\n{yaml.safe_dump(node('b'))}".encode("utf-16"), "b.txt")
    save(json.dumps(node("c"), indent=2), "deeper/still/c")

    assert names_in(tmp_path) == ["a", "b", "c"]


def test_what_is_plainly_no_manifest_is_passed_over(save, tmp_path):
    save(yaml.safe_dump(node("a")), "a.yaml")
    save("# Notes\nRun this: [now\n\nkind: Node\n", "README.md")
    save(b"\x89PNG\r\n\x1a\n\x00", "diagram.png")
    save("nodeGroups: []", "taintwise.yaml")
    for name in (".git/old.yaml", "a.yaml~", "a.yaml.bak"):
        save(yaml.safe_dump(node("stale")), name)

    assert names_in(tmp_path) == ["a"]


@pytest.mark.parametrize(("name", "text"), [("a.yaml", "metadata: {name: a}"), ("a.txt", "kind: [Pod")])
def test_a_broken_manifest_in_a_folder_is_refused(save, tmp_path, name, text):
    save(text, name)

    with pytest.raises(InputError, match=f"{name}: line"):
        names_in(tmp_path)


def test_a_config_map_mount_gives_each_object_once(save, tmp_path):
    save(yaml.safe_dump(node("", ready="False") | {"metadata": {"generateName": "n-"}}), "..2026_02/nodes")
    save(yaml.safe_dump(node("stale")), "..2026_01/nodes")
    (tmp_path / "..data").symlink_to("..2026_02")
    (tmp_path / "nodes").symlink_to("..data/nodes")

    assert names_in(tmp_path, tmp_path / "nodes") == ["n-00001"]


def test_a_link_back_to_the_folder_is_not_followed(save, tmp_path):
    save(yaml.safe_dump(node("a")), "sub/a.yaml")
    (tmp_path / "sub" / "up").symlink_to(tmp_path)

    assert names_in(tmp_path) == ["a"]


def test_a_missing_file_is_named(tmp_path):
    (tmp_path / "gone.yaml").symlink_to("nowhere")

    with pytest.raises(InputError, match=r"gone\.yaml: cannot be read: No such file"):
        names_in(tmp_path)
