import pytest

from tests.support.engine import cluster_of, decode, node_group, patched
from tests.support.manifests import DRIVER, gpus, group, manifest, resource_slice, rule, taint

SLICE = decode(resource_slice("n1", gpus(2)))
NO_SELECTOR = manifest("DeviceTaintRule", "bare", spec={"taint": taint("example.com/freeze")})


def tainted(slices):
    return [device.name for slice_ in slices for device in slice_.spec.devices if device.taints]


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1alpha3"])
@pytest.mark.parametrize(
    ("selector", "on_the_node", "on_the_template"),
    [
        ({}, ["gpu-0", "gpu-1"], ["gpu-0", "gpu-1"]),
        ({"driver": DRIVER}, ["gpu-0", "gpu-1"], ["gpu-0", "gpu-1"]),
        ({"driver": "other.example.com"}, [], []),
        ({"device": "gpu-1"}, ["gpu-1"], ["gpu-1"]),
        ({"pool": "n1"}, ["gpu-0", "gpu-1"], []),
        ({"pool": "n2"}, [], []),
        ({"driver": DRIVER, "pool": "n1", "device": "gpu-0"}, ["gpu-0"], []),
    ],
)
def test_what_a_selector_reaches(version, selector, on_the_node, on_the_template):
    written = rule("r", **selector) | {"apiVersion": f"resource.k8s.io/{version}"}
    cluster = cluster_of(written, groups=[node_group(group(devices=2))])

    assert tainted([patched(SLICE, cluster.rules)]) == on_the_node
    assert tainted(cluster.templates["gpu"].machine.slices) == on_the_template
    assert cluster.rules.warnings == []


def test_a_rule_that_names_the_templates_own_pool_misses_it():
    groups = [node_group(group())]
    pool = cluster_of(groups=groups).templates["gpu"].machine.slices[0].spec.pool.name

    assert tainted(cluster_of(rule("r", pool=pool), groups=groups).templates["gpu"].machine.slices) == []


@pytest.mark.parametrize(
    ("server_version", "count"),
    [(None, 0), ((1, 34, 3), 2), ((1, 37, 0), 2), ((1, 37, 1), 0), ((1, 38, 0), 0)],
)
def test_an_absent_selector_follows_the_scheduler_and_is_warned_of(server_version, count):
    cluster = cluster_of(NO_SELECTOR, groups=[node_group(group(devices=2))], server_version=server_version)

    assert len(tainted([patched(SLICE, cluster.rules)])) == count
    assert len(tainted(cluster.templates["gpu"].machine.slices)) == count
    assert [warning.rule for warning in cluster.rules.warnings] == ["bare"]


def test_the_drivers_taints_come_first_and_nothing_is_merged():
    own = decode(resource_slice("n1", gpus(1, taints=[taint("example.com/freeze")])))
    rules = cluster_of(rule("a"), rule("b", effect="NoExecute", pool="n1")).rules

    [device] = patched(own, rules).spec.devices

    assert [t.effect for t in device.taints] == ["NoSchedule", "NoSchedule", "NoExecute"]


def test_devices_that_share_an_answer_do_not_lend_it_to_others():
    rules = cluster_of(
        rule("all", "a", driver=DRIVER), rule("one", "b", device="gpu-1"), rule("here", "c", pool="n2")
    ).rules

    def keys(driver, pool):
        return [
            "".join(t.taint.key for t in rules.taints_on(driver, pool, d) if t.source)
            for d in SLICE.spec.devices
        ]

    assert keys(DRIVER, "n1") == ["a", "ab"]
    assert keys("other.example.com", "n1") == ["", "b"]
    assert keys(DRIVER, "n2") == ["ac", "abc"]
