"""A small synchronous client, independent of the one under test."""

import json
import os

import urllib3

from tests.support.programs import kubernetes_release

_CLUSTER_SCOPED = {
    *("Node", "Namespace", "PersistentVolume", "PriorityClass", "ClusterRole", "ClusterRoleBinding"),
    *("ResourceSlice", "DeviceClass", "DeviceTaintRule", "NodeReadinessRule", "CustomResourceDefinition"),
    *("Topology", "ResourceFlavor", "StorageClass", "CSINode", "CSIDriver", "VolumeAttachment"),
    *("ClusterQueue", "AdmissionCheck", "ProvisioningRequestConfig"),
}
# Without the variable, tests that need no control plane must not look for one.
_RELEASE = kubernetes_release() if os.environ.get("KUBERNETES_BIN_DIR") else (1, 34)
_RULE_VERSION = "v1alpha3" if _RELEASE < (1, 36) else "v1beta2" if _RELEASE < (1, 37) else "v1"
API_VERSIONS = {
    **dict.fromkeys(
        ["ResourceSlice", "ResourceClaim", "ResourceClaimTemplate", "DeviceClass"], "resource.k8s.io/v1"
    ),
    **dict.fromkeys(["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"], "apps/v1"),
    "DeviceTaintRule": f"resource.k8s.io/{_RULE_VERSION}",
    **dict.fromkeys(
        ["CSINode", "CSIDriver", "StorageClass", "CSIStorageCapacity", "VolumeAttachment"],
        "storage.k8s.io/v1",
    ),
    "NodeReadinessRule": "readiness.node.x-k8s.io/v1alpha1",
    "Job": "batch/v1",
    "ProvisioningRequest": "autoscaling.x-k8s.io/v1",
    "Lease": "coordination.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
}


class ApiError(Exception):
    def __init__(self, status, body):
        super().__init__(f"{status}: {body[:1000]!r}")
        self.status = status


def path_of(kind, name="", namespace="default", api_version=None):
    """With `namespace=None`, the path that lists every namespace."""
    version = api_version or API_VERSIONS.get(kind, "v1")
    word = kind.lower()
    plural = f"{word[:-1]}ies" if word.endswith("y") else f"{word}es" if word.endswith("s") else f"{word}s"
    scope = "" if kind in _CLUSTER_SCOPED or namespace is None else f"/namespaces/{namespace}"
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}/{name}".rstrip("/")


class KubeApi:
    def __init__(self, url, ca_file, token):
        self.url, self.token = url, token
        # It keeps connections open: a handshake costs several times what a request does.
        self._pool = urllib3.PoolManager(ca_certs=str(ca_file), maxsize=16, retries=False, timeout=60)

    def send(self, method, path, body=None, content_type="application/json", accept="application/json"):
        """Bytes in, bytes out."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type, "Accept": accept}
        response = self._pool.request(method, self.url + path, body=body, headers=headers)
        if response.status >= 300:
            raise ApiError(response.status, response.data)
        return response.data

    def request(self, method, path, body=None):
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return json.loads(
            self.send(method, path, None if body is None else json.dumps(body).encode(), content_type)
        )

    def create(self, *manifests):
        """Returns the last object as created."""
        for manifest in manifests:
            namespace = manifest.get("metadata", {}).get("namespace", "default")
            created = self.request(
                "POST", path_of(manifest["kind"], "", namespace, manifest["apiVersion"]), manifest
            )
        return created

    def get(self, kind, name, **where):
        return self.request("GET", path_of(kind, name, **where))

    def our_events(self, namespace):
        """An API server may record one of its own as it starts."""
        return [e for e in self.list("Event", namespace) if e["source"].get("component") == "taintwise"]

    def list(self, kind, namespace=None, **where):
        return self.request("GET", path_of(kind, "", namespace, **where))["items"]

    def patch(self, kind, name, merge_patch, subresource="", **where):
        return self.request("PATCH", f"{path_of(kind, name, **where)}/{subresource}".rstrip("/"), merge_patch)

    def delete(self, kind, name="", **where):
        """Without a name, every object of the kind."""
        return self.request("DELETE", path_of(kind, name, **where), {"gracePeriodSeconds": 0})
