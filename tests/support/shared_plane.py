"""One control plane for file after file, each of which finds it as new."""

import base64
import http.client
import json
import shutil
from contextlib import ExitStack, closing

from tests.support.control_plane import ControlPlane
from tests.support.programs import eventually

_SYSTEM_NAMESPACES = {"default", "kube-system", "kube-public", "kube-node-lease"}
_API_SERVERS_LEASE = b"/registry/leases/kube-system/apiserver-"


class SharedPlane(ExitStack):
    """It cleans up in etcd itself, so no kind is forgotten and no finalizer holds anything back."""

    def __init__(self, new_directory):
        super().__init__()
        self._new_directory = new_directory
        self._plane = None

    def take(self):
        if self._plane is None:
            self._plane = self.enter_context(ControlPlane(self._new_directory()))
            eventually(lambda: self._names("Namespace") == _SYSTEM_NAMESPACES, "the system's namespaces")
            eventually(lambda: self._names("Service"), "the API server's own Service")
            self._first = self._pids(), self._stored(), self._groups()
        return self._plane

    def give_back(self):
        """After an outage, or if the clean-up fails, the next file gets another one."""
        restored = False
        try:
            for name in self._plane.processes.keys() - self._first[0].keys():
                self._plane.processes.pop(name).stop()
            if self._pids() == self._first[0]:
                self._restore()
                restored = True
        finally:
            if not restored:
                self._plane = None
                self.close()

    def _restore(self):
        _, stored, groups = self._first
        found = self._stored()
        steps = [{"requestDeleteRange": {"key": key}} for key in found.keys() - stored.keys()]
        steps += [{"requestPut": {"key": k, "value": v}} for k, v in stored.items() if found.get(k) != v]
        for first in range(0, len(steps), 100):  # etcd takes 128 at once
            self._etcd("txn", success=steps[first : first + 100])
        eventually(lambda: self._groups() == groups, "the custom APIs to go")
        shutil.rmtree(self._plane.directory / "kubectl-cache", ignore_errors=True)

    def _pids(self):
        return {name: each.running and each.pid for name, each in self._plane.processes.items()}

    def _names(self, kind):
        return {obj["metadata"]["name"] for obj in self._plane.api.list(kind)}

    def _groups(self):
        return {group["name"] for group in self._plane.api.request("GET", "/apis")["groups"]}

    def _stored(self):
        """Keys and values, both in base64."""
        start, end = (base64.b64encode(key).decode() for key in (b"/registry/", b"/registry0"))
        pairs = self._etcd("range", key=start, range_end=end)["kvs"]
        return {p["key"]: p["value"] for p in pairs if _API_SERVERS_LEASE not in base64.b64decode(p["key"])}

    def _etcd(self, call, **request):
        with closing(http.client.HTTPConnection("127.0.0.1", self._plane.etcd_port, timeout=60)) as etcd:
            etcd.request("POST", f"/v3/kv/{call}", json.dumps(request))
            response = etcd.getresponse()
            assert response.status == 200, response.read()
            return json.load(response)
