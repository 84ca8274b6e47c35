"""How the cluster-api back end finds and describes groups."""

from functools import partial

import pytest

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.api.services.provider_replies import instance_to_wire
from taintwise_server.app.ports import provider_service
from tests.support import manifests
from tests.support.cluster_api import CAPACITY, GPU, GROUP, INFRA_GROUP, MAX, MIN, ClusterApi
from tests.support.control_plane import ControlPlane
from tests.support.live import service_account, until
from tests.support.manual import role_rules
from tests.support.relay import Relay
from tests.support.runtimes import ref, refusal, running

BACKEND = {"kind": "cluster-api"}


@pytest.fixture
def run(control_plane):
    return partial(running, control_plane.kubeconfig, backend=BACKEND)


def infrastructure_template(capi, status):
    version = f"{INFRA_GROUP}/{capi.version}"
    capi.api.create(manifests.manifest("TestMachineTemplate", "gpu", apiVersion=version, status=status))


async def test_groups_are_found_by_the_autoscalers_annotations(capi, run):
    capi.running("gpu-0", annotations={MIN: None})
    capi.scalable("bare", kind="MachineSet", annotations={MIN: "2", MAX: "2"})
    capi.scalable("manual", annotations={MIN: None, MAX: None})
    capi.scalable("paused", annotations={f"{GROUP}/paused": "false"})
    capi.scalable("pool", kind="MachinePool")
    capi.scalable("elsewhere", cluster="another")
    backend = BACKEND | {"discovery": [{"namespace": "default", "clusterName": "work"}]}
    async with run(backend=backend, nodeGroups=[{"id": "MachineSet/default/typo"}]) as runtime:
        bounds = {group.id: (group.min_size, group.max_size) for group in runtime.registry.groups.values()}
        assert bounds == {GPU: (0, 10), "MachineSet/default/bare": (2, 2)}
        assert runtime.registry.membership.group_of(*ref(runtime, "gpu-0"), {}) == GPU
        assert "no such group" in runtime.group_faults["MachineSet/default/typo"]
        await until(
            lambda: "not supported" in runtime.group_faults.get("MachinePool/default/pool", ""), "pools"
        )

        await runtime.scaler.increase("MachineSet/default/bare", 2)
        assert capi.replicas("bare", "MachineSet") == 2
        capi.annotate("MachineDeployment", "manual", {MAX: "3"})
        await until(lambda: "MachineDeployment/default/manual" in runtime.registry.groups, "the new group")


async def test_a_group_without_an_infrastructure_ref_is_named_and_stops_no_other(capi, run):
    capi.scalable()
    capi.scalable("bare")
    capi.api.patch(
        "MachineDeployment",
        "bare",
        {"spec": {"template": {"spec": {"infrastructureRef": None}}}},
        api_version=f"{GROUP}/{capi.version}",
    )
    async with run() as runtime:
        assert list(runtime.group_faults) == ["MachineDeployment/default/bare"]
        assert "no infrastructureRef" in runtime.group_faults["MachineDeployment/default/bare"]
        await runtime.scaler.increase(GPU, 1)


async def test_a_bad_annotation_affects_only_its_group(capi, run):
    capi.scalable()
    capi.scalable("words", 1, {MAX: "ten"})
    capi.scalable("crossed", 1, {MIN: "1", MAX: None})
    capi.scalable("room", 0, {f"{CAPACITY}cpu": "many"})
    capi.scalable("option", 0, {f"{GROUP}/autoscaling-options-scaledownunneededtime": "soon"})
    capi.machine(
        capi.machine_set(capi.scalable("garbled", 1)), "garbled-0", booted=False, status={"phase": 1}
    )
    id_of = "MachineDeployment/default/{}".format
    async with run() as runtime:
        for name, why in [("words", "'ten'"), ("crossed", "above its max"), ("garbled", "default/garbled-0")]:
            assert why in await refusal(runtime.scaler.increase(id_of(name), 1))
        assert "'many'" in runtime.group_faults[id_of("room")]
        assert "'soon'" in runtime.group_faults[id_of("option")]
        for name in ("gpu", "room", "option"):
            await runtime.scaler.increase(id_of(name), 1)
            assert capi.replicas(name) == 1

        capi.annotate("MachineDeployment", "words", {MAX: "10"})
        await until(lambda: id_of("words") not in runtime.group_faults, "the fault to clear")


async def test_a_template_joins_the_infrastructure_the_annotations_and_the_entry(capi, run):
    offer = {"capacity": {"cpu": "4", "memory": "16Gi", "pods": "250"}, "nodeInfo": {"architecture": "arm64"}}
    infrastructure_template(capi, offer)
    notes = {"memory": None, "gpu-count": "2", "gpu-type": "example.com/gpu", "dra-driver": "a.example.com"}
    notes |= {"ephemeral-disk": "1Ti", "labels": "x=1,y=2", "taints": "a=b:NoSchedule,broken,c:NoExecute"}
    options = {f"{GROUP}/autoscaling-options-scaledownunneededtime": "5M"}
    capi.scalable(annotations={CAPACITY + key: value for key, value in notes.items()} | options)
    entry = {"id": GPU, "node": {"metadata": {"labels": {"y": "3"}}}}
    async with run(nodeGroups=[entry | {"resourceSlices": manifests.group()["resourceSlices"]}]) as runtime:
        machine = runtime.registry.template(GPU).machine
        assert runtime.scaler.group(GPU).options.scale_down_unneeded_time.seconds == 300
    assert {name: str(amount) for name, amount in machine.node.allocatable.items()} == {
        "cpu": "32",
        "memory": "16Gi",
        "pods": "110",
        "ephemeral-storage": "1Ti",
        "example.com/gpu": "2",
    }
    assert machine.node.labels.items() >= {"x": "1", "y": "3", "kubernetes.io/arch": "arm64"}.items()
    assert "pool" not in machine.node.labels
    assert list(map(str, machine.node.spec.taints)) == ["a=b:NoSchedule", "c:NoExecute"]
    assert [driver for driver, _ in machine.devices()] == ["a.example.com"] * 2 + [manifests.DRIVER] * 8


