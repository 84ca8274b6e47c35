"""Asks a real kube-scheduler which nodes each pending pod fits, without letting it bind any.

The scheduler hands an extender the nodes that pass all of its filters. This one notes them and refuses them
all, so no pod changes another's verdict. The scheduler may only read, which also spares the API server.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.manifests import manifest
from tests.support.programs import kubernetes_release

_RECENT_GATES = (
    *("TaintTolerationComparisonOperators", "VolumeLimitScaling"),
    *("UserNamespacesHostNetworkSupport", "DRAListTypeAttributes"),
)
_RBAC = {"apiVersion": "rbac.authorization.k8s.io/v1"}
_TRIED = re.compile(
    r'"(?:Unable to schedule pod; no fit; waiting|Error scheduling pod; retrying)".* pod="([^"]+)"'
)


def gate_flags():
    """For the API server and the scheduler."""
    if kubernetes_release() < (1, 36):  # With this alpha feature, 1.34.3 panics on some pods with two claims.
        return ["--feature-gates=DRAConsumableCapacity=false"]
    return [f"--feature-gates={gate}=true" for gate in _RECENT_GATES]


class _Extender(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.feasible["{namespace}/{name}".format_map(asked["Pod"]["metadata"])] = set(
            asked["NodeNames"]
        )
        answer = b'{"NodeNames": []}'
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answer), answer))


def feasible_nodes(plane, keys):
    """By pod, the nodes that it fits and the line that the scheduler logged for it."""
    tried = {}
    with ThreadingHTTPServer(("127.0.0.1", 0), _Extender) as server:
        server.feasible = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        plane.start_scheduler(f"--config={_configuration(plane, server.server_port)}", "-v=2", *gate_flags())
        with (plane.directory / "kube-scheduler.log").open("rb") as log:

            def has_tried_all():
                lines, _, unfinished = log.read().rpartition(b"\n")
                log.seek(-len(unfinished), 1)
                for line in lines.decode().splitlines():
                    if found := _TRIED.search(line):
                        tried.setdefault(found[1], line)
                return len(tried) >= len(keys)

            try:
                plane.processes["kube-scheduler"].wait_until(
                    has_tried_all, "every pod to be tried", 60 + len(keys) / 10
                )
            finally:
                plane.processes["kube-scheduler"].stop()
                server.shutdown()
    return {key: (server.feasible.get(key, set()), tried[key]) for key in keys}


def _configuration(plane, port):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "reader"}
    account = {"kind": "ServiceAccount", "name": "reader", "namespace": "default"}
    plane.api.create(
        manifest("ServiceAccount", "reader"),
        manifest("ClusterRole", "reader", rules=rules) | _RBAC,
        manifest("ClusterRoleBinding", "reader", roleRef=role, subjects=[account]) | _RBAC,
    )
    kubeconfig = plane.write_kubeconfig("reader", {"token": plane.service_account_token("reader")})
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 5000},
        "parallelism": 1,
        "percentageOfNodesToScore": 100,
        "podInitialBackoffSeconds": 3600,
        "podMaxBackoffSeconds": 3600,
        "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [
            {
                "urlPrefix": f"http://127.0.0.1:{port}",
                "filterVerb": "filter",
                "nodeCacheCapable": True,
                "httpTimeout": "60s",
            }
        ],
    }
    path = plane.directory / "scheduler.json"
    path.write_text(json.dumps(configuration))
    return path
