"""kubectl, on the kubeconfig that is written for the autoscaler."""

import json
from datetime import datetime, timedelta

import pytest

from tests.support.manifests import (
    DRIVER,
    gpus,
    node,
    resource_slice,
    rule,
    taint,
    workload,
)
from tests.support.programs import Process, eventually, program
from tests.support.view import ready_condition, shown_state


@pytest.fixture
def kubectl(control_plane, view):
    return lambda *args: control_plane.kubectl(*args, kubeconfig=view.handover / "kubeconfig")


@pytest.fixture
def shown(kubectl):
    def shown(kind, *args):
        items = json.loads(kubectl("get", kind, "-o", "json", "--show-managed-fields", *args))["items"]
        return {item["metadata"]["name"]: item for item in items}

    return shown


def device_taints(slice_):
    return [[taint["key"] for taint in device.get("taints", ())] for device in slice_["spec"]["devices"]]


def test_only_the_status_of_a_node_changes(control_plane, shown):
    api = control_plane.api
    starting = node("starting", group="gpu", taints=[taint("readiness.k8s.io/fabric")])
    cordoned = node("cordoned", group="gpu", labels={"pool": "gpu"}, unschedulable=True)
    api.create(resource_slice("cordoned", gpus(8)), node("foreign"), starting, cordoned)
    api.patch("Node", "gpu-0", {"spec": {"podCIDR": "10.1.0.0/24"}})

    eventually(
        lambda: "cordoned" in (now := shown("nodes")) and shown_state(now["cordoned"]) != "starting",
        "its start",
    )
    nodes = eventually(
        lambda: (now := shown("nodes"))["gpu-0"]["spec"].get("podCIDR") and now, "the view to follow"
    )

    real = {name: api.get("Node", name) for name in nodes}
    for name in nodes:
        assert {**nodes[name], "status": None} == {**real[name], "status": None}
        assert {**nodes[name]["status"], "conditions": None} == {**real[name]["status"], "conditions": None}
    assert nodes["foreign"] == real["foreign"]
    assert (shown_state(nodes["cordoned"]), ready_condition(nodes["cordoned"])["status"]) == (
        "atypical",
        "True",
    )
    assert ready_condition(nodes["starting"])["status"] == "False"
    assert "readiness.k8s.io/fabric" in ready_condition(nodes["starting"])["message"]
    seen, true = (
        datetime.fromisoformat(ready_condition(n["gpu-0"])["lastTransitionTime"]) for n in (nodes, real)
    )
    assert true - seen == timedelta(minutes=1)


def test_rules_reach_real_slices_and_template_slices_but_not_the_cluster(control_plane, view, shown):
    control_plane.api.create(node("other"), resource_slice("other", gpus(1, taints=[taint("own")])))
    control_plane.api.create(rule("repair", "repair", pool="gpu-1"), rule("freeze", "freeze", device="gpu-0"))
    template = view.template().slices[0].name
    expected = {
        f"other-{DRIVER}": [["own", "freeze"]],
        f"gpu-0-{DRIVER}-000": [["freeze"], []],
        f"gpu-1-{DRIVER}-000": [["freeze", "repair"], ["repair"]],
        template: [["freeze"], []],
    }

    eventually(
        lambda: (
            expected.items()
            <= {name: device_taints(s) for name, s in shown("resourceslices").items()}.items()
        ),
        "the rules to show",
    )

    real = control_plane.api.list("ResourceSlice")
    assert "freeze" not in json.dumps(real)
    assert template not in json.dumps(real)


def test_template_slices_select_only_their_groups_template_and_are_valid(control_plane, view, shown):
    marker = view.template("team/a").node.labels["taintwise.dev/template"]

    [slice_] = shown("resourceslices", "-l", f"taintwise.dev/template={marker}").values()

    assert "nodeName" not in slice_["spec"]
    requirement = {"key": "taintwise.dev/template", "operator": "In", "values": [marker]}
    assert slice_["spec"]["nodeSelector"] == {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}
    slice_["metadata"] = {"name": slice_["metadata"]["name"]}
    control_plane.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(slice_))


def test_a_daemon_set_loses_its_claims_and_nothing_else(control_plane, shown):
    real = control_plane.api.create(workload("DaemonSet", "agent", claim="one-gpu"))

    agent = eventually(lambda: shown("daemonsets", "--all-namespaces").get("agent"), "the DaemonSet to show")

    del real["spec"]["template"]["spec"]["resourceClaims"]
    del real["spec"]["template"]["spec"]["containers"][0]["resources"]["claims"]
    assert agent == real


def test_selectors_are_honoured(shown):
    assert list(shown("nodes", "-l", "pool in (gpu),kubernetes.io/hostname notin (gpu-0,cordoned)")) == [
        "gpu-1"
    ]
    assert list(shown("resourceslices", "--field-selector", "spec.nodeName=gpu-0")) == [f"gpu-0-{DRIVER}-000"]


def test_every_other_request_reaches_the_real_server_with_its_body(control_plane, kubectl):
    kubectl("create", "configmap", "through", "--from-literal=a=b")
    kubectl("label", "node", "gpu-0", "seen=yes")

    real = control_plane.api.get("Node", "gpu-0")
    assert control_plane.api.get("ConfigMap", "through")["data"] == {"a": "b"}
    assert real["metadata"]["labels"]["seen"] == "yes"
    assert json.loads(kubectl("get", "node", "gpu-0", "-o", "json"))["status"] == real["status"]


def test_a_watch_streams_a_change(control_plane, view, tmp_path):
    command = [program("kubectl"), "--kubeconfig", view.handover / "kubeconfig", "--cache-dir", tmp_path]
    watcher = Process([*command, "get", "nodes", "--watch", "-o", "name"], tmp_path / "watch.log").start()
    try:
        watcher.wait_until(lambda: "node/gpu-1" in watcher.log, "the list")
        control_plane.api.create(node("late"))
        watcher.wait_until(lambda: "node/late" in watcher.log, "the event")
    finally:
        watcher.stop()
