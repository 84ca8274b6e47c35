"""Trouble on our own listeners."""

import socket
import ssl
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509

from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_protos.autoscaler.externalgrpc_pb2_grpc import CloudProviderStub
from tests.faults.scene import CONFIG, NODE, Scene
from tests.server.app.secured import SecuredServer
from tests.support.programs import eventually
from tests.support.view import NODES

ROTATIONS = 3


@pytest.fixture
def running(control_plane, tmp_path):
    with Scene(tmp_path, control_plane, control_plane.kubeconfig) as scene:
        yield scene


def test_a_stalled_client_of_the_view_is_dropped_while_another_is_served(scene, control_plane):
    trust = ssl.create_default_context(cafile=scene.handover / "tls.crt")
    plain = socket.socket()
    plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    plain.connect(("127.0.0.1", scene.view_port))
    scene.occupy_node()
    with trust.wrap_socket(plain, server_hostname="127.0.0.1") as stalled, scene.watch(NODES) as reader:
        stalled.sendall(f"GET {NODES}?watch=true HTTP/1.1\r\nHost: view\r\n\r\n".encode())
        eventually(lambda: scene.metric("view_watchers", kind="Node") == 2, "both to watch")

        for step in range(60):
            notes = {"padding": f"{step}-" + "x" * 200_000}
            control_plane.api.patch("Node", NODE, {"metadata": {"annotations": notes}})
            reader.until(
                lambda event, notes=notes: (
                    notes.items() <= event["object"]["metadata"].get("annotations", {}).items()
                )
            )

        eventually(lambda: scene.metric("view_dropped_clients_total", kind="Node") == 1, "the drop")
        assert scene.metric("view_watchers", kind="Node") == 1
    assert "stopped reading" in scene.latest("view")["Node"]
    scene.expect_healed()


def test_a_certificate_rotated_under_load(control_plane, tmp_path):
    calls, done = Counter(), threading.Event()

    def keep(name, call):
        while not done.is_set():
            call()
            calls[name] += 1

    def connect_and_call():
        with server.authority.channel(server.address, server.client) as channel:
            assert CloudProviderStub(channel).NodeGroups(pb.NodeGroupsRequest(), timeout=60).nodeGroups

    with (
        SecuredServer(tmp_path, "--kubeconfig", control_plane.kubeconfig, config=CONFIG) as server,
        ThreadPoolExecutor() as pool,
    ):
        work = {
            "old connection": server.target,
            "new connections": connect_and_call,
            "handshakes": server.presented,
        }
        load = [pool.submit(keep, *item) for item in work.items()]
        try:
            for rotation in range(ROTATIONS):
                new = server.authority.issue("server", days=21 + rotation)[0].read_text()
                server.call("NodeGroupIncreaseSize", id="gpu", delta=1)
                eventually(lambda new=new: server.presented() == {new}, "every listener to show it")
        finally:
            done.set()
        for worker in load:
            worker.result()

        assert all(calls[name] > ROTATIONS for name in work)
        eventually(lambda: len(control_plane.api.list("Node")) == 1 + ROTATIONS, "each order's node")
        assert server.target() == server.process.log.count("group gpu: ordered 1,") + 1 == 1 + ROTATIONS
        expiry = x509.load_pem_x509_certificate(new.encode()).not_valid_after_utc.timestamp()
        assert server.metric("certificate_expiry_timestamp_seconds", listener="main") == expiry
        assert server.latest("certificate") == dict.fromkeys(server.ports, "reloaded")
        server.wait_for_state("READY")
