"""Repair beside a stock autoscaler that removes idle nodes. Each situation has a group of its own."""

import json
import urllib.request

import pytest

from tests.server.controllers.repair.scene import SAFE, XID
from tests.support import manifests as m
from tests.support.ordinary_provider import OrdinaryProvider
from tests.support.programs import free_port, taintwise
from tests.support.rig import QUIET_LOOPS, simulated_group

pytestmark = pytest.mark.autoscaler

DEAD = [*m.gpus(8)[:5], *m.gpus(8, taints=[XID])[5:]]
ON = {"enabled": True, "after": "3s"}


def fixed(id_, size=1):
    return simulated_group(id_, initial=size, minSize=size, maxSize=size)


def occupy(rig, group):
    """Five busy GPUs keep the autoscaler from removing the node."""
    rig.deploy(5, group, nodeSelector={"pool": group})
    rig.wait_until_bound(5, group)


def set_safe_to_evict(rig, pod, value):
    rig.api.patch("Pod", pod["metadata"]["name"], {"metadata": {"annotations": dict.fromkeys(SAFE, value)}})


def cordoned(rig):
    return sorted(n["metadata"]["name"] for n in rig.api.list("Node") if n["spec"].get("unschedulable"))


def annotated(rig):
    return [n["metadata"]["name"] for n in rig.api.list("Node") if n["metadata"].get("annotations")]


def is_told(rig, node, what):
    return f"repair of {node}: {what}" in rig.server.process.log


def wait_until_told(rig, node, what):
    rig.wait_for(lambda: is_told(rig, node, what), f"{node}: {what}", 300)


def blockers(rig):
    report = json.loads(taintwise("repairs", "--server", rig.server.address, "-o", "json").stdout)
    blocked = (each for each in report["repairs"] if each["state"] == "BLOCKED")
    return {each["nodeGroup"]: each["reasons"][0]["code"] for each in blocked}


def test_it_replaces_only_the_nodes_that_it_should(rig):
    blocked = {
        "everywhere": "TooManyUnhealthy",
        "cordoned": "TakenOver",
        "gang": "RunningGang",
        **dict.fromkeys(["unsafe", "budget", "drain-rule"], "BlockedByPod"),
    }
    left_alone = (*blocked, "ruled", "harmless")
    groups = [simulated_group(initial=1, boot="8s"), fixed("idle"), fixed("everywhere", 2)]
    groups += map(fixed, left_alone[1:])
    drain_rule = {
        "name": "keep",
        "selector": {"matchLabels": {"app": "drain-rule"}},
        "outcome": "BLOCK_DRAIN",
    }
    metrics = f"127.0.0.1:{free_port()}"
    rig.serve(*groups, repair=ON, drain={"rules": [drain_rule]}, flags=["--metrics-listen", metrics])
    before = {group["id"]: rig.nodes(group["id"]) for group in groups}
    for group in ("gpu", "unsafe", "budget", "drain-rule"):
        occupy(rig, group)
    set_safe_to_evict(rig, rig.pods("unsafe")[0], "false")
    budget = {"selector": {"matchLabels": {"app": "budget"}}, "maxUnavailable": 0}
    rank = {"annotations": SAFE, "labels": {"jobset.sigs.k8s.io/jobset-name": "train"}}
    rig.api.create(
        m.manifest("PodDisruptionBudget", "budget", spec=budget),
        m.pod("rank", rank, nodeName=before["gang"][0]),
        m.rule("freeze", pool=before["ruled"][0]),
    )
    rig.api.patch("Node", before["cordoned"][0], {"spec": {"unschedulable": True}})
    rig.set_devices(
        before["harmless"][0], m.gpus(8, taints=[m.taint("gpu.amd.com/memory-partition-conflict")])
    )
    for node in (node for group in ("gpu", "idle", *blocked) for node in before[group]):
        rig.set_devices(node, DEAD)
    kept = {
        pod["metadata"]["uid"] for pod in rig.api.list("Pod") if pod["spec"]["nodeName"] != before["gpu"][0]
    }
    autoscaler = rig.autoscale(scale_down=True)

    # While this pod holds the repair up, the spare is idle for longer than the autoscaler allows.
    wait_until_told(rig, before["gpu"][0], "ordered a node")
    set_safe_to_evict(rig, holder := rig.pods("gpu")[0], "false")
    [spare] = rig.wait_for(lambda: rig.nodes()[1:], "the spare")
    autoscaler.wait_for_loops(2 * QUIET_LOOPS)
    set_safe_to_evict(rig, holder, None)
    rig.wait_for(lambda: rig.nodes() == [spare], "the sick node to go")
    wait_until_told(rig, before["idle"][0], "done")
    rig.wait_until_bound(5, "gpu")
    autoscaler.wait_for_loops(QUIET_LOOPS)

    assert (rig.bound("gpu"), rig.orders()) == ([spare] * 5, [1])
    assert (len(rig.nodes("idle")), rig.orders("idle")) == (1, [])
    assert rig.nodes("idle") != before["idle"]
    assert [rig.nodes(group) for group in left_alone] == [before[group] for group in left_alone]
    assert kept <= {pod["metadata"]["uid"] for pod in rig.api.list("Pod")}
    assert (cordoned(rig), annotated(rig), blockers(rig)) == (before["cordoned"], [], blocked)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{metrics}/metrics"
    ) as page:
        assert b'taintwise_repair_breaker_open{group="everywhere"} 1' in page.read()


