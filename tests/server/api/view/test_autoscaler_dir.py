import signal

import pytest
import yaml

from tests.support.programs import taintwise
from tests.support.server import Server
from tests.support.view import NODES, ViewServer

SETTINGS = {
    "taints": {
        "startup": ["example.com/boot"],
        "startupPrefixes": ["boot/"],
        "status": ["example.com/audit"],
    },
    "allowedSchedulerNames": ["a", "b"],
    "bypassedSchedulerNames": ["a", "b"],
    "drain": {"skipNodesWithSystemPods": False},
}
DRA, GATE, PREFIX = (
    "--enable-dynamic-resource-allocation",
    "--feature-gates=DRADeviceTaints=true",
    "--startup-taint-prefix=boot/",
)


@pytest.mark.parametrize(("release", "own"), [("1.34", {DRA, GATE}), ("1.35.2", {GATE}), ("1.36", {PREFIX})])
def test_the_flags_follow_the_release_and_our_settings(tmp_path, release, own):
    with ViewServer(tmp_path, config={"autoscalerVersion": release, **SETTINGS}) as server:
        flags = set((server.handover / "flags").read_text().splitlines())

    assert flags & {DRA, GATE, PREFIX} == own
    assert flags >= {
        *(
            "--node-info-cache-expire-time=0s",
            "--force-ds",
            "--balancing-ignore-label=taintwise.dev/template",
        ),
        *("--startup-taint=example.com/boot", "--status-taint=example.com/audit"),
        *("--bypassed-scheduler-names=a,b", "--skip-nodes-with-system-pods=false"),
    }
    assert not any("allowed-scheduler-names" in flag or "readiness" in flag for flag in flags)


def test_the_files_outlast_a_restart_and_name_the_pods_own_token(tmp_path):
    with ViewServer(tmp_path) as server:
        before = {path.name: path.read_bytes() for path in server.handover.iterdir()}

        assert server.process.stop(signal.SIGTERM) == 0
        server.start()

        assert {path.name: path.read_bytes() for path in server.handover.iterdir()} == before
    assert yaml.safe_load(before["cloud-config.yaml"]) == {"address": server.address, "grpc_timeout": "35s"}
    [user] = yaml.safe_load(before["kubeconfig"])["users"]
    assert user["user"] == {"tokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token"}
    assert (server.handover / "tls.key").stat().st_mode & 0o077 == 0


def test_a_damaged_certificate_is_replaced(tmp_path):
    with ViewServer(tmp_path) as server:
        (server.handover / "tls.crt").write_text("half a cert")

        assert server.restart().list(NODES)["kind"] == "NodeList"


def test_a_kubeconfig_with_a_secret_in_it_is_private(view):
    assert (view.handover / "kubeconfig").stat().st_mode & 0o077 == 0


def test_the_view_serves_on_a_certificate_of_the_users_without_a_directory(view, tmp_path):
    own = ViewServer(tmp_path)
    own.handover = view.handover
    flags = ["--view-listen", f"127.0.0.1:{own.view_port}", "--example"]
    with Server(
        tmp_path, *flags, "--view-cert", view.handover / "tls.crt", "--view-key", view.handover / "tls.key"
    ):
        assert [node["metadata"]["name"] for node in own.list(NODES)["items"]] == ["cpu-0", "gpu-a"]
        assert own.open("/api/v1/pods").status == 404


def test_the_view_refuses_to_listen_off_loopback(tmp_path):
    done = taintwise("serve", "--autoscaler-dir", tmp_path, "--view-listen", "0.0.0.0:8087")

    assert done.returncode == 2
    assert "loopback only" in done.stderr


@pytest.mark.parametrize("flag", ["--listen", "--view-listen"])
def test_a_port_that_is_taken_is_named(view, tmp_path, flag):
    free = ["--listen=127.0.0.1:0", "--view-listen=127.0.0.1:0", "--expander-listen=127.0.0.1:0"]

    done = taintwise("serve", "--autoscaler-dir", tmp_path, *free, flag, view.address)

    assert done.returncode == 2
    assert f"{flag} is {view.address}: it is in use" in done.stderr
