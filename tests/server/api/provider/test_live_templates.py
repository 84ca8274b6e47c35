"""The template reply follows a real API server."""

import json

import pytest

from tests.support.control_plane import ControlPlane
from tests.support.live import schemaless_crd
from tests.support.manifests import DRIVER, gpus, group, node, readiness_rule, resource_slice, rule, taint
from tests.support.programs import eventually, taintwise
from tests.support.server import Server

CONFIG = {"nodeGroups": [group(devices=2, simulated={"initialSize": 1}), {"id": "learned", "maxSize": 5}]}


@pytest.fixture(scope="module")
def server(control_plane, tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("live"), "--kubeconfig", control_plane.kubeconfig, config=CONFIG
    ) as server:
        yield server


def test_a_driver_wide_rule_reaches_the_reply_and_a_pool_scoped_one_does_not(control_plane, server):
    # One watch carries both, in order: once the second shows, the first has been seen.
    control_plane.api.create(
        rule("repair", "example.com/repair", pool="gpu-0"), rule("freeze", driver=DRIVER)
    )

    assert eventually(server.template_taints, "the rule to show") == ["example.com/freeze"] * 2

    control_plane.api.delete("DeviceTaintRule", "freeze")
    eventually(lambda: not server.template_taints(), "the rule to go")


def test_a_learned_template_does_not_inherit_a_health_taint(control_plane, server):
    devices = gpus(4, taints=[taint("gpu.nvidia.com/xid", value="79")], uuid_prefix="real")
    control_plane.api.create(node("sick", group="learned"), resource_slice("sick", devices))

    def learned():
        return (
            server.refusal("NodeGroupTemplateNodeInfo", id="learned") is None
            and server.template("learned").slices
        )

    [slice_] = eventually(learned, "the devices to be learned")
    assert [device.taints for device in slice_.spec.devices] == [()] * 4


def test_a_starting_node_says_which_condition_it_waits_for(control_plane, server):
    api = control_plane.api
    api.create(
        schemaless_crd("readiness.node.x-k8s.io", "NodeReadinessRule", "nodereadinessrules", "v1alpha1")
    )
    eventually(lambda: "nodereadinessrules" in control_plane.kubectl("api-resources"), "the CRD to be served")
    api.create(readiness_rule(), node("held", group="gpu", taints=[taint("readiness.k8s.io/fabric")]))
    nodes_before = len(api.list("Node"))

    done = taintwise(
        "template",
        "gpu",
        "--kubeconfig",
        control_plane.kubeconfig,
        "--config",
        server.config_path,
        "-o",
        "json",
    )

    [held] = (member for member in json.loads(done.stdout)["nodes"] if member["name"] == "held")
    assert held["state"] == "STARTING"
    assert "condition FabricReady=True, for NodeReadinessRule fabric" in held["reasons"][0]
    assert len(api.list("Node")) == nodes_before


def test_a_cluster_that_serves_no_rules_works_and_a_one_shot_command_writes_nothing(tmp_path):
    with ControlPlane(tmp_path, runtime_config="resource.k8s.io/v1alpha3=false") as plane:
        server = Server(tmp_path, "--kubeconfig", plane.kubeconfig, config=CONFIG)
        done = taintwise("template", "gpu", "--kubeconfig", plane.kubeconfig, "--config", server.config_path)
        assert (done.returncode, plane.api.list("Node")) == (0, [])

        with server:
            assert (server.target(), len(list(server.template().devices()))) == (1, 2)
            assert server.refusal("NodeGroupIncreaseSize", id="gpu", delta=1) is None
