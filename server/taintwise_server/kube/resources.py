"""The API's collections: their paths, and the older layouts of the device APIs."""

from typing import Any, NamedTuple
from urllib.parse import quote

from taintwise_server.common.errors import ClusterError
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.legacy import LEGACY_API_VERSIONS
from taintwise_simulator.objects.meta import Manifest


class Resource(NamedTuple):
    """A kind in one version that the cluster serves."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def collection(self, namespace: str = "") -> str:
        """Without a namespace, the objects of all of them."""
        scope = f"/namespaces/{_segment(namespace)}" if namespace and self.namespaced else ""
        return f"{version_path(self.api_version)}{scope}/{self.plural}"

    def path(self, key: str) -> str:
        """Of one object, by its "name" or "namespace/name"."""
        namespace, _, name = key.rpartition("/")
        if bool(namespace) != self.namespaced:
            raise ClusterError(f"{key!r} is not the key of a {self.kind}", 400)
        return f"{self.collection(namespace)}/{_segment(name)}"


def version_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _segment(name: str) -> str:
    # These would address a whole collection or namespace, and a delete would take all of it.
    if name in ("", ".", ".."):
        raise ClusterError(f"{name!r} is not the name of an object", 400)
    return quote(name, safe="")


def is_older(version: str, than: str) -> bool:
    """Compares two resourceVersions of one object."""
    return version.isdecimal() and than.isdecimal() and int(version) < int(than)


def in_layout_of(resource: Resource, manifest: Manifest) -> Manifest:
    """Takes a manifest or a merge patch. The server would silently drop fields of the newer layout."""
    if resource.api_version not in LEGACY_API_VERSIONS:
        return manifest
    copy: Manifest = to_plain(manifest)
    if resource.kind == "ResourceSlice":
        for device in _list_at(copy, "spec", "devices"):
            if "basic" not in device:
                device["basic"] = {key: device.pop(key) for key in list(device) if key != "name"}
    elif resource.kind in ("ResourceClaim", "ResourceClaimTemplate"):
        claim = copy if resource.kind == "ResourceClaim" else copy.get("spec")
        for request in _list_at(claim, "spec", "devices", "requests"):
            request.update(request.pop("exactly", None) or {})
    return copy


def _list_at(parent: Any, *path: str) -> list[Manifest]:
    for step in path:
        parent = (parent or {}).get(step)
    return parent or []
