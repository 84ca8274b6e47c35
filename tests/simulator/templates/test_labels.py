"""Which labels a new node is promised."""

import pytest

from taintwise_simulator.reports.template import describe_template
from taintwise_simulator.scale_up.plan import plan
from tests.support.fleet import OneGroup
from tests.support.manifests import group, manifest, pod

RACK, ZONE, EBS = "example.com/rack", "topology.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"


def with_values(key, values):
    """A node for each character, oldest first. `-` lacks the label."""
    gpu = OneGroup(group())
    for index, value in enumerate(values):
        gpu.join(f"n{index}", labels={key: None if value == "-" else value})
        gpu.occupy(f"n{index}")
    return gpu


@pytest.mark.parametrize(
    ("values", "learned", "atypical"),
    [
        ("aabb", "b", [0, 1]),
        ("aaab", "a", [3]),
        ("aabaa", "a", [2]),
        ("aacbb", "b", [0, 1, 2]),
        ("---a", None, [3]),
        ("--a-", None, [2]),
        ("aaa-", "a", [3]),
        ("abc", "template-0", []),
        ("aabc", "template-0", []),
        ("aabbaa", "template-0", []),
        ("a-a-a", None, []),
    ],
)
def test_only_one_change_over_time_is_a_promise(values, learned, atypical):
    gpu = with_values(RACK, values)

    assert gpu.labels.get(RACK) == learned
    assert [index for index in range(len(values)) if gpu.state(f"n{index}") != "TYPICAL"] == atypical


def test_a_label_that_varies_is_not_awaited_nor_taken_from_the_last_node_left():
    gpu = with_values(RACK, "abc")
    gpu.join("new")
    assert gpu.state("new") == "TYPICAL"

    for name in ("new", "n0", "n1"):
        gpu.remove("Node", name)

    assert (gpu.labels.get(RACK), gpu.state("n2")) == (None, "TYPICAL")


def test_a_zone_that_varies_keeps_a_real_value_with_a_warning():
    gpu = with_values(ZONE, "abc")
    gpu.put(pod("p", cpu="32", nodeSelector={ZONE: "a"}))

    [warning] = describe_template(gpu.cluster(), "gpu").warnings
    assert f"label {ZONE} is not the same on all nodes of group gpu" in warning
    assert (gpu.labels[ZONE], gpu.to_buy(), plan(gpu.cluster()).warnings) == ("a", 1, (warning,))


def test_a_label_that_a_workload_causes_is_never_learned():
    key = "resource.nvidia.com/computeDomain"

    assert key not in with_values(key, "aa").labels


def bound_to(key, value):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    return (
        manifest(
            "PersistentVolume", "disk", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
        ),
        manifest("PersistentVolumeClaim", "data", {"namespace": "default"}, spec={"volumeName": "disk"}),
        pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    )


def zoned(zone):
    return OneGroup(group(labels={"pool": "gpu", ZONE: zone}))


@pytest.mark.parametrize(
    ("key", "zone", "wanted", "nodes"),
    [
        (EBS, "us-east-1a", "us-east-1a", 1),
        (EBS, "us-east-1a", "us-east-1b", 0),
        ("topology.gke.io/zone", "us-central1-a", "us-central1-a", 1),
        ("topology.disk.csi.azure.com/zone", "eastus-1", "eastus-1", 1),
        ("topology.disk.csi.azure.com/zone", "0", "", 1),
    ],
)
def test_an_empty_group_gets_a_known_csi_drivers_zone_label(key, zone, wanted, nodes):
    gpu = zoned(zone)
    assert key not in gpu.labels

    gpu.put(*bound_to(key, wanted))

    assert (key in gpu.labels, gpu.to_buy()) == (True, nodes)


def test_the_first_node_waits_for_that_label_and_shows_whether_it_comes():
    gpu = zoned("a")
    gpu.put(*bound_to(EBS, "a"))

    gpu.join("n", labels={ZONE: "a"})
    assert (gpu.reasons("n"), gpu.to_buy()) == (f"waits for label {EBS}", 0)

    gpu.wait(minutes=5)
    assert (EBS in gpu.labels, gpu.state("n"), gpu.to_buy()) == (False, "TYPICAL", 0)


def test_an_unknown_drivers_label_is_named_in_the_reason():
    gpu = zoned("a")
    gpu.put(*bound_to("topology.csi.example.com/zone", "a"))

    [planned] = plan(gpu.cluster()).pods

    assert planned.verdict == "CANNOT_FIT"
    assert "topology.csi.example.com/zone" in planned.reasons[0].message
