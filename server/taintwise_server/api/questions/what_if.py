"""The objects that a request brings, and the cluster as it would be with them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from taintwise_server.manifests.documents import parse_documents
from taintwise_server.manifests.left_out import LeftOut
from taintwise_server.manifests.limits import MemoryBudget, TextError, TooLargeError
from taintwise_server.manifests.objects import LoadedObject, load_objects
from taintwise_server.manifests.text import refusal
from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.codec import from_manifest
from taintwise_simulator.objects.defaults import Priorities
from taintwise_simulator.objects.kinds import KIND_OF
from taintwise_simulator.objects.meta import KubeObject, Manifest, Report
from taintwise_simulator.objects.node import GROUP_LABEL, Node
from taintwise_simulator.objects.pod import PriorityClass
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.reports.groups import group_by_node
from taintwise_simulator.templates.anonymise import attribute_patterns
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.observation import NodeObservation
from taintwise_simulator.templates.states import Assessment, NodeState, assess

_AFFECT_NODE_STATES = (Node, ResourceSlice, DeviceTaintRule, DeviceClass)


class WhatIf(NamedTuple):
    objects: Sequence[LoadedObject]
    warnings: tuple[str, ...]  # about what their files hold and nothing reads
    kept: Mapping[tuple[str, str], Manifest]  # as `kept_whole` gives them


class Manifests(Report, frozen=True):
    objects: tuple[Manifest, ...] = ()
    manifests: tuple[str, ...] = ()  # YAML or JSON

    def load(
        self, label: str, budget: MemoryBudget | None = None, left_out: LeftOut | None = None
    ) -> list[LoadedObject]:
        """Raises InputError, which names `label` in place of a file."""
        return load_objects(
            [*self.objects, *self._documents(label, budget or MemoryBudget())],
            label,
            bounded=True,
            left_out=left_out,
        )

    def _documents(self, label: str, budget: MemoryBudget) -> Iterator[object]:
        for number, text in enumerate(self.manifests, 1):
            try:
                yield from (
                    document.content for document in parse_documents(text.removeprefix("\ufeff"), budget)
                )
            except (TextError, TooLargeError) as error:
                raise refusal(f"{label}, text {number}", error) from None


def lay_over(cluster: Cluster, loaded: Sequence[LoadedObject]) -> Cluster:
    """Templates take the new rules, but are not learned again."""
    if not loaded:
        return cluster
    added = list(_with_priorities(cluster, loaded))
    cluster = cluster.with_objects(added)
    if not any(isinstance(obj, _AFFECT_NODE_STATES) for obj in added):
        return cluster
    known = group_by_node(cluster)
    newcomers = [obj for obj in added if isinstance(obj, Node) and obj.name not in known]
    groups = {id_: _judged_again(group, newcomers, cluster) for id_, group in cluster.groups.items()}
    return dataclasses.replace(cluster, groups=groups).reusing(cluster.rules, cluster.templates)


def _with_priorities(cluster: Cluster, loaded: Sequence[LoadedObject]) -> Iterator[KubeObject]:
    """A pod may name a class that only the cluster has."""
    priorities = Priorities(cluster.snapshot.of(PriorityClass).values())
    for entry in loaded:
        obj, manifest = entry.obj, entry.manifest
        resolved = priorities.resolve(KIND_OF[type(obj)], manifest)
        yield obj if resolved is manifest else from_manifest(type(obj), resolved)


def _judged_again(group: NodeGroup, newcomers: Iterable[Node], cluster: Cluster) -> NodeGroup:
    def judge(name: str) -> Assessment:
        if name in group.nodes and group.nodes[name].state is NodeState.STARTING:
            return group.nodes[name]
        inventory = Inventory(snapshot.slices_by_node.get(name, ()), patterns)
        seen = NodeObservation(snapshot.of(Node)[name], inventory, snapshot.pods_by_node.get(name, ()), {})
        return assess(seen, None, cluster.templates.get(group.id), cluster.rules)

    snapshot, patterns = cluster.snapshot, attribute_patterns(cluster.settings.per_machine_attributes)
    joining = [node.name for node in newcomers if node.labels.get(GROUP_LABEL) == group.id]
    nodes = {name: judge(name) for name in (*group.nodes, *joining)}
    return dataclasses.replace(group, nodes=nodes, target_size=group.target_size + len(joining))
