import pytest

from tests.support.programs import taintwise
from tests.support.server import Server
from tests.support.view import NODES, ViewServer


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
