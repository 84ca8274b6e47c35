import json

import pytest

from taintwise_server.common.errors import ClusterError
from taintwise_simulator.objects.claims import ResourceClaimTemplate
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.objects.kueue import Topology
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Namespace, Pod
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import ResourceSlice
from tests.support import manifests as m
from tests.support.kube_api import path_of
from tests.support.live import healed, live_cluster, schemaless_crd, until


@pytest.mark.parametrize("watch", [True, False])
async def test_start_returns_with_a_complete_store(control_plane, watch):
    name, counts = f"first-{watch}".lower(), []
    control_plane.api.create(m.node(name), m.pod(name), m.rule(name), m.resource_slice(name, m.gpus(2)))
    async with live_cluster(control_plane.kubeconfig, watch=watch, progress=counts.append) as cluster:
        store = cluster.store
        assert f"default/{name}" in store.of(Pod)
        assert name in store.of(DeviceTaintRule)
        assert "default" in store.of(Namespace)
        assert len(store.of(ResourceSlice)[f"{name}-{m.DRIVER}"].spec.devices) == 2
        assert type(store.body(Node, name)) is bytes
        assert json.loads(store.body(Node, name))["status"] == control_plane.api.get("Node", name)["status"]
        assert store.server_version[:2] == (1, int(control_plane.api.request("GET", "/version")["minor"]))
        assert counts[-1] == sum(len(store.of(kind.model)) for kind in KINDS)
        assert cluster.faults() == []
        assert cluster.freshness().keys() == {kind.name for kind in KINDS}


async def test_writes_reach_the_cluster_and_then_the_store(control_plane):
    async with live_cluster(control_plane.kubeconfig) as cluster:
        pods = cluster.store.of(Pod)
        created = await cluster.create(m.manifest("Pod", "written", spec=m.pod_spec()))
        assert created["metadata"]["uid"] == control_plane.api.get("Pod", "written")["metadata"]["uid"]
        change = {
            "metadata": {"labels": {"a": "b"}, "resourceVersion": created["metadata"]["resourceVersion"]}
        }
        await cluster.patch(Pod, "default/written", change)
        await until(lambda: (pod := pods.get("default/written")) and pod.metadata.labels, "the patch")

        with pytest.raises(ClusterError, match="has been modified") as outdated:
            await cluster.patch(Pod, "default/written", change)
        with pytest.raises(ClusterError, match="already exists") as repeated:
            await cluster.create(m.pod("written"))
        assert outdated.value.status == repeated.value.status == 409

        await cluster.delete(Pod, "default/written")
        await until(lambda: "default/written" not in pods, "the deletion")
        await cluster.delete(Pod, "default/written")


async def test_create_takes_any_served_kind(control_plane):
    event = m.manifest("Event", "e", involvedObject={"kind": "Node", "name": "n"}, reason="Tested")
    async with live_cluster(control_plane.kubeconfig) as cluster:
        await cluster.create(event)
        await cluster.create(m.rule("newest") | {"apiVersion": "resource.k8s.io/v1"})
        with pytest.raises(ClusterError, match="does not serve Gadget"):
            await cluster.create(m.manifest("Gadget", "g"))
    assert control_plane.api.get("Event", "e")["reason"] == "Tested"
    assert control_plane.api.get("DeviceTaintRule", "newest")


@pytest.mark.parametrize(
    ("model", "key"), [(Node, ""), (Pod, "default/"), (Pod, "default/.."), (Pod, "bare")]
)
async def test_a_key_that_names_no_single_object_deletes_nothing(control_plane, model, key):
    async with live_cluster(control_plane.kubeconfig, start=False) as cluster:
        with pytest.raises(ClusterError, match=r"is not the (name|key)"):
            await cluster.delete(model, key)


async def test_a_failing_listener_stops_no_watch(control_plane, caplog):
    def fail(old, new):
        if (old or new).name.startswith("heard"):
            raise RuntimeError("a listener's own fault")

    async with live_cluster(control_plane.kubeconfig) as cluster:
        cluster.store.subscribe(Node, fail)
        control_plane.api.create(m.node("heard-1"))
        control_plane.api.delete("Node", "heard-1")
        control_plane.api.create(m.node("heard-2"))
        await until(lambda: "heard-2" in cluster.store.of(Node), "the event after the failures")
        assert "heard-1" not in cluster.store.of(Node)
        assert cluster.faults() == []
    assert "Node heard-2 failed, and is retried: RuntimeError: a listener's own fault" in caplog.text


async def test_an_undecodable_object_keeps_its_last_good_copy(control_plane):
    api, where = control_plane.api, {"api_version": "kueue.x-k8s.io/v1beta1"}

    def topology(name, label):
        return m.manifest(
            "Topology", name, apiVersion=where["api_version"], spec={"levels": [{"nodeLabel": label}]}
        )

    async with live_cluster(control_plane.kubeconfig) as cluster:
        topologies = cluster.store.of(Topology)
        api.create(schemaless_crd("kueue.x-k8s.io", "Topology", "topologies", "v1beta1"))
        await until(lambda: "topologies" in control_plane.kubectl("api-resources"), "the CRD to be served")
        api.create(topology("racks", "rack"))
        await until(lambda: topologies, "the new kind's first object")

        api.patch("Topology", "racks", topology("racks", 7), **where)
        api.create(topology("never-good", []), topology("rows", "row"))
        await until(lambda: "rows" in topologies, "the object after the bad ones")
        assert {name: it.spec.levels[0].node_label for name, it in topologies.items()} == {
            "racks": "rack",
            "rows": "row",
        }
        assert [(fault.kind, fault.stale) for fault in cluster.faults()] == [("Topology", False)] * 2
        assert "Topology racks: spec.levels[0].nodeLabel is 7" in cluster.faults()[0].message

        api.patch("Topology", "racks", topology("racks", "shelf"), **where)
        api.delete("Topology", "never-good", **where)
        await healed(cluster)
        assert topologies["racks"].spec.levels[0].node_label == "shelf"


@pytest.mark.parametrize(
    ("name", "value"),
    [("deep", "[" * 3000 + "]" * 3000), ("surrogate", r'"\ud800"')],
    ids=["deep", "surrogate"],
)
async def test_odd_driver_parameters_spoil_neither_a_watch_nor_a_list(control_plane, name, value):
    template = m.claim_template(name)
    template["spec"]["spec"]["devices"]["config"] = [
        {"opaque": {"driver": m.DRIVER, "parameters": {"a": "?"}}}
    ]
    body = json.dumps(template).replace('"?"', value).encode()
    async with live_cluster(control_plane.kubeconfig) as watching:
        control_plane.api.send("POST", path_of("ResourceClaimTemplate"), body)
        await until(lambda: f"default/{name}" in watching.store.of(ResourceClaimTemplate), "the event")
    async with live_cluster(control_plane.kubeconfig, watch=False) as listing:
        assert f"default/{name}" in listing.store.of(ResourceClaimTemplate)
