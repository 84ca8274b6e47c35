"""The API's collections, and their paths."""

from typing import NamedTuple
from urllib.parse import quote

from taintwise_server.errors import ClusterError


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
