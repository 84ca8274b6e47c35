"""What the server passes to the engine equals what the engine would build from the objects."""

from dataclasses import replace

import pytest

from taintwise_simulator.objects.snapshot import Snapshot
from tests.support import manifests as m
from tests.support.engine import decode
from tests.support.fleet import OneGroup

# Each with the derived state that a what-if request must build again for it.
CHANGES = [
    (m.pod("p", nodeName="a"), set()),
    (m.pod("q", nodeName="b"), set()),
    (m.pod("waiting", nodeName="a"), set()),
    (m.pod("p", nodeName="a") | {"status": {"phase": "Succeeded"}}, set()),
    (m.resource_slice("a", m.gpus(2)), set()),
    (m.workload("DaemonSet", "agent", cpu="1"), {"templates"}),
    (m.rule("freeze", driver=m.DRIVER), {"rules", "templates"}),
]


def started():
    gpu = OneGroup(m.group(), m.pod("waiting"), m.pod("p", nodeName="a"), m.pod("q", nodeName="a"))
    gpu.join("a")
    return gpu


def derived(cluster):
    snapshot = cluster.snapshot
    pods = {node: sorted(pods, key=lambda pod: pod.key) for node, pods in snapshot.pods_by_node.items()}
    return pods, snapshot.slices_by_node, cluster.templates


def rebuilt(cluster):
    return replace(cluster, snapshot=Snapshot(cluster.snapshot.objects))


def test_it_follows_each_change_and_leaves_earlier_snapshots_alone():
    gpu = started()
    clusters = [gpu.cluster()]
    for manifest, _ in CHANGES:
        gpu.put(manifest)
        clusters.append(gpu.cluster())
    gpu.remove("Pod", decode(m.pod("q")).key)
    clusters.append(gpu.cluster())

    assert clusters[-1].templates["gpu"] is gpu.template
    assert list(clusters[-1].snapshot.pods_by_node) == ["a"]
    for cluster in clusters:
        assert derived(cluster) == derived(rebuilt(cluster))


@pytest.mark.parametrize(("manifest", "touched"), CHANGES)
def test_a_what_if_rebuilds_only_what_it_touches(manifest, touched):
    cluster = started().cluster()

    changed = cluster.with_objects([decode(manifest)])

    assert {n for n in ("rules", "templates") if getattr(changed, n) is not getattr(cluster, n)} == touched
    assert derived(changed) == derived(rebuilt(changed))
    assert derived(cluster) == derived(rebuilt(cluster))
