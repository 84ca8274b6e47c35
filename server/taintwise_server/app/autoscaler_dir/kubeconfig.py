"""The autoscaler's kubeconfig: our view as the server, trust for both hosts, and its own credentials."""

import base64
import ssl
from pathlib import Path

import yaml

from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import Address
from taintwise_server.kube.credentials import SERVICE_ACCOUNT, Credentials
from taintwise_server.manifests.documents import read_single_document
from taintwise_simulator.objects.meta import Manifest

_PATH_KEYS = ("tokenFile", "client-certificate", "client-key")
_HARMLESS_KEYS = frozenset(_PATH_KEYS)


def autoscaler_user(kubeconfig: str | None) -> Manifest:
    """The current user of a kubeconfig or, with None, the service account of the autoscaler's own pod."""
    if kubeconfig is None:
        return {"tokenFile": str(SERVICE_ACCOUNT / "token")}
    path = Path(kubeconfig).expanduser().absolute()
    document = read_single_document(path)
    try:
        assert isinstance(document, dict)
        context = _entry(document, "context", document["current-context"])
        return _with_absolute_paths(
            _entry(document, "user", context["user"]) if context.get("user") else {}, path.parent
        )
    except (AssertionError, AttributeError, KeyError, StopIteration, TypeError):
        raise InputError(
            f"{kubeconfig}: it has no current context with a user; check `kubectl config view`"
        ) from None


def holds_secrets(user: Manifest) -> bool:
    return not user.keys() <= _HARMLESS_KEYS


def render_kubeconfig(
    view: Address, certificate: bytes, cluster: Credentials | None, user: Manifest
) -> bytes:
    entry: Manifest = {"server": f"https://{view}"}
    if cluster and cluster.endpoint.insecure:
        entry["insecure-skip-tls-verify"] = True
    else:
        authorities = b"\n".join([certificate, _authorities_of(cluster)])
        entry["certificate-authority-data"] = base64.b64encode(authorities).decode()
    if cluster and cluster.endpoint.tls_server_name:
        entry["tls-server-name"] = cluster.endpoint.tls_server_name
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "taintwise-view", "cluster": entry}],
        "users": [{"name": "autoscaler", "user": user}],
        "contexts": [
            {"name": "taintwise-view", "context": {"cluster": "taintwise-view", "user": "autoscaler"}}
        ],
        "current-context": "taintwise-view",
    }
    return yaml.safe_dump(config, sort_keys=False).encode()


def _entry(document: Manifest, section: str, name: str) -> Manifest:
    entry: Manifest = next(
        item.get(section) or {} for item in document[f"{section}s"] if item["name"] == name
    )
    return {key: value for key, value in entry.items() if value not in ("", None)}


def _with_absolute_paths(user: Manifest, directory: Path) -> Manifest:
    """A kubeconfig's paths are relative to its own folder."""
    user = {key: str(directory / value) if key in _PATH_KEYS else value for key, value in user.items()}
    if "/" in user.get("exec", {}).get("command", ""):
        user["exec"] = {**user["exec"], "command": str(directory / user["exec"]["command"])}
    return user


def _authorities_of(cluster: Credentials | None) -> bytes:
    if cluster is None or cluster.ca_pem:
        return (cluster and cluster.ca_pem) or b""
    # Naming our certificate turns the system's authorities off, so they must be named too.
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, system)).encode()
