"""Lookups in a snapshot's storage objects. Each index is built on first use."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.meta import EARLIEST, KubeObject, object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.selectors import NodeSelector
from taintwise_simulator.objects.storage import (
    CLASS_ANNOTATION,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    StorageClass,
    VolumeAttachment,
)
from taintwise_simulator.templates.states import NodeState

_Label = tuple[str, str] | None


def reaches(selector: NodeSelector | None, labels: Mapping[str, str]) -> bool:
    """The scheduler matches a volume's affinity against labels alone, so any `matchFields` hold."""
    return selector is None or any(
        (term.match_expressions or term.match_fields)
        and all(each.matches(labels) for each in term.match_expressions)
        for term in selector.node_selector_terms
    )


def size_of(volume: PersistentVolume) -> int:
    size = volume.spec.capacity.get("storage")
    return size.milli if size else 0


class StorageIndex:
    def __init__(self, cluster: Cluster) -> None:
        self.snapshot, self._groups = cluster.snapshot, cluster.groups
        self._group_csi_nodes: dict[str, CSINode | None] = {}

    def unread(self, *models: type[KubeObject]) -> list[Reason]:
        return [because(Code.KIND_UNREAD, subject=m.__name__) for m in models if m in self.snapshot.unread]

    def csi_likeness(self, node_info: NodeInfo) -> Hashable:
        """All that filters read of the node's CSINode, apart from its limits and topology keys."""
        csi_node = self.csi_node(node_info)
        if csi_node is None:
            return node_info.group_id is None
        return tuple(csi_node.metadata.annotations.items()), *[
            each.name for each in csi_node.spec.drivers or ()
        ]

    def csi_node(self, node_info: NodeInfo) -> CSINode | None:
        """A new node gets that of its group's newest node that has finished starting."""
        group_id, csi_nodes = node_info.group_id, self.snapshot.of(CSINode)
        if group_id is None:
            return csi_nodes.get(node_info.name)
        if group_id not in self._group_csi_nodes:
            nodes = self.snapshot.of(Node)
            started = (
                (nodes[name].metadata.creation_timestamp or EARLIEST, name)
                for name, assessment in self._groups[group_id].nodes.items()
                if assessment.state is not NodeState.STARTING and name in nodes
                if name in csi_nodes and csi_nodes[name].spec.drivers
            )
            newest = max(started, default=None)
            self._group_csi_nodes[group_id] = csi_nodes[newest[1]] if newest else None
        return self._group_csi_nodes[group_id]

    def driver(self, name: str) -> CSIDriver:
        return self.snapshot.of(CSIDriver).get(name) or CSIDriver()

    def free_volumes(self, class_name: str, labels: Mapping[str, str]) -> Iterator[PersistentVolume]:
        """The available ones that a node with these labels can reach."""
        by_label = self._free_volumes.get(class_name)
        for label in (None, *labels.items()) if by_label else ():
            for volume in by_label.get(label, ()) if by_label else ():
                if reaches(volume.node_selector, labels):
                    yield volume

    def has_capacity(self, class_name: str, size: int, labels: Mapping[str, str]) -> bool:
        by_label = self._capacities.get(class_name, {})
        for label in (None, *labels.items()):
            for each in by_label.get(label, ()):
                limit = each.capacity if each.maximum_volume_size is None else each.maximum_volume_size
                if (
                    limit
                    and limit.milli >= size
                    and each.node_topology
                    and each.node_topology.matches(labels)
                ):
                    return True
        return False

    @cached_property
    def default_class(self) -> str:
        """The newest, and of those the first by name."""
        defaults = [each for _, each in sorted(self.snapshot.of(StorageClass).items()) if each.is_default]
        return max(defaults, key=lambda c: c.metadata.creation_timestamp or EARLIEST).name if defaults else ""

    @cached_property
    def pods_by_claim(self) -> Mapping[str, list[Pod]]:
        """Those that name the claim and have not finished."""
        pods = defaultdict(list)
        for pod in self.snapshot.of(Pod).values():
            for volume in pod.spec.volumes:
                if volume.persistent_volume_claim and not pod.is_finished:
                    pods[object_key(pod.namespace, volume.persistent_volume_claim.claim_name)].append(pod)
        return dict(pods)

    @cached_property
    def handles(self) -> Mapping[str, Counter[str]]:
        """By driver, how many PersistentVolumes have each handle."""
        handles: dict[str, Counter[str]] = defaultdict(Counter)
        for volume in self.snapshot.of(PersistentVolume).values():
            if volume.spec.csi:
                handles[volume.spec.csi.driver][volume.spec.csi.volume_handle] += 1
        return dict(handles)

    @cached_property
    def attachments(self) -> Mapping[tuple[str, str], set[str]]:
        """Handles by node and driver. A volume stays attached for a while after its pod has gone."""
        handles, volumes = defaultdict(set), self.snapshot.of(PersistentVolume)
        for attachment in self.snapshot.of(VolumeAttachment).values():
            spec = attachment.spec
            if (volume := volumes.get(spec.source.persistent_volume_name)) and volume.spec.csi:
                handles[spec.node_name, spec.attacher].add(volume.spec.csi.volume_handle)
        return dict(handles)

    @cached_property
    def reserved_volumes(self) -> Mapping[tuple[str, str], list[PersistentVolume]]:
        """By class and by the claim that their `claimRef` names."""
        volumes = defaultdict(list)
        for volume in self.snapshot.of(PersistentVolume).values():
            if reference := volume.spec.claim_ref:
                volumes[_class_of(volume), object_key(reference.namespace, reference.name)].append(volume)
        return dict(volumes)

    @cached_property
    def _free_volumes(self) -> Mapping[str, Mapping[_Label, list[PersistentVolume]]]:
        """Local disks number thousands, so they are found by a label that their node must have."""
        volumes: dict[str, dict[_Label, list[PersistentVolume]]] = defaultdict(lambda: defaultdict(list))
        for volume in self.snapshot.of(PersistentVolume).values():
            if not volume.spec.claim_ref and volume.status.phase in ("Available", ""):
                for label in _anchors(volume.node_selector):
                    volumes[_class_of(volume)][label].append(volume)
        return volumes

    @cached_property
    def _capacities(self) -> Mapping[str, Mapping[_Label, list[CSIStorageCapacity]]]:
        found: dict[str, dict[_Label, list[CSIStorageCapacity]]] = defaultdict(lambda: defaultdict(list))
        for each in self.snapshot.of(CSIStorageCapacity).values():
            labels = each.node_topology.match_labels if each.node_topology else {}
            found[each.storage_class_name][next(iter(labels.items()), None)].append(each)
        return found


def _class_of(volume: PersistentVolume) -> str:
    return volume.metadata.annotations.get(CLASS_ANNOTATION, volume.spec.storage_class_name)


def _anchors(selector: NodeSelector | None) -> set[_Label]:
    """A node that the selector matches has one of these labels. None stands for any node."""
    if selector is None:
        return {None}
    anchors: set[_Label] = set()
    for term in selector.node_selector_terms:
        listed = next((each for each in term.match_expressions if each.operator == "In"), None)
        anchors |= {(listed.key, value) for value in listed.values} if listed else {None}
    return anchors
