"""Cluster API's real core controllers, with a test infrastructure provider.

CLUSTER_API_BIN names their manager, and CLUSTER_API_CRDS the folder of their CRDs.
"""

import base64
import json
import os
from contextlib import ExitStack
from pathlib import Path

import yaml

from taintwise_server.app.autoscaler_dir import ensure_certificate
from taintwise_server.common.listeners import KeyPair
from tests.support import infrastructure
from tests.support.cluster_api import GROUP, INFRA_GROUP, ClusterApi, crd, install
from tests.support.manifests import LONG_AGO, manifest
from tests.support.programs import Process, free_port

_INFRA = {"api_version": f"{INFRA_GROUP}/v1beta2"}


class RealControllers(ClusterApi):
    """One cluster manages itself, and has the MachineDeployment `gpu`."""

    def __init__(self, plane):
        super().__init__(plane.api)
        self._plane, self._stack = plane, ExitStack()

    def __enter__(self):
        self._install()
        self._create_cluster()
        spec = {"template": {"spec": {"size": "large"}}}
        self.api.create(manifest("TestMachineTemplate", "gpu", apiVersion=_INFRA["api_version"], spec=spec))
        self.scalable()
        # Its webhooks are not registered, so we write the default that they would.
        strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        self.patch("MachineDeployment", "gpu", {"spec": {"rollout": {"strategy": strategy}}})
        self._start_manager()
        self._stack.enter_context(infrastructure.Loop(self._provision))
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _install(self):
        files = sorted(Path(os.environ["CLUSTER_API_CRDS"]).glob("*.yaml"))
        core = [yaml.load(file.read_text(), yaml.CSafeLoader) for file in files]
        for definition in core:
            # Without the conversion webhook, only the stored version can be served.
            definition["spec"]["versions"] = [v for v in definition["spec"]["versions"] if v["storage"]]
        ours = [crd(INFRA_GROUP, kind, "v1beta2") for kind in ("TestMachineTemplate", "TestMachine")]
        for definition in ours:
            definition["metadata"]["labels"] = {f"{GROUP}/v1beta2": "v1beta2"}
        install(self.api, *core, *ours)

    def _create_cluster(self):
        kubeconfig = json.loads(self._plane.kubeconfig.read_text())
        authority = base64.b64encode(self._plane.ca_file.read_bytes()).decode()
        kubeconfig["clusters"][0]["cluster"] = {
            "server": self._plane.url,
            "certificate-authority-data": authority,
        }
        labels = {"labels": {f"{GROUP}/cluster-name": "work"}}
        self.api.create(
            manifest("Secret", "work-kubeconfig", labels, stringData={"value": json.dumps(kubeconfig)})
        )
        self.create(
            "Cluster",
            "work",
            {},
            spec={"controlPlaneEndpoint": {"host": "127.0.0.1", "port": self._plane.port}},
        )
        initialized = {"type": "ControlPlaneInitialized", "status": "True", "reason": "Initialized"}
        status = {
            "initialization": {"infrastructureProvisioned": True, "controlPlaneInitialized": True},
            "conditions": [initialized | {"message": "", "lastTransitionTime": LONG_AGO}],
        }
        self.api.patch("Cluster", "work", {"status": status}, "status", **self.where)

    def _start_manager(self):
        directory = self._plane.directory
        ensure_certificate(KeyPair(certificate=directory / "tls.crt", key=directory / "tls.key"), [])
        command = [
            *(os.environ["CLUSTER_API_BIN"], f"--kubeconfig={self._plane.kubeconfig}"),
            *(f"--webhook-cert-dir={directory}", f"--webhook-port={free_port()}"),
            *("--diagnostics-address=0", f"--health-addr=127.0.0.1:{free_port()}"),
        ]
        self._stack.callback(Process(command, directory / "cluster-api.log").start().stop)

    def _provision(self):
        wanted = self.api.list("TestMachine", **_INFRA)
        for name in (machine["metadata"]["name"] for machine in wanted if "status" not in machine):
            provider_id = f"test://zone-a/{name}"
            infrastructure.boot(self.api, name, provider_id)
            done = {"spec": {"providerID": provider_id}, "status": {"initialization": {"provisioned": True}}}
            self.api.patch("TestMachine", name, done, **_INFRA)
        names = {machine["metadata"]["name"] for machine in wanted}
        for slice_ in self.api.list("ResourceSlice"):
            if slice_["spec"]["nodeName"] not in names:
                infrastructure.shut_down(self.api, slice_["spec"]["nodeName"])
