"""A real Kueue on a bare control plane. No webhook is registered, so Jobs must be created suspended."""

import json
import os
from pathlib import Path

import pytest
import yaml

from taintwise_server.app.autoscaler_dir import ensure_certificate
from taintwise_server.common.listeners import KeyPair
from tests.support.manifests import manifest
from tests.support.programs import ROOT, Process, eventually, free_port
from tests.support.provisioning import request_crd

EXAMPLE = ROOT / "examples" / "kueue"
VERSION = "kueue.x-k8s.io/v1beta2"
needs_kueue = pytest.mark.skipif(
    not (os.environ.get("KUEUE_BIN") and os.environ.get("KUEUE_CRDS")),
    reason="set KUEUE_BIN and KUEUE_CRDS; see docs/contributing.md",
)


def example(name):
    return list(yaml.load_all((EXAMPLE / name).read_text(), yaml.CSafeLoader))


def install(api, *crds):
    api.create(*crds)

    def is_established(crd):
        stored = api.get(crd["kind"], crd["metadata"]["name"], api_version=crd["apiVersion"])
        conditions = stored["status"]["conditions"] or ()
        return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

    eventually(lambda: all(map(is_established, crds)), "the CRDs", timeout=180)


def start_kueue(plane):
    """It stops with the control plane."""
    crds = [yaml.load(f.read_text(), yaml.CSafeLoader) for f in Path(os.environ["KUEUE_CRDS"]).glob("*.yaml")]
    webhook_port = free_port()
    # With one version the conversion webhook is never called, but Kueue waits until it has put its CA there.
    webhook = {
        "clientConfig": {"url": f"https://127.0.0.1:{webhook_port}"},
        "conversionReviewVersions": ["v1"],
    }
    for crd in crds:
        crd["spec"]["versions"] = [each for each in crd["spec"]["versions"] if each["name"] == "v1beta2"]
        crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    install(plane.api, *crds, request_crd())
    # Its own certificates are the only kind whose folder can be chosen. It awaits the Secret and files.
    namespace, certificates = "kueue-system", plane.directory / "kueue-certificates"
    certificates.mkdir()
    ensure_certificate(KeyPair(certificates / "tls.crt", certificates / "tls.key"), ())
    plane.api.create(
        manifest("Namespace", namespace),
        manifest("Secret", "kueue-webhook-server-cert", {"namespace": namespace}),
    )
    config = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": namespace,
        "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
        "metrics": {"bindAddress": f"127.0.0.1:{free_port()}"},
        "webhook": {"host": "127.0.0.1", "port": webhook_port, "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"qps": 500, "burst": 1000},
        # With the second on, some refusals get no reason, and the API server rejects their status.
        "featureGates": {"VisibilityOnDemand": False, "UnadmittedWorkloadsObservability": False},
        "integrations": {"frameworks": ["batch/job"]},
        **example("kueue-config.yaml")[0],
    }
    path = plane.directory / "kueue.json"
    path.write_text(json.dumps(config))
    command = [os.environ["KUEUE_BIN"], f"--kubeconfig={plane.kubeconfig}", f"--config={path}"]
    plane.processes["kueue"] = kueue = Process(
        command, plane.directory / "kueue.log", {"GOGC": "400"}
    ).start()
    kueue.wait_until(lambda: "Starting workers" in kueue.log, "Kueue's controllers", timeout=300)
    return kueue
