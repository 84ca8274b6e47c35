"""Builds the engine's inputs from manifests."""

from datetime import UTC, datetime

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.codec import convert, from_json, from_manifest, to_json
from taintwise_simulator.objects.kinds import KIND_NAMED
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.templates.anonymise import anonymise
from taintwise_simulator.templates.base_template import BaseTemplate
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.view.slices import show_slice

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)


def decode(manifest):
    return from_manifest(KIND_NAMED[manifest["kind"]].model, manifest)


def base_template_of(entry):
    """From an entry made by `manifests.group`."""
    slices = tuple(from_manifest(ResourceSlice, slice_) for slice_ in entry["resourceSlices"])
    return BaseTemplate(anonymise(NodeWithSlices(from_manifest(Node, entry["node"]), slices)))


def node_group(entry, **fields):
    known = {
        "min_size": entry["minSize"],
        "max_size": entry["maxSize"],
        "hourly_price": entry.get("hourlyPrice"),
    }
    return NodeGroup(entry["id"], base_template=base_template_of(entry), **(known | fields))


def cluster_of(*manifests, groups=(), settings=None, server_version=None, now=NOW):
    """`groups` are NodeGroups, and `settings` is written as in the configuration file."""
    snapshot = Snapshot(server_version=server_version).with_objects(map(decode, manifests))
    return Cluster(snapshot, {group.id: group for group in groups}, convert(settings or {}, Settings), now)


def patched(slice_, rules):
    """As the view shows it."""
    return from_json(ResourceSlice, bytes(show_slice(to_json(slice_), slice_, rules)))
