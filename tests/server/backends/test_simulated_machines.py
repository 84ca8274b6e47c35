"""The simulated back end on a real API server."""

import json
from datetime import UTC, datetime, timedelta

import grpc
import pytest

from tests.support.live import service_account
from tests.support.manifests import DRIVER, ROOM, gpus, group, node, pod, resource_slice, taint
from tests.support.programs import eventually
from tests.support.server import Server

BOOT = taint("readiness.k8s.io/boot")


@pytest.fixture
def api(control_plane):
    for kind in ("Node", "ResourceSlice", "Pod", "CSINode"):
        control_plane.api.delete(kind)
    return control_plane.api


@pytest.fixture
def serve(control_plane, api, tmp_path):
    def serve(id_="gpu", **entry):
        return Server(
            tmp_path, "--kubeconfig", control_plane.kubeconfig, config={"nodeGroups": [group(id_, **entry)]}
        )

    return serve


def names(api, kind):
    return [each["metadata"]["name"] for each in api.list(kind)]


def taint_keys(api):
    holders = [node["spec"] for node in api.list("Node")]
    holders += [device for slice_ in api.list("ResourceSlice") for device in slice_["spec"]["devices"]]
    return sorted(taint["key"] for holder in holders for taint in holder.get("taints", ()))


def test_initial_nodes_are_there_fully_started_by_the_time_it_listens(serve, api):
    timing = {"initialSize": 2, "startupTime": "1h", "driverTime": "1h"}
    with serve(taints=[BOOT], devices=gpus(2, taints=[BOOT]), simulated=timing):
        nodes, slices = api.list("Node"), api.list("ResourceSlice")

    assert [(s["spec"]["nodeName"], s["spec"]["pool"]["name"]) for s in slices] == [
        ("gpu-0",) * 2,
        ("gpu-1",) * 2,
    ]
    assert taint_keys(api) == []
    for each in nodes:
        [ready] = each["status"]["conditions"]
        assert datetime.now(UTC) - datetime.fromisoformat(ready["lastTransitionTime"]) >= timedelta(hours=1)


@pytest.mark.parametrize("id_", ["gpu", "Team A/gpu"])
def test_it_finds_its_nodes_again_after_a_restart(serve, api, id_):
    with serve(id_, labels={}, simulated={"initialSize": 1, "bootTime": "0s"}) as server:
        server.call("NodeGroupIncreaseSize", id=id_, delta=2)
        eventually(lambda: len(api.list("Node")) == 3, "the nodes to register")

        server.restart()

        assert server.target(id_) == 3
        assert {i.id for i in server.instances(id_)} == {
            node["spec"]["providerID"] for node in api.list("Node")
        }


def test_a_start_that_a_restart_cut_short_is_finished_and_leaves_others_edits(serve, api):
    timing = {"bootTime": "0s", "startupTime": "3s", "driverTime": "2s"}
    with serve(taints=[BOOT], devices=gpus(1, taints=[BOOT]), simulated=timing) as server:
        server.call("NodeGroupIncreaseSize", id="gpu", delta=1)
        [new] = eventually(lambda: api.list("Node"), "the node to register", interval=0.02)
        server.process.stop()
        api.patch(
            "Node", new["metadata"]["name"], {"spec": {"taints": [BOOT, taint("readiness.k8s.io/theirs")]}}
        )

        server.start()

        eventually(
            lambda: (
                "simulated-starting" not in json.dumps(api.list("Node")[0]["metadata"].get("annotations"))
            ),
            "the start to end",
        )
        assert len(api.list("ResourceSlice")) == 1
        assert taint_keys(api) == ["readiness.k8s.io/theirs"]


def test_a_slice_that_someone_deleted_stays_deleted(serve, api):
    with serve(simulated={"initialSize": 1}) as server:
        api.delete("ResourceSlice")

        server.restart()

        assert (server.target(), api.list("ResourceSlice")) == (1, [])


def test_an_absent_driver_publishes_nothing(serve, api):
    with serve(simulated={"initialSize": 1, "absentDrivers": [DRIVER]}):
        assert (len(api.list("Node")), api.list("ResourceSlice")) == (1, [])


@pytest.mark.parametrize("by", ["the autoscaler", "hand"])
def test_a_deleted_nodes_objects_go_with_it(serve, api, by):
    with serve(simulated={"initialSize": 2}) as server:
        api.create(pod("proxy", {"annotations": {"kubernetes.io/config.mirror": "1"}}, nodeName="gpu-0"))
        eventually(
            lambda: api.get("Pod", "proxy")["status"]["phase"] == "Running", "the kubelet to run the pod"
        )

        if by == "hand":
            api.delete("Node", "gpu-0")
        else:
            server.call("NodeGroupDeleteNodes", id="gpu", nodes=[{"name": "gpu-0"}])

        eventually(lambda: not api.list("Pod"), "the pod to go")
        assert [slice_["spec"]["nodeName"] for slice_ in api.list("ResourceSlice")] == ["gpu-1"]
        assert server.target() == 1
        eventually(lambda: names(api, "CSINode") == ["gpu-1"], "the CSINode to go")


