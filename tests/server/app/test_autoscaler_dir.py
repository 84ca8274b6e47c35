import signal

import pytest
import yaml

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


def test_a_kubeconfig_with_a_secret_in_it_is_private(control_plane, tmp_path):
    with ViewServer(tmp_path, "--kubeconfig", control_plane.kubeconfig) as server:
        assert (server.handover / "kubeconfig").stat().st_mode & 0o077 == 0
