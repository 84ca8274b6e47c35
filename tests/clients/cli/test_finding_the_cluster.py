"""Which cluster a command reads. The kubeconfigs name closed ports, so the error tells which was chosen."""

import json
import os

import pytest

from tests.clients.cli.running import run, saved
from tests.support.manifests import pod
from tests.support.programs import free_port

PORTS = {name: free_port() for name in ("home", "one", "two", "shadowed", "flag")}


def kubeconfig(path, current, **contexts):
    """Each context has a cluster of its own name, on the port of its value."""
    path.parent.mkdir(exist_ok=True)
    servers = {name: f"http://127.0.0.1:{PORTS[port]}" for name, port in contexts.items()}
    clusters = [{"name": name, "cluster": {"server": server}} for name, server in servers.items()]
    entries = [{"name": name, "context": {"cluster": name}} for name in contexts]
    saved(path, {"clusters": clusters, "contexts": entries, "current-context": current})


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    kubeconfig(tmp_path / ".kube/config", "home", home="home")
    kubeconfig(tmp_path / "one", "", one="one")
    kubeconfig(tmp_path / "two", "two", two="two", one="shadowed")
    kubeconfig(tmp_path / "flag", "flag", flag="flag", other="two")
    saved(tmp_path / "pod.json", pod("p", claim=None))
    saved(tmp_path / "config.json", {})
    (tmp_path / "empty").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize(
    ("variable", "command", "chosen"),
    [
        ("", "plan", "home"),
        ("", "doctor", "home"),
        ("absent:empty:one:two:flag", "plan", "two"),
        ("one:two", "plan --context one", "one"),
        ("one:two", "--context one plan", "one"),
        ("one:two", "--context=one -n ml plan", "one"),
        ("one:two", "plan --context= --config config.json -f pod.json", "two"),
        ("one:two", "plan --kubeconfig flag", "flag"),
        ("one", "plan --kubeconfig flag --context other", "two"),
    ],
)
def test_the_cluster_is_found_as_kubectl_finds_it(monkeypatch, variable, command, chosen):
    monkeypatch.setenv("KUBECONFIG", variable)

    result = run(*command.split())

    assert result.exit_code == 1
    assert f"127.0.0.1:{PORTS[chosen]}" in result.stderr


@pytest.mark.parametrize(
    ("variable", "flags", "warning"),
    [
        ("two", "-f pod.json", "the files hold no node"),
        ("two", "--config config.json", "this one is empty but for what the configuration declares"),
        ("absent", "", "no cluster is named, so this one is empty"),
        (os.devnull, "", "no cluster is named, so this one is empty"),
    ],
)
def test_an_empty_cluster_is_said_to_be_so(monkeypatch, variable, flags, warning):
    monkeypatch.setenv("KUBECONFIG", variable)

    result = run("devices", "-o", "json", *flags.split())

    assert json.loads(result.stdout)["nodes"] == []
    assert warning in result.stderr


def test_a_pod_keeps_its_service_account(monkeypatch, tmp_path):
    monkeypatch.setattr("taintwise_server.kube.credentials.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", "two")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")

    assert "cannot use the pod's service account" in run("plan").stderr
    assert str(PORTS["two"]) in run("plan", "--context", "two").stderr


@pytest.mark.parametrize(
    ("variable", "command", "complaint"),
    [
        ("one:two", "plan --context gone", "it has no context 'gone'"),
        ("one", "plan", "no current-context"),
        ("absent", "plan --context one", "--context needs a kubeconfig"),
        ("two", "plan --context two --example", "each name a cluster"),
        ("two", "plan --context= --server 127.0.0.1:1", "--context cannot apply with --server"),
        ("two", "serve --context two", "No such option"),
    ],
)
def test_a_choice_that_cannot_work_is_refused(monkeypatch, variable, command, complaint):
    monkeypatch.setenv("KUBECONFIG", variable)

    result = run(*command.split())

    assert result.exit_code == 2
    assert complaint in result.stderr