def test_the_kubelet_ends_a_pod_without_waiting_out_its_grace(serve, api):
    with serve(simulated={"initialSize": 1}):
        api.create(pod("slow", nodeName="gpu-0", terminationGracePeriodSeconds=3600))

        api.request("DELETE", "/api/v1/namespaces/default/pods/slow")

        eventually(lambda: not api.list("Pod"), "the pod to go")


def test_a_node_gets_its_resources_and_labels_late_and_loses_a_taint_that_was_never_declared(serve, api):
    def state():
        [new] = api.list("Node")
        gpus = [new["status"][field].get("nvidia.com/gpu") for field in ("capacity", "allocatable")]
        return gpus, new["metadata"]["labels"].get("product"), taint_keys(api)

    boot = {"bootTime": "0s", "pluginTime": "3s", "labelTime": "3s", "startupTime": "3s"}
    boot |= {"lateLabels": ["product"], "bootTaints": [{"key": "example.com/agent"}]}
    with serve(room=ROOM | {"nvidia.com/gpu": "8"}, labels={"product": "h100"}, simulated=boot) as server:
        assert server.template_taints() == []
        server.call("NodeGroupIncreaseSize", id="gpu", delta=1)
        eventually(lambda: api.list("Node"), "the node to register", interval=0.02)

        assert state() == ([None, None], None, ["example.com/agent"])
        eventually(lambda: state() == (["8", "8"], "h100", []), "the node to finish starting")


def test_a_csi_driver_labels_the_node_and_an_absent_resource_is_not_there(serve, api):
    driver = {"name": "disk.example.com", "topology": {"disk.example.com/zone": "a"}}
    boot = {"initialSize": 1, "csiDrivers": [driver], "absentResources": ["nvidia.com/gpu"]}
    with serve(room=ROOM | {"nvidia.com/gpu": "8"}, simulated=boot):
        new, csi_node = api.get("Node", "gpu-0"), api.get("CSINode", "gpu-0")

    assert new["status"]["capacity"] == new["status"]["allocatable"] == ROOM
    assert new["metadata"]["labels"]["disk.example.com/zone"] == "a"
    assert csi_node["spec"]["drivers"] == [
        {"name": "disk.example.com", "nodeID": "gpu-0", "topologyKeys": ["disk.example.com/zone"]}
    ]


def test_a_machine_that_never_joins_is_listed_until_it_is_deleted(serve, api):
    with serve(simulated={"bootTime": "0s", "neverJoins": True}) as server:
        server.call("NodeGroupIncreaseSize", id="gpu", delta=2)
        first, second = server.instances()

        server.call("NodeGroupDeleteNodes", id="gpu", nodes=[{"name": first.id, "providerID": first.id}])

        assert (server.instances(), server.target(), api.list("Node")) == ([second], 1, [])


def test_the_role_of_an_earlier_release_does_without_csi_nodes_and_a_wider_one_adds_them(
    control_plane, serve, api, tmp_path
):
    groups = ["", "apps", "batch", "policy", "scheduling.k8s.io", "resource.k8s.io"]
    token = service_account(control_plane, "old", [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}])
    kubeconfig = control_plane.write_kubeconfig("old", {"token": token})
    config = {"nodeGroups": [group(simulated={"initialSize": 1, "bootTime": "0s"})]}
    with Server(tmp_path, "--kubeconfig", kubeconfig, config=config) as server:
        server.call("NodeGroupIncreaseSize", id="gpu", delta=1)
        eventually(lambda: len(api.list("Node")) == 2, "the node to register")
        server.call("NodeGroupDeleteNodes", id="gpu", nodes=[{"name": "gpu-0"}])
        eventually(lambda: len(api.list("ResourceSlice")) == 1, "the node's slice to go")

        assert server.process.log.count("go without the CSINodes") == 1
        assert api.list("CSINode") == []
    with serve():
        assert names(api, "CSINode") == names(api, "Node")


@pytest.mark.parametrize("provider_id", ["aws:///us-east-1a/i-0abc", ""])
def test_it_deletes_nothing_when_asked_for_a_node_that_it_did_not_make(serve, api, provider_id):
    api.create(node("real", group="gpu", providerID=provider_id), resource_slice("real", gpus(8)))
    api.create(pod("proxy", {"annotations": {"kubernetes.io/config.mirror": "1"}}, nodeName="real"))
    with serve(simulated={"initialSize": 2}) as server:
        both = [{"name": "gpu-0"}, {"name": "real", "providerID": provider_id}]

        code, message = server.refusal("NodeGroupDeleteNodes", id="gpu", nodes=both)

        assert code is grpc.StatusCode.FAILED_PRECONDITION
        assert "did not make Node real" in message and (provider_id or "no providerID") in message
        assert (names(api, "Node"), server.target()) == (["gpu-0", "real"], 2)
        assert (names(api, "Pod"), len(api.list("ResourceSlice"))) == (["proxy"], 2)
