"""Warnings about what goes unread in the configuration and the files that a server or command has read."""

from collections.abc import Iterator

from taintwise_server.cache.files import FileCluster
from taintwise_server.cache.source import ClusterSource
from taintwise_server.config.schema import Config
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.unknown_keys import UnknownKey, in_manifest, key_warnings


def input_warnings(source: ClusterSource, settings: Settings) -> tuple[str, ...]:
    of_config = key_warnings(_unknown_keys(settings)) if isinstance(settings, Config) else ()
    return (*of_config, *(source.warnings if isinstance(source, FileCluster) else ()))


def _unknown_keys(config: Config) -> Iterator[UnknownKey]:
    for group in config.node_groups:
        yield from in_manifest("Node", group.node or {}, f"node group {group.id}: node")
        for index, manifest in enumerate(group.resource_slices):
            yield from in_manifest(
                "ResourceSlice", manifest, f"node group {group.id}: resourceSlices[{index}]"
            )
