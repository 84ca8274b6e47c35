"""The API server goes away, falls silent, forgets, or changes what it serves."""

import pytest

from tests.faults.scene import Scene
from tests.support import manifests as m
from tests.support.programs import eventually
from tests.support.relay import Relay

# With its cache, an API server would not notice a compaction for minutes.
API_SERVER_FLAGS = ["--watch-cache=false"]


@pytest.fixture(scope="module")
def relay(control_plane):
    with Relay(control_plane.port) as relay:
        yield relay


@pytest.fixture(scope="module")
def running(control_plane, relay, tmp_path_factory):
    kubeconfig = control_plane.write_kubeconfig("relayed", {"token": control_plane.token}, relay.url)
    with Scene(tmp_path_factory.mktemp("scene"), control_plane, kubeconfig) as scene:
        yield scene


def test_killed_and_restarted(scene, control_plane, relay):
    relay.cut()
    scene.occupy_node()

    control_plane.processes["kube-apiserver"].stop()
    relay.restore()

    scene.expect_stale("Node", relay.url)
    control_plane.restart_api_server()
    scene.expect_healed()


def test_a_connection_that_goes_silent(scene, relay):
    relay.go_silent()
    scene.occupy_node()

    scene.expect_stale("Pod", "/api/v1/pods")
    relay.cut()  # spares us the minute that a list waits on a dead connection
    relay.restore()
    scene.expect_healed()


def test_compaction_while_a_watch_is_broken(scene, control_plane, relay):
    relay.cut()
    scene.occupy_node()

    control_plane.compact_etcd()

    scene.expect_stale("Pod", relay.url)
    before = scene.process.log.count("Pod: listing again")
    relay.restore()
    scene.expect_healed()
    assert scene.process.log.count("Pod: listing again") > before


def test_compaction_under_an_open_watch(scene, control_plane):
    def interruptions():
        return scene.metric("snapshot_interruptions_total", kind="DeviceClass")

    def compact_and_look():
        control_plane.compact_etcd()
        return interruptions() > before and "listing again" in scene.latest("cluster")["DeviceClass"]

    before = interruptions()
    scene.occupy_node()

    eventually(compact_and_look, "an idle kind to be listed again", interval=0.5)

    scene.wait_for_pods(1)
    scene.expect_healed()


def test_the_rule_api_vanishes_and_appears(scene, control_plane):
    def serve_rules(served):
        control_plane.restart_api_server(f"--runtime-config=resource.k8s.io/v1alpha3={str(served).lower()}")
        eventually(lambda: scene.metric("kind_served", kind="DeviceTaintRule") == served, "the change of API")
        scene.expect_healed()
        return "DeviceTaintRule" in scene.report()["unservedKinds"], scene.template_taints()

    scene.occupy_node()
    control_plane.api.create(m.rule("freeze", driver=m.DRIVER))
    eventually(lambda: scene.metric("group_devices", state="tainted") == 1, "the rule")

    assert serve_rules(False) == (True, [])
    assert serve_rules(True) == (False, ["example.com/freeze"])
