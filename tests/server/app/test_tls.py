import grpc
import pytest
import yaml

from taintwise_server.app.serve_options import DirectoryFlags, ListenerFlags, ServeFlags, serve_options
from taintwise_server.common.errors import InputError
from tests.server.app.authority import Authority
from tests.server.app.observed import grpc_health
from tests.server.app.secured import SecuredServer
from tests.support.programs import eventually, taintwise

LISTENERS = {"main", "view", "expander", "engine"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with SecuredServer(tmp_path_factory.mktemp("tls"), "--example") as server:
        yield server


def admits(server, listener, pair):
    with server.authority.channel(f"127.0.0.1:{server.ports[listener]}", pair) as channel:
        try:
            return grpc_health(channel) == "SERVING"
        except grpc.RpcError:
            return False


@pytest.mark.parametrize("listener", ["main", "engine"])
def test_only_a_client_from_the_authority_is_admitted(server, listener, tmp_path):
    stranger = Authority(tmp_path, "other").issue("stranger")

    assert [admits(server, listener, pair) for pair in (server.client, stranger, None)] == [
        True,
        False,
        False,
    ]


def test_the_autoscalers_files_name_its_certificate(server):
    assert yaml.safe_load((server.handover / "cloud-config.yaml").read_text()) == {
        "address": server.address,
        "grpc_timeout": "35s",
        "cert": str(server.client[0]),
        "key": str(server.client[1]),
        "cacert": str(server.client_ca),
    }


def cut_short(server):
    server.pair[0].write_bytes(server.pair[0].read_bytes() + server.authority.path.read_bytes()[:200])


def mismatched(server):
    server.pair[1].write_bytes(server.client[1].read_bytes())


def expired(server):
    server.authority.issue("server", days=-1)


@pytest.mark.parametrize(
    ("damage", "why"),
    [(cut_short, "server.crt"), (mismatched, "its own unencrypted key"), (expired, "expired")],
)
def test_a_bad_pair_keeps_the_old_one_until_a_good_one_comes(server, damage, why):
    old = server.presented()

    damage(server)

    eventually(lambda: server.faults("certificate").keys() == LISTENERS, "every listener to refuse it")
    assert why in server.faults("certificate")["main"]
    assert server.metric("faults", area="certificate") == len(LISTENERS)
    assert server.presented() == old
    assert server.probe("/readyz") == 200
    new = server.authority.issue("server")[0].read_text()
    eventually(lambda: server.presented() == {new} and not server.faults("certificate"), "the new one")


def test_the_clients_authority_is_reloaded_too(server, tmp_path):
    other = Authority(tmp_path, "other")
    newcomer = other.issue("newcomer")

    server.client_ca.write_bytes(server.authority.path.read_bytes() + other.path.read_bytes())

    eventually(lambda: admits(server, "main", newcomer), "the new authority to count")
    server.client_ca.write_bytes(server.authority.path.read_bytes())
    eventually(lambda: not admits(server, "main", newcomer), "it to count no longer")


def test_a_plaintext_provider_off_loopback_is_refused():
    done = taintwise("serve", "--example", "--listen", "0.0.0.0:8086")

    assert done.returncode == 2
    assert "can order and delete nodes" in done.stderr and "--allow-plaintext" in done.stderr


def test_the_explicit_flag_allows_it():
    flags = ServeFlags(ListenerFlags(":8086"), engine=ListenerFlags(":8090"), allow_plaintext=True)

    options = serve_options(flags)

    assert (options.main.address, options.engine.address) == (("0.0.0.0", 8086), ("0.0.0.0", 8090))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    authority = Authority(tmp_path, "ca")
    authority.issue("good"), authority.issue("elsewhere", host="127.0.0.9")
    Authority(tmp_path, "other").issue("stranger")


def mutual(name="good", ca="ca.crt"):
    return ListenerFlags("127.0.0.1:1", f"{name}.crt", f"{name}.key", ca)


def directory(name):
    return DirectoryFlags("dir", cert=f"{name}.crt", key=f"{name}.key")


PLAIN = ListenerFlags("127.0.0.1:1")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (ServeFlags(mutual(ca=None)), "give all of --cert, --key and --client-ca"),
        (ServeFlags(mutual(ca="good.key")), "good.key holds no certificate"),
        (ServeFlags(mutual(ca="absent.crt")), "cannot read absent.crt"),
        (ServeFlags(mutual(), autoscaler=DirectoryFlags("dir")), "name it with --autoscaler-cert"),
        (ServeFlags(mutual(), autoscaler=directory("stranger")), "could not connect"),
        (ServeFlags(mutual("stranger"), autoscaler=directory("good")), "could not connect"),
        (ServeFlags(mutual("elsewhere"), autoscaler=directory("good")), "mismatch.*must name 127.0.0.1"),
        (ServeFlags(PLAIN, autoscaler=directory("good")), "are for mutual TLS"),
        (
            ServeFlags(PLAIN, autoscaler=DirectoryFlags(cert="good.crt")),
            "only used to write --autoscaler-dir",
        ),
        (ServeFlags(PLAIN, engine=ListenerFlags(":8090")), "add --engine-cert"),
        (ServeFlags(PLAIN, engine=PLAIN._replace(client_ca="ca.crt")), "needs TLS"),
        (ServeFlags(PLAIN, engine=mutual()._replace(listen=None)), "are for --engine-listen"),
        (ServeFlags(PLAIN, stale_after="soon"), "--stale-after is 'soon': not a duration"),
        (ServeFlags(PLAIN, watch_timeout="10ms"), "write 1s or more"),
    ],
)
def test_flags_that_cannot_work_are_refused_with_the_fix(files, flags, advice):
    with pytest.raises(InputError, match=advice):
        serve_options(flags)


def test_the_servers_certificate_may_come_from_another_authority(files):
    flags = ServeFlags(mutual("stranger"), autoscaler=directory("good")._replace(cacert="other.crt"))

    assert serve_options(flags).directory.client.as_settings()["cacert"].endswith("/other.crt")
