"""A cluster that is read from files."""

from collections.abc import Sequence

from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.manifests.left_out import LeftOut
from taintwise_server.manifests.objects import LoadedObject
from taintwise_simulator.objects.unknown_keys import in_objects, key_warnings


class FileCluster(EmbeddedCluster):
    def __init__(self, objects: Sequence[LoadedObject], left_out: LeftOut) -> None:
        super().__init__(objects)
        self.warnings = (*left_out.warnings(), *key_warnings(in_objects(objects)))
