import json

import pytest

from tests.server.app.observed import ObservedServer
from tests.support.manifests import group, node, pod, taint
from tests.support.programs import eventually
from tests.support.view import NODES

CONFIG = {"nodeGroups": [group(taints=[taint("example.com/boot")])]}
HELD = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    objects = [node("a", group="gpu"), pod("job", {"labels": {"keep": "yes"}}, nodeName="a")]
    with ObservedServer(tmp_path_factory.mktemp("reload"), config=CONFIG, objects=objects) as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    edit(running, CONFIG)


def edit(server, config):
    applied = server.metric("reloads_total", area="configuration", result="applied")
    server.write_config(config)
    server.wait_for_reloads(applied + 1, area="configuration")


def bounds(server):
    return {group.id: group.maxSize for group in server.call("NodeGroups").nodeGroups}


def test_groups_and_taint_settings_follow_the_file(server):
    groups = [group(maxSize=3), group("new", taints=[taint("example.com/boot"), taint("example.com/own")])]

    edit(server, {"nodeGroups": groups, "taints": {"startup": ["example.com/boot"]}})

    assert bounds(server) == {"gpu": 3, "new": 10}
    assert server.template_taints("new") == ["example.com/own"]
    eventually(lambda: "restart the autoscaler with its new flags" in server.process.log, "the advice")
    assert "--startup-taint=example.com/boot" in (server.handover / "flags").read_text().splitlines()


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (json.dumps({"nodeGroups": [group(maxSize=-1)]}), "nodeGroups[0].maxSize"),
        (json.dumps(CONFIG)[:60], "cut short"),
        ("", "it is empty"),
        (json.dumps({"autoscalerVersion": "1.35"}), "autoscalerVersion needs a restart"),
        (None, "cannot be read"),
    ],
    ids=["invalid", "half", "empty", "fixed", "deleted"],
)
def test_a_bad_edit_keeps_the_old_configuration(server, text, why):
    assert server.metric("faults", area="configuration") == 0

    server.config_path.unlink() if text is None else server.config_path.write_text(text)

    [fault] = eventually(lambda: server.faults("configuration"), "the refusal").values()
    assert why in fault
    assert server.metric("faults", area="configuration") == 1
    assert bounds(server) == {"gpu": 10}
    assert server.probe("/readyz") == 200


def test_protection_is_turned_on_and_off(server):
    def is_held():
        server.refusal("Refresh")  # only the replica whose autoscaler calls may write
        return HELD in server.list(NODES)["items"][0]["metadata"].get("annotations", {})

    rule = {"name": "keep", "outcome": "BLOCK_DRAIN", "selector": {"matchLabels": {"keep": "yes"}}}
    assert not is_held()
    edit(server, CONFIG | {"drain": {"protectNodes": True, "rules": [rule]}})
    eventually(is_held, "the node to be held")
    edit(server, CONFIG | {"drain": {"protectNodes": False, "rules": [rule]}})
    eventually(lambda: not is_held(), "the node to be released")


def test_a_config_map_volume_is_followed(tmp_path):
    """The kubelet writes a new folder, and then swaps one link."""

    def publish(version):
        (tmp_path / f"..{version}").mkdir()
        (tmp_path / f"..{version}/config").write_text(json.dumps({"nodeGroups": [group(maxSize=version)]}))
        (tmp_path / "..new").symlink_to(f"..{version}")
        (tmp_path / "..new").replace(tmp_path / "..data")

    publish(1)
    (tmp_path / "config").symlink_to("..data/config")
    with ObservedServer(tmp_path, "--config", tmp_path / "config", objects=[]) as server:
        publish(2)

        eventually(lambda: bounds(server) == {"gpu": 2}, "the new bounds")