async def test_failures_are_classed_so_that_the_autoscaler_backs_off(capi, run):
    def unready(message):
        return {"conditions": [{"type": "InfrastructureReady", "status": "False", "message": message}]}

    failed = {"phase": "Failed", "failureMessage": "no", "failureReason": "CreateError"}
    creating, running_ = 2, 1
    cases = {
        "waiting": (unready("waiting for an address"), creating, 0),
        "no-message": ({"phase": "Failed"}, creating, 0),
        "broken": (failed, creating, 99),
        "sold-out": (failed | {"failureReason": "InsufficientResources"}, creating, 1),
        "quota": ({"deprecated": {"v1beta1": {"failureMessage": "Quota 'GPUS' exceeded"}}}, creating, 1),
        "retrying": (unready("InsufficientInstanceCapacity: none in this zone"), creating, 1),
        "failed-later": (failed | {"nodeRef": {"name": "gone"}}, running_, 0),
    }
    machine_set = capi.machine_set(capi.scalable(replicas=len(cases)))
    for name, (status, *_) in cases.items():
        capi.machine(machine_set, name, booted=False, status=status)
    async with run() as runtime:
        sent = {i.handle: instance_to_wire(i, None).status for i in runtime.scaler.group(GPU).instances}
    assert {key: (s.instanceState, s.errorInfo.instanceErrorClass) for key, s in sent.items()} == {
        f"default/{name}": case[1:] for name, case in cases.items()
    }


async def test_v1beta1_in_a_management_cluster_that_goes_away_and_returns(run, tmp_path):
    with ControlPlane(tmp_path) as management, Relay(management.port) as relay:
        capi = ClusterApi(management.api, "v1beta1").install()
        infrastructure_template(capi, {"capacity": {"cpu": "4"}})
        capi.scalable(annotations={f"{CAPACITY}cpu": None})
        kubeconfig = management.write_kubeconfig("relayed", {"token": management.token}, relay.url)
        async with run(backend=BACKEND | {"kubeconfig": str(kubeconfig)}) as runtime:
            assert str(runtime.registry.template(GPU).machine.node.allocatable["cpu"]) == "4"
            await runtime.scaler.increase(GPU, 1)

            relay.cut()
            assert "UNAVAILABLE" in await refusal(runtime.scaler.increase(GPU, 1))
            await until(lambda: "out of date" in runtime.scaler.group(GPU).fault, "the fault to show")
            assert runtime.scaler.group(GPU).target_size == 1

            relay.restore()
            await until(lambda: not runtime.group_faults, "the fault to clear")
            await runtime.scaler.increase(GPU, 1)
        assert capi.replicas() == 2


async def test_no_group_is_served_from_a_partial_copy(capi, run, control_plane):
    capi.running("gpu-0")
    rules = [{"apiGroups": [GROUP], "resources": ["machinedeployments", "machinesets"], "verbs": ["*"]}]
    kubeconfig = control_plane.write_kubeconfig(
        "few", {"token": service_account(control_plane, "few", rules)}
    )
    async with run(backend=BACKEND | {"kubeconfig": str(kubeconfig)}) as runtime:
        assert not runtime.registry.groups
        assert "forbidden" in runtime.group_faults[""]


async def test_the_role_in_the_manual_is_enough(capi, run, control_plane):
    token = service_account(control_plane, "documented", role_rules("taintwise-cluster-api"))
    kubeconfig = control_plane.write_kubeconfig("documented", {"token": token})
    infrastructure_template(capi, {"capacity": {"cpu": "4"}})
    capi.running("a", "b", annotations={f"{CAPACITY}cpu": None})
    async with run(backend=BACKEND | {"kubeconfig": str(kubeconfig)}) as runtime:
        await until(
            lambda: GPU in runtime.registry.groups and runtime.scaler.group(GPU).declared, "the group"
        )
        await runtime.scaler.delete(GPU, [ref(runtime, "b")])
    assert (capi.replicas(), capi.marked()) == (1, ["b"])


@pytest.mark.parametrize(
    ("dra", "keys", "expected"),
    [
        ("", {}, ("cluster-api/accelerator", ["h100"])),
        ("", {"gpuLabel": ""}, ("", [])),
        ("declared", {}, ("", [])),
        ("running", {}, ("", [])),
    ],
)
async def test_the_gpu_label_is_cluster_apis_unless_a_group_uses_dra(capi, run, dra, keys, expected):
    capi.scalable("plugin", annotations={f"{CAPACITY}labels": "cluster-api/accelerator=h100"})
    if dra == "declared":
        capi.scalable(annotations={f"{CAPACITY}dra-driver": manifests.DRIVER, f"{CAPACITY}gpu-count": "8"})
    elif dra == "running":
        capi.running("gpu-0")
    async with run(**keys) as runtime:
        service = provider_service(runtime)
        label = await service.GPULabel(pb.GPULabelRequest(), None)
        types = await service.GetAvailableGPUTypes(pb.GetAvailableGPUTypesRequest(), None)
    assert (label.label, list(types.gpuTypes)) == expected
