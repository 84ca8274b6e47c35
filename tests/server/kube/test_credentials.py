"""Each way of logging in, against a real API server."""

import asyncio
import base64
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from taintwise_server.common.errors import ClusterError
from taintwise_server.kube import credentials
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.transport import NotSentError
from tests.support.live import api_client, healed, live_cluster, service_account, stale_kinds, until
from tests.support.relay import Relay

PLUGIN_API = "client.authentication.k8s.io/v1"
READ_ALL = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}]


async def whoami(api):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = await api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    return answer["status"]["userInfo"]["username"].rpartition(":")[2]


async def user_of(kubeconfig):
    async with await api_client(kubeconfig) as api:
        return await whoami(api)


def with_cluster(plane, **cluster):
    path = plane.write_kubeconfig("edited", {"token": plane.token})
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
    path.write_text(json.dumps(config))
    return path


class Plugin:
    """A script beside the kubeconfig that prints what `answer` last set."""

    def __init__(self, plane):
        self._script = plane.directory / "plugin"
        self._script.write_text('#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" > "$0.asked"\ncat "$0.$1$SUFFIX"\n')
        self._script.chmod(0o700)
        entry = {"apiVersion": PLUGIN_API, "command": "./plugin", "args": ["ans"], "provideClusterInfo": True}
        entry |= {"env": [{"name": "SUFFIX", "value": "wer"}], "interactiveMode": "Never"}
        self.kubeconfig = plane.write_kubeconfig("plugin", {"exec": entry})

    def answer(self, **status):
        credential = {"apiVersion": PLUGIN_API, "kind": "ExecCredential", "status": status}
        self._script.with_suffix(".answer").write_text(json.dumps(credential))

    @property
    def asked(self):
        return json.loads(self._script.with_suffix(".asked").read_text())


@pytest.fixture(scope="module")
def pair(control_plane):
    """A client certificate for carol that the API server trusts, and its key, both also in files."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=carol")
    now, day, pem = datetime.now(UTC), timedelta(days=1), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (control_plane.directory / "carol.crt").write_bytes(certificate)
    (control_plane.directory / "carol.key").write_bytes(private)
    control_plane.restart_api_server(f"--client-ca-file={control_plane.directory / 'carol.crt'}")
    return certificate, private


async def test_a_client_certificate_from_files_data_or_a_plugin(control_plane, pair):
    files = {"client-certificate": "carol.crt", "client-key": "carol.key"}
    data = {f"{key}-data": base64.b64encode(pem).decode() for key, pem in zip(files, pair, strict=True)}
    plugin = Plugin(control_plane)
    plugin.answer(clientCertificateData=pair[0].decode(), clientKeyData=pair[1].decode())
    assert await user_of(control_plane.write_kubeconfig("files", files)) == "carol"
    assert await user_of(control_plane.write_kubeconfig("data", data)) == "carol"
    assert await user_of(plugin.kubeconfig) == "carol"


async def test_impersonation_is_honoured(control_plane):
    user = {"token": control_plane.token, "as": "dave", "as-groups": ["a", "b"]}
    assert await user_of(control_plane.write_kubeconfig("as", user)) == "dave"


async def test_the_pods_service_account(control_plane, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(service_account(control_plane, "in-pod", []))
    shutil.copy(control_plane.ca_file, tmp_path / "ca.crt")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    loaded = await credentials.load_credentials(None)
    assert (loaded.server, loaded.ca_pem) == (control_plane.url, control_plane.ca_file.read_bytes())
    async with ApiClient(loaded) as api:
        assert await whoami(api) == "in-pod"


async def test_a_token_that_stops_working_is_a_fault_until_its_file_is_rotated(control_plane, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(service_account(control_plane, "revoked", READ_ALL) + "\n")
    kubeconfig = control_plane.write_kubeconfig("rotated", {"tokenFile": str(token_file)})
    async with live_cluster(kubeconfig, watch_length=2) as cluster:
        control_plane.api.delete("ServiceAccount", "revoked")
        await until(lambda: "Node" in stale_kinds(cluster), "the token to be rejected")
        assert "401: Unauthorized" in cluster.faults()[0].message
        token_file.write_text(control_plane.token)
        await healed(cluster)


async def test_a_plugin_runs_again_at_expiry_and_not_before(control_plane, monkeypatch):
    def set_clock(hours):
        monkeypatch.setattr(credentials, "monotonic", lambda: hours * 3600)

    set_clock(0)
    plugin, soon = Plugin(control_plane), datetime.now(UTC) + timedelta(hours=2)
    plugin.answer(token=service_account(control_plane, "brief", []), expirationTimestamp=soon.isoformat())
    async with await api_client(plugin.kubeconfig) as api:
        assert await whoami(api) == "brief"
        assert plugin.asked["spec"]["cluster"]["server"] == control_plane.url
        plugin.answer(token=control_plane.token)
        set_clock(1)
        assert await whoami(api) == "brief"
        set_clock(2)
        assert await whoami(api) == "admin"
        plugin.answer(token=service_account(control_plane, "unused", []))
        set_clock(100)
        assert await whoami(api) == "admin"


async def test_a_rejected_request_is_sent_again_with_a_new_token(control_plane):
    plugin = Plugin(control_plane)
    plugin.answer(token="expired")
    async with await api_client(plugin.kubeconfig) as api:
        plugin.answer(token=control_plane.token)
        assert await asyncio.gather(*(whoami(api) for _ in range(5))) == ["admin"] * 5


async def test_a_plugin_that_fails_later_is_named(control_plane):
    plugin = Plugin(control_plane)
    plugin.answer(token="expired")
    async with await api_client(plugin.kubeconfig) as api:
        plugin.answer()
        with pytest.raises(NotSentError, match=r"exec plugin /\S+/plugin gave neither"):
            await whoami(api)


async def test_the_servers_certificate_is_checked_as_the_kubeconfig_says(control_plane):
    assert await user_of(with_cluster(control_plane, tls_server_name="kubernetes.default")) == "admin"
    unchecked = with_cluster(control_plane, certificate_authority="", insecure_skip_tls_verify=True)
    assert await user_of(unchecked) == "admin"
    for wrong in ({"tls_server_name": "other.example.com"}, {"certificate_authority": None}):
        with pytest.raises(ClusterError, match="certificate verify failed"):
            await user_of(with_cluster(control_plane, **wrong))


async def test_a_proxy_url_is_used(control_plane):
    with Relay(control_plane.port, as_proxy=True) as proxy:
        assert (
            await user_of(with_cluster(control_plane, proxy_url=f"http://127.0.0.1:{proxy.port}")) == "admin"
        )
    assert proxy.connect_requests == [f"CONNECT 127.0.0.1:{control_plane.port} HTTP/1.1"]


def test_the_library_is_not_imported_until_credentials_are_loaded():
    script = "import sys, taintwise_server.cache.live; sys.exit('kubernetes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
