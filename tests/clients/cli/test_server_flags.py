import pytest

from taintwise import AsyncClient, Tls
from taintwise_server.app.autoscaler_dir import ensure_certificate
from taintwise_server.common.listeners import KeyPair
from tests.clients.cli.running import printed, run, saved
from tests.support.manifests import pod
from tests.support.programs import free_port
from tests.support.server import Server

NOBODY = f"127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--server", NOBODY, "--config", "c.yaml"], "--config cannot apply with --server"),
        (["--server", NOBODY, "--kubeconfig", "k"], "--kubeconfig cannot apply"),
        (["--server", NOBODY, "--example"], "--example cannot apply"),
        (["--server", NOBODY, "--ignore-taint", "a"], "--startup-taint cannot apply"),
        (["--server", NOBODY, "--allowed-scheduler-names", "a"], "--allowed-scheduler-names cannot apply"),
        (["--example", "--server-ca", "ca.crt"], "--server-ca has no effect without --server"),
        (["--server", "https://127.0.0.1"], "write HOST:PORT"),
        (["--server", ""], "write HOST:PORT"),
        (["--server", NOBODY, "--server-cert", __file__], "give both or neither"),
        (["--server", NOBODY, "--server-ca", __file__], "cannot use the authority"),
        (["--server", NOBODY, "--server-ca", "absent.crt"], "absent.crt: No such file"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, complaint):
    result = run("plan", *flags)

    assert result.exit_code == 2
    assert complaint in result.stderr


def test_a_wrong_what_if_file_is_named_before_any_call(tmp_path):
    result = run("plan", "--server", NOBODY, "-f", saved(tmp_path / "pod.json", pod("p", cpu="lots")))

    assert result.exit_code == 2
    assert "pod.json: line 1: Pod default/p" in result.stderr


def test_naming_no_cluster_gets_a_warning():
    assert "no cluster is named" in run("devices").stderr
    assert run("devices", "--example").stderr == ""


def test_a_server_that_is_away_exits_1():
    result = run("plan", "--server", NOBODY)

    assert result.exit_code == 1
    assert f"cannot reach {NOBODY}" in result.stderr


async def test_mutual_tls_on_the_engines_own_listener(tmp_path):
    ours, theirs = (
        KeyPair(tmp_path / f"{name}.crt", tmp_path / f"{name}.key") for name in ("client", "server")
    )
    ensure_certificate(ours, {"client.test"})
    ensure_certificate(theirs, {"engine.test"})
    address = f"127.0.0.1:{free_port()}"
    serving = ["--engine-listen", address, "--engine-cert", theirs.certificate, "--engine-key", theirs.key]
    trusting = ["--server", address, "--server-ca", theirs.certificate]
    known = ["--server-cert", ours.certificate, "--server-key", ours.key]
    tls = Tls(ca=theirs.certificate, cert=ours.certificate, key=ours.key, server_name="engine.test")

    with Server(tmp_path, "--example", *serving, "--engine-client-ca", ours.certificate):
        assert "gpu-a" in printed("devices", *trusting, *known, "--server-name", "engine.test")
        assert run("devices", *trusting, *known, "--server-name", "other.test").exit_code == 1
        assert run("devices", *trusting, "--server-name", "engine.test").exit_code == 1
        assert run("devices", "--server", address).exit_code == 1
        async with AsyncClient(address, tls=tls) as client:
            assert (await client.plan()).scale_ups
