import pytest

from taintwise_simulator.dra.extended_resources import backing_classes, with_usable_extended_resources
from taintwise_simulator.objects.claims import DeviceClass
from tests.simulator.scheduling.cases import simulate
from tests.support.engine import cluster_of, decode, node_group
from tests.support.manifests import (
    DRIVER,
    ROOM,
    device_class,
    gpus,
    group,
    manifest,
    node,
    pod,
    resource_slice,
    rule,
    taint,
)

GPU = "example.com/gpu"
CLASS = device_class(extendedResourceName=GPU)


def asking(resource=GPU, **spec):
    return decode(pod("p", containers=[{"name": "c", "resources": {"requests": {resource: "2"}}}], **spec))


@pytest.mark.parametrize(
    ("wanting", "room", "version", "copies"),
    [
        (asking(), {}, None, 3),
        (asking(f"deviceclass.resource.kubernetes.io/{DRIVER}"), {}, None, 3),
        (asking("example.com/other"), {}, None, 0),
        (asking(), {GPU: "10"}, None, 5),
        (asking(), {GPU: "0"}, (1, 35, 0), 3),
        (asking(), {GPU: "0"}, (1, 34, 3), 0),
        (asking(initContainers=[{"name": "i", "resources": {"requests": {GPU: "1"}}}]), {}, (1, 36, 0), 3),
        (asking(initContainers=[{"name": "i", "resources": {"requests": {GPU: "1"}}}]), {}, (1, 35, 0), 2),
    ],
)
def test_a_class_backs_the_resource_unless_a_plugin_does(wanting, room, version, copies):
    devices = resource_slice("n", gpus(8, taints=[taint("sick")], tainted=2))
    simulation = simulate(node("n", room=ROOM | room), CLASS, devices, server_version=version)

    assert simulation.count_copies(wanting, "n") == copies


def test_the_newest_class_wins_and_then_the_first_by_name():
    def created(name, day):
        stamp = {"creationTimestamp": f"2026-01-0{day}T00:00:00Z"}
        return decode(manifest("DeviceClass", name, stamp, spec={"extendedResourceName": GPU}))

    assert (
        backing_classes({c.name: c for c in (created("a", 1), created("c", 2), created("b", 2))})[GPU] == "b"
    )


@pytest.mark.parametrize(
    ("entry", "rules", "expected"),
    [
        (group(), [], "8"),
        (group(), [rule("one", device="gpu-0")], "7"),
        (group(room=ROOM | {GPU: "8"}), [rule("all", driver=DRIVER)], "0"),
        (group(), [rule("another node", pool="gpu-0"), rule("harmless", effect="None")], "8"),
        (group(devices=0, room=ROOM | {GPU: "4"}), [rule("all")], "4"),
        (group(devices=0), [], "None"),
    ],
)
def test_a_templates_allocatable_counts_its_untainted_devices(entry, rules, expected):
    cluster = cluster_of(CLASS, *rules, groups=[node_group(entry)])

    status = with_usable_extended_resources(cluster.templates["gpu"], cluster.snapshot.of(DeviceClass)).status

    assert (str(status.allocatable.get(GPU)), str(status.capacity.get(GPU))) == (expected, expected)