def test_a_repair_that_cannot_go_on_undoes_only_what_is_ours(rig):
    slow = ("cordoned", "drained", "deleted")
    groups = [
        *(simulated_group(name, initial=1, boot="15s") for name in slow),
        simulated_group("recovers", initial=1, boot="8s"),
        simulated_group("sick-spare", initial=1, devices=DEAD),
        simulated_group("no-stock", initial=1, timing={"outOfStock": True}),
    ]
    rig.serve(*groups, repair=ON)
    old = {group["id"]: rig.nodes(group["id"])[0] for group in groups}
    for group, node in old.items():
        occupy(rig, group)
        rig.set_devices(node, DEAD)
    # This pod takes its time to end, so the node stays cordoned until its devices recover.
    lingering = rig.pods("recovers")[0]
    rig.api.patch("Pod", lingering["metadata"]["name"], {"metadata": {"finalizers": ["example.com/slow"]}})
    autoscaler = rig.autoscale(scale_down=True)

    for group in slow:
        wait_until_told(rig, old[group], "ordered a node")
    rig.plane.kubectl("cordon", old["cordoned"])
    rig.plane.kubectl("drain", old["drained"])
    rig.api.delete("Node", old["deleted"])
    wait_until_told(rig, old["recovers"], "evicted pods")
    set_safe_to_evict(rig, lingering, "false")  # or the autoscaler would remove the node
    rig.set_devices(old["recovers"], m.gpus(8))
    for node in old.values():
        wait_until_told(rig, node, "given up")
    for group in ("drained", "deleted"):
        rig.wait_for(
            lambda g=group: rig.nodes(g) * 5 == rig.bound(g), f"the pods of {group} to get the spare"
        )
    for group in ("cordoned", "sick-spare"):
        rig.wait_for(
            lambda g=group: f"group {g}: deleted" in rig.server.process.log,
            f"the autoscaler to remove the spare of {group}",
        )
    autoscaler.wait_for_loops(QUIET_LOOPS)

    assert {group: rig.orders(group) for group in old} == {group: [1] for group in old}
    for group in ("cordoned", "sick-spare", "no-stock"):
        assert (rig.nodes(group), rig.bound(group)) == ([old[group]], [old[group]] * 5)
    assert old["recovers"] in rig.nodes("recovers")
    assert (cordoned(rig), annotated(rig)) == ([old["cordoned"]], [])
    assert not [node for node in old.values() if is_told(rig, node, "deleted its machine")]
    assert blockers(rig).keys() == {"cordoned", "sick-spare", "no-stock"}


def test_behind_another_provider_it_outlives_a_kill_at_each_step_and_cannot_replace(rig):
    groups = [simulated_group(initial=1, boot="8s"), simulated_group("idle", initial=1)]
    provider = rig.enter_context(OrdinaryProvider(rig.plane.kubeconfig, groups))
    entries = [{"id": "gpu"}, {"id": "idle", "minSize": 1, "maxSize": 1}]
    rig.serve(*entries, repair=ON, backend=provider.config(pollInterval="1s"))
    [old], [idle] = rig.nodes(), rig.nodes("idle")
    occupy(rig, "gpu")
    autoscaler = rig.autoscale(scale_down=True)
    for node in (old, idle):
        rig.set_devices(node, DEAD)

    for step in ("will order", "ordered a node", "cordoned it", "evicted pods"):
        wait_until_told(rig, old, step)
        rig.server.restart()
    rig.wait_for(lambda: old not in rig.nodes(), "the sick node to go", 300)
    rig.server.restart()
    rig.wait_until_bound(5, "gpu")
    rig.wait_for(lambda: not annotated(rig), "the spare to be released")
    autoscaler.wait_for_loops(QUIET_LOOPS)

    assert (rig.bound("gpu"), provider.ordered("gpu"), cordoned(rig)) == (rig.nodes() * 5, 1, [])
    assert (rig.nodes("idle"), blockers(rig)) == ([idle], {"idle": "CannotReplace"})
