"""Learned templates in ConfigMaps."""

from functools import partial

import pytest

from taintwise_server.events.recorder import config_map_name
from taintwise_server.groups.state.config_map_store import STATE_LABEL
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.objects.node import Node
from tests.support import manifests
from tests.support.cluster_api import CAPACITY, GPU
from tests.support.infrastructure import shut_down
from tests.support.live import service_account, until
from tests.support.runtimes import reviewed, running, seen

NAME, WHERE = config_map_name("gpu"), {"namespace": "kube-system"}


@pytest.fixture
def run(control_plane, api, monkeypatch):
    monkeypatch.setattr("taintwise_server.controllers.state.SECONDS_BETWEEN_WRITES", 0)
    return partial(running, control_plane.kubeconfig, nodeGroups=[manifests.group(devices=2)])


def add_node(api, name, devices, **options):
    api.create(manifests.resource_slice(name, manifests.gpus(devices)))
    return api.create(manifests.node(name, group="gpu", labels={"pool": "gpu"}, **options))


def stored(api):
    return [c for c in api.list("ConfigMap") if STATE_LABEL in c["metadata"].get("labels", {})]


def devices(runtime, group="gpu"):
    template = runtime.registry.template(group)
    return template and len(list(template.machine.devices()))


async def store(runtime):
    await reviewed(runtime)
    await reviewed(runtime)  # the first may have found an earlier write still under way


async def test_a_group_scales_from_zero_after_a_restart_with_nothing_declared(capi, api, run):
    run = partial(run, backend={"kind": "cluster-api"}, nodeGroups=[])
    capi.running("gpu-0", annotations={f"{CAPACITY}cpu": None, f"{CAPACITY}memory": None})
    async with run(calling=True) as runtime:
        learned = runtime.registry.template(GPU).machine
        await store(runtime)
    capi.patch("MachineDeployment", "gpu", {"spec": {"replicas": 0}})
    capi.reconcile()
    capi.annotate("MachineDeployment", "gpu", {"cluster.x-k8s.io/paused": ""})

    async with run() as runtime:
        capi.annotate("MachineDeployment", "gpu", {"cluster.x-k8s.io/paused": None})
        await until(lambda: devices(runtime, GPU) == 8, "the group to be found")
        assert runtime.registry.template(GPU).machine == learned
        await runtime.scaler.increase(GPU, 1)


@pytest.mark.parametrize("role", [{"calling": False}, {"calling": True, "dry_run": True}])
async def test_neither_a_standby_nor_a_dry_run_writes(api, run, role):
    add_node(api, "a", 8)
    async with run(**role) as runtime:
        await store(runtime)
        assert (devices(runtime), stored(api)) == (8, [])


async def test_it_is_written_only_on_a_real_change_and_not_too_often(api, run, monkeypatch):
    add_node(api, "a", 8)
    async with run(calling=True) as runtime:
        await store(runtime)
    [first] = stored(api)
    async with run(calling=True) as runtime:
        await seen(runtime, api.patch("Node", "a", {"metadata": {"annotations": {"beat": "1"}}}))
        await store(runtime)
        assert stored(api) == [first]

        monkeypatch.setattr("taintwise_server.controllers.state.SECONDS_BETWEEN_WRITES", 3600)
        for value in ("one", "two"):
            await seen(runtime, api.patch("Node", "a", {"metadata": {"labels": {value: "set"}}}))
            await store(runtime)
            state = stored(api)[0]["data"]["state.json"]
            assert ('"one":"set"' in state, '"two":"set"' in state) == (True, False)


async def test_a_standby_that_takes_over_keeps_what_the_leader_knew(api, run):
    add_node(api, "a", 8)
    async with run(calling=True) as leader:
        await store(leader)
        [early] = stored(api)
        shut_down(api, "a")
        add_node(api, "b", 16)
        await until(lambda: devices(leader) == 16, "the leader to learn")
        await store(leader)
    shut_down(api, "b")
    [late] = stored(api)

    api.patch("ConfigMap", NAME, {"data": early["data"]}, **WHERE)
    async with run() as standby:
        assert (devices(standby), len(standby.source.store.of(Node))) == (8, 0)
        api.patch("ConfigMap", NAME, {"data": late["data"]}, **WHERE)
        standby.leadership.note_call()
        await store(standby)
        await until(lambda: devices(standby) == 16, "the standby to follow")
        await store(standby)
    assert '"learnedFrom":"b"' in stored(api)[0]["data"]["state.json"]


@pytest.mark.parametrize(
    ("data", "why"), [({"format": "2"}, "its format is '2'"), ({"state.json": "{"}, "truncated")]
)
async def test_unreadable_state_is_reported_and_left_and_the_declaration_is_used(api, run, data, why):
    data = {"format": "1", "nodeGroup": "gpu", "state.json": '{"declaration": ""}'} | data
    metadata = WHERE | {"labels": {STATE_LABEL: "node-group"}}
    broken = api.create(manifests.manifest("ConfigMap", NAME, metadata, data=data))
    async with run(calling=True) as runtime:
        assert why in runtime.state.unreadable[f"kube-system/{NAME}"]
        assert devices(runtime) == 2
        await seen(runtime, add_node(api, "a", 8))
        await store(runtime)
        assert api.get("ConfigMap", NAME, **WHERE) == broken

        api.delete("ConfigMap", NAME, **WHERE)
        await until(lambda: not runtime.state.faults and stored(api), "the state to be written afresh")


@pytest.mark.parametrize("verbs", [["get"], ["list", "watch"]])
async def test_missing_rights_are_reported_and_stop_nothing(control_plane, api, verbs):
    groups = sorted({kind.group for kind in KINDS} - {""})
    rules = [
        {"apiGroups": groups, "resources": ["*"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs},
    ]
    kubeconfig = control_plane.write_kubeconfig(
        "few", {"token": service_account(control_plane, verbs[0], rules)}
    )
    async with running(kubeconfig, calling=True, nodeGroups=[manifests.group()]) as runtime:
        await until(lambda: "forbidden" in " ".join(runtime.state.faults), "the fault to show")
        await runtime.scaler.increase("gpu", 1)
