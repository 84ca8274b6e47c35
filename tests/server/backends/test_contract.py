"""What holds for every back end."""

import asyncio
import json
from functools import partial
from types import SimpleNamespace

import pytest

from taintwise_server.cache.source import SourceFault
from taintwise_server.common.errors import Grounds, InputError, Refused
from taintwise_server.groups.resize.guards import NodeRef
from taintwise_server.groups.resize.operations import Purpose
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from tests.support import manifests
from tests.support.cluster_api import GPU
from tests.support.infrastructure import mark_drained, occupy
from tests.support.live import until
from tests.support.programs import taintwise
from tests.support.runtimes import config_of, ref, refusal, running, seen, states, unregistered


@pytest.fixture(params=["simulated", "cluster-api", "grpc"])
def cloud(request, control_plane, api):
    """A group with the nodes gpu-0 and gpu-1. New machines get no Node."""
    entry = {"id": "gpu", "resourceSlices": manifests.group()["resourceSlices"]}
    cloud = SimpleNamespace(
        id="gpu", act=lambda: None, fail_launches=lambda _: asyncio.sleep(0), backend={"kind": request.param}
    )
    if request.param == "simulated":
        entry = manifests.group(simulated={"bootTime": "1h"})
        for name in ("gpu-0", "gpu-1"):
            node = manifests.node(name, group="gpu", providerID=f"taintwise://gpu/{name}")
            api.create(node, manifests.resource_slice(name, manifests.gpus(8)))
    elif request.param == "cluster-api":
        capi = request.getfixturevalue("capi")
        capi.running("gpu-0", "gpu-1")
        cloud.id, cloud.act = GPU, partial(capi.reconcile, boot=False)
    else:
        upstream = request.getfixturevalue("upstream")
        upstream.add("gpu-0"), upstream.add("gpu-1")
        cloud.backend, cloud.fail_launches = upstream.config(), partial(fail_launches, upstream)
    cloud.entry = entry | {"id": cloud.id, "minSize": 1, "maxSize": 5}
    cloud.config = {"backend": cloud.backend, "nodeGroups": [cloud.entry]}
    cloud.run = partial(running, control_plane.kubeconfig, **cloud.config)
    cloud.nodes = lambda: sorted(node["metadata"]["name"] for node in api.list("Node"))
    return cloud


async def fail_launches(upstream, runtime):
    """Where the cloud picks the victims, only an order that has failed can be withdrawn."""
    assert "is launching" in await refusal(runtime.scaler.decrease_target("gpu", -2))
    for instance in upstream.instances["gpu"][2:]:
        instance.status.errorInfo.errorCode = "NoCapacity"


async def settles(runtime, cloud, *expected):
    cloud.act()
    await until(lambda: states(runtime, cloud.id) == sorted(expected), f"instances {expected}")
    assert runtime.scaler.group(cloud.id).target_size == len(expected)


async def test_orders_show_at_once_and_can_be_taken_back_without_losing_a_node(cloud):
    async with cloud.run() as runtime:
        scaler = runtime.scaler
        assert "outside its bounds" in await refusal(scaler.increase(cloud.id, 4))
        await scaler.increase(cloud.id, 3)
        assert scaler.group(cloud.id).target_size == 5
        await settles(runtime, cloud, "RUNNING", "RUNNING", *["CREATING"] * 3)

        pending = next(i for i in scaler.group(cloud.id).instances if i.state.name == "CREATING")
        await scaler.delete(cloud.id, [unregistered(pending.id)])
        await settles(runtime, cloud, "RUNNING", "RUNNING", "CREATING", "CREATING")
        assert "removes none of them" in await refusal(scaler.decrease_target(cloud.id, -3))
        await cloud.fail_launches(runtime)
        await scaler.decrease_target(cloud.id, -2)
        await settles(runtime, cloud, "RUNNING", "RUNNING")
    assert cloud.nodes() == ["gpu-0", "gpu-1"]


async def test_only_the_named_machine_goes_however_often_it_is_named(cloud):
    async with cloud.run(nodeGroups=[cloud.entry | {"minSize": 0}]) as runtime:
        victim = ref(runtime, "gpu-1")
        deletions = (runtime.scaler.delete(cloud.id, [victim, victim]) for _ in range(3))
        assert (await asyncio.gather(*deletions, return_exceptions=True))[0] is None
        await settles(runtime, cloud, "RUNNING")
    assert cloud.nodes() == ["gpu-0"]


