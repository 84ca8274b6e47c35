"""The API server goes away, or comes back serving something else."""

import asyncio

import pytest

from taintwise_server.cache.live import ESSENTIAL
from taintwise_server.common.errors import ClusterError
from taintwise_simulator.objects.claims import ResourceClaimTemplate
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Namespace
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import ResourceSlice
from tests.support import manifests as m
from tests.support.live import healed, live_cluster, stale_kinds, until


async def restart(plane, **served):
    config = ",".join(f"resource.k8s.io/{version}={str(on).lower()}" for version, on in served.items())
    await asyncio.to_thread(plane.restart_api_server, f"--runtime-config={config}")


async def test_start_waits_for_the_server_and_says_why(relay, caplog):
    relay.cut()
    async with live_cluster(relay.kubeconfig, start=False) as cluster:
        starting = asyncio.create_task(cluster.start())
        await until(lambda: f"Node: GET {relay.url}" in caplog.text, "the reason to be logged")
        assert stale_kinds(cluster) == set(ESSENTIAL)
        assert not starting.done()
        relay.restore()
        await asyncio.wait_for(starting, 60)
        assert "default" in cluster.store.of(Namespace)
        assert cluster.faults() == []


async def test_listing_once_does_not_wait(relay):
    relay.cut()
    with pytest.raises(ClusterError, match=relay.url):
        async with live_cluster(relay.kubeconfig, watch=False):
            pass


async def test_silence_makes_the_store_stale_until_a_new_connection_works(control_plane, relay):
    async with live_cluster(relay.kubeconfig, watch_length=1, silence_margin=1, list_timeout=2) as cluster:
        relay.go_silent()
        control_plane.api.create(m.node("unheard"))
        await until(lambda: {"Node", "Pod"} <= stale_kinds(cluster), "stale faults")
        assert cluster.freshness()["Node"] > 1
        relay.cut()  # spares us the half minute that a discovery request waits
        relay.restore()
        await healed(cluster)
        await until(lambda: "unheard" in cluster.store.of(Node), "the missed node")


async def test_a_killed_server_comes_back_without_rules_and_then_with_them(control_plane):
    control_plane.api.create(m.node("kept"), m.rule("freeze"))
    async with live_cluster(control_plane.kubeconfig) as cluster:
        changes, rules = [], cluster.store.of(DeviceTaintRule)
        cluster.store.subscribe(Node, lambda old, new: old and changes.append(old.name))
        control_plane.processes["kube-apiserver"].stop()
        await until(lambda: stale_kinds(cluster) == set(ESSENTIAL), "every essential kind to be stale")
        assert "freeze" in rules

        await restart(control_plane, v1alpha3=False)
        await healed(cluster)
        assert not rules
        async with live_cluster(control_plane.kubeconfig) as newcomer:
            assert (newcomer.faults(), newcomer.store.of(DeviceTaintRule)) == ([], {})

        await restart(control_plane, v1alpha3=True)
        await until(lambda: "freeze" in rules, "the rule to return")
        control_plane.api.create(m.node("later"))
        await until(lambda: "later" in cluster.store.of(Node), "a new node")
        await healed(cluster)
        assert changes == []


async def test_the_v1beta1_device_api_is_read_and_written(control_plane):
    tainted = m.gpus(2, taints=[m.taint("example.com/hot")])
    control_plane.api.create(m.resource_slice("n", tainted, name="old"), m.claim_template("old"))
    async with live_cluster(control_plane.kubeconfig) as cluster:
        slices, templates = cluster.store.of(ResourceSlice), cluster.store.of(ResourceClaimTemplate)
        slice_spec, template_spec = slices["old"].spec, templates["default/old"].spec
        await restart(control_plane, v1=False, v1beta1=True, v1alpha3=True)
        await until(lambda: b'"basic"' in cluster.store.body(ResourceSlice, "old"), "the older layout")
        await healed(cluster)

        await cluster.create(m.resource_slice("n", tainted, name="new"))
        await cluster.create(m.claim_template("new"))
        await until(lambda: "new" in slices and "default/new" in templates, "the new objects")
        assert slices["old"].spec == slice_spec
        assert slices["new"].spec.devices[0].taints[0].key == "example.com/hot"
        assert templates["default/old"].spec == templates["default/new"].spec == template_spec

        await cluster.patch(ResourceSlice, "new", {"spec": {"devices": m.gpus(1)}})
        await until(lambda: len(slices["new"].spec.devices) == 1, "the patch")
        assert slices["new"].spec.devices[0].attributes == slice_spec.devices[0].attributes
