"""Volumes of the plugins that Kubernetes once had built in."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from taintwise_simulator.objects.storage import CSINode, InTreeDisks, PersistentVolume

ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
OLD_ZONE, OLD_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"

_EBS, _GCE, _AZURE = "kubernetes.io/aws-ebs", "kubernetes.io/gce-pd", "kubernetes.io/azure-disk"
_CINDER, _PORTWORX = "kubernetes.io/cinder", "kubernetes.io/portworx-volume"
CSI_DRIVERS = {
    _EBS: "ebs.csi.aws.com",
    _GCE: "pd.csi.storage.gke.io",
    _AZURE: "disk.csi.azure.com",
    _CINDER: "cinder.csi.openstack.org",
    _PORTWORX: "pxd.portworx.com",
}
_CSI_ZONE_KEYS = {
    _EBS: "topology.ebs.csi.aws.com/zone",
    _GCE: "topology.gke.io/zone",
    _CINDER: "topology.cinder.csi.openstack.org/zone",
}


def plugin_and_handle(source: InTreeDisks) -> tuple[str, str] | None:
    if source.aws_elastic_block_store:
        return _EBS, source.aws_elastic_block_store.volume_id.rpartition("/")[2]  # aws://ZONE/ID, or ID
    if source.gce_persistent_disk:
        return _GCE, source.gce_persistent_disk.pd_name
    if source.azure_disk:
        return _AZURE, source.azure_disk.disk_uri
    if source.cinder:
        return _CINDER, source.cinder.volume_id
    return (_PORTWORX, source.portworx_volume.volume_id) if source.portworx_volume else None


def is_migrated(plugin: str, csi_node: CSINode | None) -> bool:
    annotations = csi_node.metadata.annotations if csi_node else {}
    return plugin in annotations.get("storage.alpha.kubernetes.io/migrated-plugins", "").split(",")


def zones_of(label_value: str) -> tuple[str, ...]:
    """A regional disk lists its zones in one label. The scheduler ignores a list with an empty entry."""
    zones = tuple(zone.strip() for zone in label_value.split("__"))
    return zones if all(zones) else ()


def migrated_affinity(volume: PersistentVolume, plugin: str) -> NodeSelector | None:
    """On a node where the CSI driver has taken over, the driver's own label names the zone."""
    selector, labels = volume.node_selector, volume.metadata.labels
    if plugin not in _CSI_ZONE_KEYS:
        return selector
    terms = selector.node_selector_terms if selector else ()
    required = {each.key for term in terms for each in term.match_expressions}
    zone = next((key for keys in (required, labels) for key in (ZONE, OLD_ZONE) if key in keys), ZONE)
    renamed = {zone: _CSI_ZONE_KEYS[plugin]} | ({OLD_REGION: REGION} if zone == OLD_ZONE else {})
    zones = zones_of(labels.get(zone, "")) if zone not in required else ()
    added = (Requirement(renamed[zone], "In", zones),) if zones else ()
    if not terms:
        return NodeSelector((NodeSelectorTerm(added),)) if added else None

    def migrated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        own = (replace(each, key=renamed.get(each.key, each.key)) for each in term.match_expressions)
        return replace(term, match_expressions=(*own, *added))

    return NodeSelector(tuple(map(migrated, terms)))


class InlineDisk(NamedTuple):
    """Two pods on one node can share it only if both merely read."""

    identity: tuple[str, ...]
    read_only: bool
    name_in_pod: str


def inline_disks(pod: Pod) -> Iterator[InlineDisk]:
    for volume in pod.spec.volumes:
        if ebs := volume.aws_elastic_block_store:
            yield InlineDisk(("ebs", ebs.volume_id), False, volume.name)
        elif gce := volume.gce_persistent_disk:
            yield InlineDisk(("gce", gce.pd_name), gce.read_only, volume.name)
        elif iscsi := volume.iscsi:
            yield InlineDisk(("iscsi", iscsi.iqn), iscsi.read_only, volume.name)
        elif rbd := volume.rbd:
            for monitor in rbd.monitors:
                yield InlineDisk(("rbd", monitor, rbd.pool, rbd.image), rbd.read_only, volume.name)
