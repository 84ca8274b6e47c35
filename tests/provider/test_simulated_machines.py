"""The simulated back end on a real API server."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.manifests import DRIVER, gpus, group, pod, taint
from tests.support.programs import eventually
from tests.support.server import Server

BOOT = taint("readiness.k8s.io/boot")


@pytest.fixture
def api(control_plane):
    for kind in ("Node", "ResourceSlice", "Pod"):
        control_plane.api.delete(kind)
    return control_plane.api


@pytest.fixture
def serve(control_plane, api, tmp_path):
    def serve(id_="gpu", **entry):
        return Server(
            tmp_path, "--kubeconfig", control_plane.kubeconfig, config={"nodeGroups": [group(id_, **entry)]}
        )

    return serve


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
    for node in nodes:
        [ready] = node["status"]["conditions"]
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
        [node] = eventually(lambda: api.list("Node"), "the node to register", interval=0.02)
        server.process.stop()
        api.patch(
            "Node", node["metadata"]["name"], {"spec": {"taints": [BOOT, taint("readiness.k8s.io/theirs")]}}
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


def test_the_kubelet_ends_a_pod_without_waiting_out_its_grace(serve, api):
    with serve(simulated={"initialSize": 1}):
        api.create(pod("slow", nodeName="gpu-0", terminationGracePeriodSeconds=3600))

        api.request("DELETE", "/api/v1/namespaces/default/pods/slow")

        eventually(lambda: not api.list("Pod"), "the pod to go")
