"""A cluster that is read from files."""

from collections.abc import Sequence

from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.manifests.left_out import LeftOut
from taintwise_server.manifests.objects import LoadedObject
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.unknown_keys import in_objects, key_warnings
from taintwise_simulator.objects.workloads import Deployment


def kept_whole(objects: Sequence[LoadedObject], left_out: LeftOut) -> dict[tuple[str, str], Manifest]:
    """By kind and namespace/name, the manifests that lead to an installed configuration."""
    kept = {
        ("Deployment", each.obj.key): each.manifest for each in objects if isinstance(each.obj, Deployment)
    }
    for manifest in left_out.config_maps:
        if isinstance(metadata := manifest.get("metadata"), dict):
            kept["ConfigMap", f"{metadata.get('namespace') or 'default'}/{metadata.get('name')}"] = manifest
    return kept


class FileCluster(EmbeddedCluster):
    def __init__(self, objects: Sequence[LoadedObject], left_out: LeftOut) -> None:
        super().__init__(objects)
        self.warnings = (*left_out.warnings(), *key_warnings(in_objects(objects)))
        self.kept = kept_whole(objects, left_out)
