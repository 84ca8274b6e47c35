"""Tainted devices, and those of device plugins, in `devices` and `groups`."""

import pytest

from tests.clients.cli.running import answer, printed, saved
from tests.server.events.scene import running_on
from tests.support import manifests as m

GPU = "nvidia.com/gpu"


def owned(manifest, kind, name):
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return manifest


def plugin_node():
    node = m.node("p", group="gpu", room=m.ROOM | {GPU: "8", "vpc.amazonaws.com/pod-eni": "30"})
    node["status"]["allocatable"][GPU] = "7"
    containers = [{"name": "main", "image": "app", "resources": {"limits": {GPU: "2"}}}]
    return [node, m.pod("old-style", nodeName="p", containers=containers)]


def test_each_tainted_device_has_its_age_source_pod_and_owner():
    xid = m.taint("gpu.nvidia.com/xid") | {"timeAdded": m.LONG_AGO}
    claim, pod = running_on("a", "gpu-0")
    replica_set = owned(m.workload("ReplicaSet", "web-5d", 1), "Deployment", "web")
    replica_set["metadata"]["uid"] = "applied"
    objects = [
        *(m.node("a"), m.resource_slice("a", m.gpus(4, taints=[xid], tainted=1))),
        *(m.rule("repair", pool="a", device="gpu-1"), m.rule("note", effect="None", pool="a")),
        *(claim, owned(pod, "ReplicaSet", "web-5d"), replica_set, *plugin_node()),
    ]
    sick, ruled, plugin = (
        row.split() for row in printed("devices", "--tainted", objects=objects).splitlines()[1:4]
    )

    assert sick[:3] + sick[4:] == [
        "a",
        "gpu-0",
        "gpu.nvidia.com/xid:NoSchedule",
        m.DRIVER,
        "default/train",
        "Deployment/web",
    ]
    assert int(sick[3].removesuffix("d")) > 100
    assert ruled == ["a", "gpu-1", "example.com/freeze:NoSchedule", "-", "rule", "repair", "-", "-"]
    assert plugin == ["p", "1", "of", "8", "unhealthy", "-", GPU, "-", "-"]


def test_a_plugins_devices_are_mapped_and_its_network_interfaces_are_not():
    [node] = answer("devices", objects=plugin_node())["nodes"]
    table = printed("devices", objects=plugin_node())

    assert node["pluginDevices"] == [{"resource": GPU, "total": 8, "unhealthy": 1, "inUse": 2}]
    assert "8 devices on 1 node: 5 free, 2 in use, 1 unhealthy" in table and "##.....!" in table
    assert "5 free, 2 in use, 1 unhealthy" in printed("devices", "p", objects=plugin_node()).splitlines()[-1]
    assert answer("devices", "--driver", m.DRIVER, objects=plugin_node())["nodes"] == []


@pytest.mark.parametrize(("max_size", "status"), [(1, "AT_MAXIMUM"), (2, "AVAILABLE")])
def test_a_group_shows_its_status_its_priority_and_its_plugins_devices(tmp_path, max_size, status):
    entry = m.group(devices=0, labels={}, room=m.ROOM | {GPU: "8"}, maxSize=max_size, priority=5)
    config = ("--config", saved(tmp_path / "config.json", {"nodeGroups": [entry]}))
    [group] = answer("groups", *config, objects=plugin_node())["nodeGroups"]

    assert (group["status"], group["priority"]) == (status, 5)
    assert [group[key] for key in ("templatePluginDevices", "pluginDevices", "unhealthyPluginDevices")] == [
        8,
        8,
        1,
    ]
    assert "8, 1 unhealthy" in printed("groups", *config, objects=plugin_node())