async def test_a_node_in_use_goes_only_once_it_is_drained(cloud, api):
    occupy(api, "gpu-1")
    api.create(manifests.node("foreign"))
    async with cloud.run() as runtime:
        idle, busy, foreign = (ref(runtime, name) for name in ("gpu-0", "gpu-1", "foreign"))
        for refs, why in [
            ([idle, busy], "Node gpu-1 is ready, was not drained by the autoscaler"),
            ([unregistered(busy.provider_id)], "such as default/on-gpu-1"),
            ([NodeRef(idle.provider_id, "gpu-1")], "providerID mismatch: the request names 'gpu-1'"),
            ([idle, foreign], "'foreign' is not in group"),
        ]:
            assert why in await refusal(runtime.scaler.delete(cloud.id, refs))
        await settles(runtime, cloud, "RUNNING", "RUNNING")

        await seen(runtime, mark_drained(api, "gpu-1"))
        assert "outside its bounds" in await refusal(runtime.scaler.delete(cloud.id, [idle, busy]))
        await runtime.scaler.delete(cloud.id, [busy])
        await settles(runtime, cloud, "RUNNING")
    assert cloud.nodes() == ["foreign", "gpu-0"]


async def test_a_replacement_takes_only_an_idle_machine_and_keeps_the_size(cloud, api):
    occupy(api, "gpu-0")
    async with cloud.run(nodeGroups=[cloud.entry | {"minSize": 2, "maxSize": 2}]) as runtime:
        busy, idle = (partial(runtime.scaler.replace, cloud.id, ref(runtime, n)) for n in ("gpu-0", "gpu-1"))
        if cloud.backend["kind"] == "grpc":
            assert "cannot replace" in await refusal(idle())
            return
        assert "such as default/on-gpu-0" in await refusal(busy())
        assert "changed its mind" in await refusal(idle(purpose=Purpose("", change_of_mind)))
        await settles(runtime, cloud, "RUNNING", "RUNNING")
        assert (await asyncio.gather(idle(), idle(), return_exceptions=True))[0] is None
        assert runtime.scaler.group(cloud.id).target_size == 2
        await settles(runtime, cloud, "RUNNING", "CREATING")
        assert "gpu-1" not in [i.node_name for i in runtime.scaler.group(cloud.id).instances]
    assert "gpu-0" in cloud.nodes()


def change_of_mind():
    raise Refused(Grounds.UNAVAILABLE, "it has changed its mind")


async def test_nothing_is_deleted_on_the_word_of_a_faulty_copy(cloud, api):
    async with cloud.run() as runtime:
        delete = partial(runtime.scaler.delete, cloud.id, [ref(runtime, "gpu-1")])
        await seen(runtime, mark_drained(api, "gpu-1"))
        runtime.source.faults = lambda: [SourceFault("Pod", "the watch is down", stale=True)]
        assert "the watch is down" in await refusal(delete())
        runtime.source.faults = list

        # The last of more than any message names.
        undecodable = {Node: {name: f"cannot decode Node {name}" for name in [*range(20), "gpu-1"]}}
        runtime.source.undecodable = lambda model: undecodable.get(model, {})
        assert "cannot decode Node gpu-1" in await refusal(delete())

        # A pod that we cannot read may run anywhere, but not on a node that has been drained.
        undecodable = {Pod: {"a/b": "cannot decode Pod a/b"}}
        assert "Pod a/b" in await refusal(runtime.scaler.delete(cloud.id, [ref(runtime, "gpu-0")]))
        await delete()
        await settles(runtime, cloud, "RUNNING")


async def test_a_dry_run_answers_and_changes_nothing(cloud, api):
    async with cloud.run(dry_run=True, calling=True) as runtime:
        await runtime.scaler.increase(cloud.id, 1)
        await runtime.scaler.delete(cloud.id, [ref(runtime, "gpu-1")])
        assert "outside its bounds" in await refusal(runtime.scaler.increase(cloud.id, 9))
        await settles(runtime, cloud, "RUNNING", "RUNNING")
    async with cloud.run() as runtime:
        await settles(runtime, cloud, "RUNNING", "RUNNING")
    assert cloud.nodes() == ["gpu-0", "gpu-1"]


async def test_a_new_configuration_applies_live_unless_it_needs_a_restart(cloud):
    slices = manifests.group(devices=manifests.gpus(2, taints=[manifests.taint("a/b")]))["resourceSlices"]
    entry = cloud.entry | {"maxSize": 7, "hourlyPrice": 3, "resourceSlices": slices}
    new = cloud.config | {"nodeGroups": [entry], "taints": {"status": ["a/b"]}}
    async with cloud.run() as runtime:
        with pytest.raises(InputError, match="autoscalerVersion needs a restart"):
            runtime.reconfigure(config_of(**new, autoscalerVersion="1.34"))
        assert runtime.scaler.group(cloud.id).max_size == 5

        runtime.reconfigure(config_of(**new))
        group, machine = runtime.scaler.group(cloud.id), runtime.registry.template(cloud.id).machine
        assert (group.max_size, group.hourly_price) == (7, 3)
        assert [device.taints for _, device in machine.devices()] == [(), ()]


def test_a_command_reads_the_groups_once_and_stores_nothing(cloud, control_plane, api, tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps(cloud.config))
    flags = ("--config", config, "--kubeconfig", control_plane.kubeconfig, "-o", "json")
    done = taintwise("template", cloud.id, *flags)
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout)["resourceSlices"][0]["spec"]["devices"]) == 8
    assert not [c for c in api.list("ConfigMap") if c["metadata"]["name"].startswith("taintwise")]
