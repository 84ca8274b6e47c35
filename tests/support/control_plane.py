"""A real control plane on loopback, without kubelets."""

import json
import secrets
import subprocess

import urllib3
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.kube_api import ApiError, KubeApi
from tests.support.programs import Process, free_port, is_listening, kubernetes_release, program

FEATURE_GATES = ",".join(
    f"{gate}=true"
    for gate in ("DRADeviceTaints", "DRAPartitionableDevices", "DRAConsumableCapacity", "DRAExtendedResource")
)
# No node-lifecycle controller: without kubelets it would mark every node unreachable.
CONTROLLERS = (
    "resourceclaim-controller,replicaset-controller,deployment-controller,daemonset-controller,job-controller,"
    "disruption-controller,pod-garbage-collector-controller,device-taint-eviction-controller"
)


def _feature_gates():
    rules = ",DRADeviceTaintRules=true" if kubernetes_release() >= (1, 35) else ""
    return f"--feature-gates={FEATURE_GATES}{rules}"


def _runtime_config():
    """The versions that DeviceTaintRules need. From 1.37 they are in v1."""
    versions = ["v1alpha3", *["v1beta2"] * (kubernetes_release() == (1, 36))]
    return ",".join(f"resource.k8s.io/{version}=true" for version in versions)


class ControlPlane:
    """Starts etcd and the API server. The scheduler and the controllers start when a test asks for them."""

    def __init__(self, directory, runtime_config=None, flags=()):
        self.directory = directory
        self.port, self.etcd_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.etcd_url = f"http://127.0.0.1:{self.etcd_port}"
        self.ca_file = directory / "certs" / "apiserver.crt"
        self.token = secrets.token_hex(16)
        self.processes = {}
        self._runtime_config = runtime_config or _runtime_config()
        self._flags = flags

    def __enter__(self):
        try:
            self._start_etcd()
            self._start_api_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes.values()):
            process.stop()

    def start_scheduler(self, *flags):
        self._run_client("kube-scheduler", *flags)

    def start_controllers(self):
        self._run_client("kube-controller-manager", f"--controllers={CONTROLLERS}")

    def wait_for_api_server(self):
        server = self.processes["kube-apiserver"]
        server.wait_until(lambda: is_listening(self.port), "the API server's port")
        self.api = KubeApi(self.url, self.ca_file, self.token)
        server.wait_until(self._is_ready, "the API server to be ready")

    def restart_api_server(self, *flags):
        """Kills it first, if it runs. Each `--name=value` replaces that flag from now on."""
        server = self.processes["kube-apiserver"]
        server.stop()
        replaced = {flag.partition("=")[0] for flag in flags}
        server.command = [word for word in server.command if word.partition("=")[0] not in replaced]
        server.command += flags
        server.start()
        self.wait_for_api_server()

    def etcdctl(self, *args):
        command = [program("etcdctl"), f"--endpoints={self.etcd_url}", *args]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def compact_etcd(self):
        """Forgets all history. An API server notices at once only with `--watch-cache=false`."""
        written = json.loads(self.etcdctl("put", "/compacted", "now", "--write-out=json"))
        self.etcdctl("compact", str(written["header"]["revision"]))

    def write_kubeconfig(self, name, user, url=None):
        """`user` is a kubeconfig's user entry, such as {"token": ...}."""
        cluster = {"server": url or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self.directory / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def service_account_token(self, name, namespace="default"):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return self.api.request("POST", path, {"spec": {"expirationSeconds": 3600}})["status"]["token"]

    def kubectl(self, *args, kubeconfig=None, stdin=None):
        command = [program("kubectl"), "--kubeconfig", kubeconfig or self.kubeconfig]
        command += ["--cache-dir", self.directory / "kubectl-cache", *args]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _run(self, name, *flags):
        # Collecting less often saves about a third of the time that an API server needs to start.
        log, env = self.directory / f"{name}.log", {"GOGC": "500"}
        self.processes[name] = Process([program(name), *flags], log, env).start()

    def _run_client(self, name, *flags):
        if name not in self.processes:
            self._run(
                name,
                *(f"--kubeconfig={self.kubeconfig}", _feature_gates()),
                *("--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"),
                *flags,
            )

    def _start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        self._run(
            "etcd",
            *(f"--data-dir={self.directory / 'etcd'}", "--unsafe-no-fsync"),
            *(f"--listen-client-urls={self.etcd_url}", f"--advertise-client-urls={self.etcd_url}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        )

    def _start_api_server(self):
        signing_key, tokens = self.directory / "service-accounts.key", self.directory / "tokens.csv"
        signing_key.write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self._run(
            "kube-apiserver",
            *(f"--etcd-servers={self.etcd_url}", f"--cert-dir={self.ca_file.parent}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self.port}"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
            *(f"--token-auth-file={tokens}", "--authorization-mode=RBAC"),
            *(
                f"--service-account-key-file={signing_key}",
                f"--service-account-signing-key-file={signing_key}",
            ),
            "--service-account-issuer=https://127.0.0.1",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *(f"--runtime-config={self._runtime_config}", _feature_gates()),
            *self._flags,
        )
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
        self.processes["kube-apiserver"].wait_until(self.ca_file.exists, "the API server's certificate")
        self.wait_for_api_server()

    def _is_ready(self):
        try:
            return self.api.send("GET", "/readyz") == b"ok" and self.api.get("Namespace", "default")
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
