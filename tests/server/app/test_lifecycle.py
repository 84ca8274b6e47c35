"""From before the first sync to the stop."""

import os
import signal

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.events.recorder import config_map_name
from taintwise_server.groups.state.config_map_store import STATE_LABEL
from tests.server.app.observed import ObservedServer
from tests.support import manifests as m
from tests.support.programs import eventually, is_listening, taintwise
from tests.support.relay import Relay

CONFIG = {"nodeGroups": [m.group(simulated={"initialSize": 1})]}


@pytest.fixture
def relay(control_plane):
    with Relay(control_plane.port) as relay:
        yield relay


@pytest.fixture
def server(control_plane, relay, tmp_path):
    kubeconfig = control_plane.write_kubeconfig("relayed", {"token": control_plane.token}, relay.url)
    server = ObservedServer(
        tmp_path, "--kubeconfig", kubeconfig, "--stale-after=2s", config=CONFIG, fresh=True
    )
    yield server
    server.__exit__()


def start_without_a_cluster(server, relay):
    relay.cut()
    server.process.start().wait_until(lambda: server.probe("/livez") == 200, "the probes to answer")
    eventually(lambda: relay.url in server.faults("cluster").get("Node", ""), "the reason for waiting")


def test_probes_answer_before_the_first_sync_and_an_edit_meanwhile_counts(server, relay):
    start_without_a_cluster(server, relay)
    assert [server.probe(path) for path in ("/livez", "/startupz", "/readyz")] == [200, 503, 503]
    assert (server.report()["state"], server.metric("ready")) == ("STARTING", 0)
    assert not is_listening(server.port)
    server.write_config({"nodeGroups": [m.group(maxSize=4)]})

    relay.restore()

    eventually(lambda: server.probe("/startupz") == 200, "the start")
    assert (server.handover / "flags").exists()
    server.wait_for_state("READY")
    eventually(lambda: server.metric("group_max_size") == 4, "the edit")


def test_it_stops_while_it_waits_for_the_cluster(server, relay):
    start_without_a_cluster(server, relay)

    assert server.process.stop(signal.SIGTERM) == 0
    assert "Traceback" not in server.process.log


def test_a_stop_says_so_and_lets_a_deletion_end(server, control_plane):
    server.start()
    statuses = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
    assert next(statuses).status == health_pb2.HealthCheckResponse.SERVING
    api_server = control_plane.processes["kube-apiserver"]
    request = pb.NodeGroupDeleteNodesRequest(id="gpu", nodes=[{"name": "gpu-0"}])
    os.kill(api_server.pid, signal.SIGSTOP)
    try:
        deletion = server.stub.NodeGroupDeleteNodes.future(request, timeout=60)
        server.target()  # on the same connection, so the deletion has arrived too
        assert not deletion.done()
        os.kill(server.process.pid, signal.SIGTERM)

        assert next(statuses).status == health_pb2.HealthCheckResponse.NOT_SERVING
        assert (server.report()["state"], server.probe("/livez")) == ("STOPPING", 200)
    finally:
        os.kill(api_server.pid, signal.SIGCONT)
    deletion.result()
    statuses.cancel()
    assert server.process.stop(signal.SIGTERM) == 0
    assert control_plane.api.list("Node") == []


def test_unreadable_stored_state_shows(server, control_plane):
    metadata = {"namespace": "kube-system", "labels": {STATE_LABEL: "node-group"}}
    control_plane.api.delete("ConfigMap", namespace="kube-system")  # an earlier server may have stored some
    control_plane.api.create(m.manifest("ConfigMap", config_map_name("gpu"), metadata, data={"format": "99"}))

    server.start()

    assert server.metric("state_unreadable") == server.metric("faults", area="state") == 1
    assert "its format is '99'" in server.faults("state")["kube-system"]
    assert server.probe("/readyz") == 200


def test_a_metrics_port_that_is_taken_is_named(relay):
    done = taintwise("serve", "--example", "--listen=127.0.0.1:0", f"--metrics-listen=127.0.0.1:{relay.port}")

    assert done.returncode == 2
    assert f"--metrics-listen is 127.0.0.1:{relay.port}: it is in use" in done.stderr
