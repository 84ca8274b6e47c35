"""Runs the rendered Deployment's pod as a kubelet would, with processes for containers."""

from contextlib import ExitStack

from tests.deploy.chart import NAMESPACE
from tests.deploy.local import Localiser
from tests.server.app.observed import get
from tests.support.autoscaler import Autoscaler
from tests.support.programs import TAINTWISE, Process, eventually


def install(plane, release):
    """Returns a kubeconfig with the service account's token."""
    plane.kubectl("create", "namespace", NAMESPACE)
    plane.kubectl("apply", "--filename=-", stdin=release.text)
    name = release.pod["spec"]["serviceAccountName"]
    (plane.directory / "token").write_text(plane.service_account_token(name, NAMESPACE))
    asked = {
        "user": f"system:serviceaccount:{NAMESPACE}:{name}",
        "resourceAttributes": {"verb": "update", "resource": "configmaps", "namespace": NAMESPACE},
    }
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: plane.api.request("POST", reviews, {"spec": asked})["status"]["allowed"], "the roles")
    return plane.write_kubeconfig("pod", {"tokenFile": "token"})


class LocalPod(ExitStack):
    def __init__(self, release, directory, *cluster_flags):
        """`cluster_flags` stand for the service account's files, which no process here can be given."""
        super().__init__()
        self.release, self.directory, self.local = release, directory, Localiser()
        self.volumes = {
            volume["name"]: directory / volume["name"] for volume in release.pod["spec"]["volumes"]
        }
        for folder in self.volumes.values():
            folder.mkdir(parents=True)
        for name, text in release.one("ConfigMap")["data"].items():
            (self.volumes["config"] / name).write_text(text)
        assert release.sidecar["command"] == ["taintwise"]
        command = [TAINTWISE, *self.args(release.sidecar), *cluster_flags]
        self.sidecar = Process(command, directory / "taintwise.log")
        self.callback(self.sidecar.stop)

    def args(self, container):
        mounts = {mount["mountPath"]: self.volumes[mount["name"]] for mount in container["volumeMounts"]}
        return self.local.words(container["args"], mounts)

    def probe(self, container, name):
        action = container[name]["httpGet"]
        [port] = [port["containerPort"] for port in container["ports"] if port["name"] == action["port"]]
        return get(self.local.ports[port], action["path"])[0]

    def start_sidecar(self):
        sidecar = self.release.sidecar
        self.sidecar.start().wait_until(
            lambda: self.probe(sidecar, "startupProbe") == 200, "the startup probe"
        )

    def start_autoscaler(self, binary):
        self.autoscaler = Autoscaler(self.directory, [])
        self.autoscaler.command = [binary, *self.args(self.release.autoscaler)]
        self.autoscaler.port = self.local.ports[8085]
        self.callback(self.autoscaler.start().stop)
