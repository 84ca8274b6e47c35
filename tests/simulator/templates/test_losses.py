"""When a template learns to have less, and when it forgets that."""

import pytest

from tests.support.fleet import OneGroup
from tests.support.manifests import ROOM, group, taint

GPU, FUSE = "nvidia.com/gpu", "example.com/fuse"
WHOLE = ROOM | {GPU: "8"}


@pytest.mark.parametrize(
    ("node", "requests", "expected"),
    [
        ({"devices": 4, "room": WHOLE}, None, (4, "8")),
        ({"devices": 0, "room": WHOLE}, {GPU: "1"}, (0, "8")),
        ({"devices": 8, "room": ROOM | {GPU: "4"}}, {GPU: "1"}, (8, "4")),
    ],
)
def test_nodes_that_never_got_all_their_devices_teach_that_once_pods_use_the_others(node, requests, expected):
    gpu = OneGroup(group(room=WHOLE))
    for name in "ab":
        gpu.join(name, **node)
        gpu.occupy(name, {"cpu": "1"})
    gpu.wait(minutes=15)
    assert (gpu.device_count, gpu.room(GPU)) == (8, "8")

    for name in "ab":
        gpu.occupy(name, requests)

    assert (gpu.device_count, gpu.room(GPU), gpu.state("a")) == (*expected, "TYPICAL")


def test_failed_nodes_do_not_hide_what_the_sound_ones_behind_them_show():
    gpu = OneGroup(group())
    for name, devices in zip("abcd", (8, 8, 0, 0), strict=True):
        gpu.join(name, devices)
    gpu.wait(minutes=15)

    for name in "ab":
        gpu.edit(name, labels={"driver": "570"})

    assert (gpu.labels["driver"], gpu.template.learned_from) == ("570", "b")


@pytest.mark.parametrize(
    ("declared", "requests", "left"),
    [({}, {"cpu": "1"}, "0"), ({}, {FUSE: "1"}, "4"), ({FUSE: "4"}, {"cpu": "1"}, "4")],
)
def test_an_uninstalled_plugin_is_forgotten_unless_it_is_declared_or_in_use(declared, requests, left):
    gpu = OneGroup(group(devices=0, room=ROOM | declared))
    for name in "ab":
        gpu.join(name, 0, room=ROOM | {FUSE: "4"})
        gpu.occupy(name, requests)

    for name in "ab":
        gpu.edit(name, room=ROOM | {FUSE: "0"})

    assert gpu.room(FUSE) == left


def test_a_loss_expires_a_day_after_it_was_last_seen_and_the_true_room_stays():
    def summary():
        return gpu.device_count, gpu.room(GPU), gpu.room("cpu"), gpu.labels.get("pool"), gpu.room("memory")

    gpu = OneGroup(group(room=WHOLE))
    for name in "ab":
        gpu.join(name, 4, room=ROOM | {GPU: "4", "cpu": "16", "memory": "250Gi"}, labels={"pool": None})
        gpu.occupy(name)
    gpu.wait(days=3)
    assert summary() == (4, "4", "16", None, "250Gi")
    for name in "ab":
        gpu.remove("Node", name)

    gpu.wait(hours=23)
    assert summary() == (4, "4", "16", None, "250Gi")
    gpu.wait(hours=2)
    assert summary() == (8, "8", "32", "gpu", "250Gi")


def test_with_nothing_declared_a_taint_contradicts_nothing_and_stays():
    gpu = OneGroup()
    gpu.join("a", taints=[taint(GPU)])
    gpu.remove("Node", "a")

    gpu.wait(days=30)

    assert gpu.taint_keys == [GPU]
