"""What is made of a kubeconfig. Nothing here opens a connection."""

import json

import pytest

from taintwise_server.common.errors import InputError
from taintwise_server.kube.credentials import load_credentials
from taintwise_server.kube.kubeconfig import ExecPlugin, PluginEntry
from taintwise_server.kube.login import Endpoint, LoginError

SERVER = "https://127.0.0.1:1"


def config(cluster=None, user=None, **top):
    document = {
        "clusters": [{"name": "c", "cluster": {"server": SERVER, **(cluster or {})}}],
        "users": [{"name": "u", "user": user or {}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    return json.dumps(document | top)


def plugin(command, *args, **entry):
    return config(user={"exec": {"apiVersion": "v1", "command": command, "args": args, **entry}})


async def load(directory, text):
    (directory / "config").write_text(text)
    return await load_credentials(str(directory / "config"))


BAD = {
    "is empty": "",
    "not valid YAML at line 2": "a: b\ntoken: s3cret: [",
    "no current-context": config(**{"current-context": ""}),
    "name gone in kube-config/contexts": config(**{"current-context": "gone"}),
    "name u in kube-config/users": config(users=[]),
    "is malformed": config(contexts=[3]),
    'server is "127.0.0.1:1"': config({"server": "127.0.0.1:1"}),
    "Port could not be cast": config({"server": "https://127.0.0.1:port"}),
    "insecure-skip-tls-verify is": config({"insecure-skip-tls-verify": "yes"}),
    "missing.crt": config({"certificate-authority": "missing.crt"}),
    "not a PEM certificate": config({"certificate-authority-data": "AAAA"}),
    "remove one": config({"certificate-authority-data": "AAAA", "insecure-skip-tls-verify": True}),
    "SOCKS is not supported": config({"proxy-url": "socks5://127.0.0.1:1"}),
    "missing-token: No such file": config(user={"tokenFile": "missing-token"}),
    "line break": config(user={"token": "s3cret\nmore"}),
    "not a matching": config(user={"client-certificate-data": "AAAA", "client-key-data": "AAAA"}),
    "auth-provider is not supported": config(user={"auth-provider": {"name": "oidc"}}),
    "exec.command: it is missing": config(user={"exec": {"apiVersion": "v1"}}),
    "No such file or directory. Install it": plugin("./absent", installHint="Install it"),
    "status 3: log in first": plugin("sh", "-c", "echo log in first >&2; exit 3"),
    "did not print an ExecCredential": plugin("echo", "s3cret"),
    "answered in v0": plugin("echo", '{"apiVersion": "v0", "status": {"token": "s3cret"}}'),
}


@pytest.mark.parametrize("cause", BAD)
async def test_a_bad_kubeconfig_is_named_with_its_cause_and_no_secret(tmp_path, cause):
    with pytest.raises(InputError) as refusal:
        await load(tmp_path, BAD[cause])
    assert str(refusal.value).startswith(f"cannot use kubeconfig {tmp_path / 'config'}: ")
    assert cause in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


async def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        await load_credentials(str(tmp_path / "absent"))


async def test_outside_a_pod_the_alternatives_are_named(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(InputError, match=r"service account.*--kubeconfig"):
        await load_credentials(None)


@pytest.mark.parametrize(
    ("server", "user", "sent"),
    [
        (SERVER, {"token": "inline", "tokenFile": "token"}, "Bearer filed"),
        (SERVER, {"token": "inline", "exec": {"apiVersion": "v1", "command": "false"}}, "Bearer inline"),
        (SERVER, {"token": "", "client-key": "", "exec": None}, None),
        ("http://127.0.0.1:1", {"token": "inline"}, None),
    ],
)
async def test_the_token_is_chosen_as_kubectl_does(tmp_path, server, user, sent):
    (tmp_path / "token").write_text("filed\n")
    credentials = await load(tmp_path, config({"server": f"{server}/prefix/"}, user))
    assert dict((await credentials.access()).headers).get("Authorization") == sent
    assert (credentials.server, credentials.ca_pem) == (f"{server}/prefix", None)


async def test_a_plugin_that_hangs_is_ended():
    hanging = ExecPlugin(PluginEntry("sleep", "v1", ("600",), interactive_mode="Never"), {}, 0.1)
    with pytest.raises(LoginError, match="did not finish"):
        await hanging.fetch()


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.example.com", "", True),
        ("api.example.com", "other.test, .example.com", False),
        ("api.example.com", "ample.com", True),
        ("api.example.com:6443", "api.example.com:6443", False),
        ("api.example.com", "*", False),
        ("192.0.2.7:443", "192.0.2.0/24", False),
        ("192.0.2.7:443", "198.51.100.0/24", True),
        ("127.0.0.1:6443", "", False),
    ],
)
def test_the_environments_proxy(monkeypatch, host, no_proxy, proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:1")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert Endpoint(f"https://{host}").proxy() == ("http://127.0.0.1:1" if proxied else None)
