"""Volumes, their claims and classes, and CSI drivers, as far as they keep a pod to nodes or block a drain."""

from collections.abc import Sequence

from msgspec import field

from taintwise_simulator.objects.meta import KubeObject, Model, ObjectMeta
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement

# It predates `storageClassName`, and still outranks it.
CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_CLASS_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class VolumeResources(Model, frozen=True):
    requests: dict[str, Quantity] = {}


class PersistentVolumeClaimSpec(Model, frozen=True):
    volume_name: str = ""
    storage_class_name: str | None = None  # None asks for the default class, and "" for none
    access_modes: tuple[str, ...] = ()
    resources: VolumeResources = VolumeResources()
    selector: LabelSelector | None = None
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class PhaseStatus(Model, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(KubeObject, frozen=True):
    spec: PersistentVolumeClaimSpec = field(default_factory=PersistentVolumeClaimSpec)
    status: PhaseStatus = PhaseStatus()

    @property
    def is_bound(self) -> bool:
        """The scheduler asks for the annotation. A file that was written by hand has no phase either."""
        completed = "pv.kubernetes.io/bind-completed" in self.metadata.annotations
        return bool(self.spec.volume_name) and (completed or self.status.phase != "Pending")


class HostPathSource(Model, frozen=True):
    path: str = ""


class EmptyDirSource(Model, frozen=True):
    medium: str = ""


class ClaimSource(Model, frozen=True):
    claim_name: str = ""


class ClaimTemplate(Model, frozen=True):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: PersistentVolumeClaimSpec = field(default_factory=PersistentVolumeClaimSpec)


class EphemeralSource(Model, frozen=True):
    volume_claim_template: ClaimTemplate = field(default_factory=ClaimTemplate)


class StatefulSetSource(EphemeralSource, frozen=True):
    """One of `volumeClaimTemplates`, in a pod that does not exist yet. Its claim may outlive the pod."""


class VolumeIdSource(Model, frozen=True):
    volume_id: str = field(default="", name="volumeID")


class GcePersistentDiskSource(Model, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class AzureDiskSource(Model, frozen=True):
    disk_uri: str = field(default="", name="diskURI")


class IscsiSource(Model, frozen=True):
    iqn: str = ""
    read_only: bool = False


class RbdSource(Model, frozen=True):
    monitors: tuple[str, ...] = ()
    image: str = ""
    pool: str = "rbd"
    read_only: bool = False


class InTreeDisks(Model, frozen=True, kw_only=True):
    """The sources that Kubernetes hands on to a CSI driver."""

    aws_elastic_block_store: VolumeIdSource | None = None
    gce_persistent_disk: GcePersistentDiskSource | None = None
    azure_disk: AzureDiskSource | None = None
    cinder: VolumeIdSource | None = None
    portworx_volume: VolumeIdSource | None = None


class Volume(InTreeDisks, frozen=True):
    name: str = ""
    host_path: HostPathSource | None = None
    empty_dir: EmptyDirSource | None = None
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    iscsi: IscsiSource | None = None
    rbd: RbdSource | None = None


def with_claim_templates(volumes: Sequence[Volume], templates: Sequence[ClaimTemplate]) -> tuple[Volume, ...]:
    """The volumes of a StatefulSet's pods. A claim template replaces the volume of its name."""
    own = {
        each.metadata.name: Volume(each.metadata.name, ephemeral=StatefulSetSource(each))
        for each in templates
    }
    return (*own.values(), *(volume for volume in volumes if volume.name not in own))


class VolumeNodeAffinity(Model, frozen=True):
    required: NodeSelector | None = None


class CSISource(Model, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class ClaimReference(Model, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class PersistentVolumeSpec(InTreeDisks, frozen=True):
    node_affinity: VolumeNodeAffinity | None = None
    csi: CSISource | None = None
    capacity: dict[str, Quantity] = {}
    access_modes: tuple[str, ...] = ()
    claim_ref: ClaimReference | None = None
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class PersistentVolume(KubeObject, frozen=True):
    spec: PersistentVolumeSpec = field(default_factory=PersistentVolumeSpec)
    status: PhaseStatus = PhaseStatus()

    @property
    def node_selector(self) -> NodeSelector | None:
        return self.spec.node_affinity.required if self.spec.node_affinity else None


class TopologyRequirement(Model, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologyTerm(Model, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(KubeObject, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def is_default(self) -> bool:
        return "true" in map(self.metadata.annotations.get, _DEFAULT_CLASS_ANNOTATIONS)

    @property
    def node_selector(self) -> NodeSelector | None:
        terms = tuple(
            NodeSelectorTerm(
                tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions)
            )
            for term in self.allowed_topologies
        )
        return NodeSelector(terms) if terms else None


class CSIStorageCapacity(KubeObject, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class CSIDriverSpec(Model, frozen=True):
    prevent_pod_scheduling_if_missing: bool = False
    storage_capacity: bool = False


class CSIDriver(KubeObject, frozen=True):
    spec: CSIDriverSpec = field(default_factory=CSIDriverSpec)


class VolumeCount(Model, frozen=True):
    count: int | None = None


class CSINodeDriver(Model, frozen=True):
    name: str = ""
    topology_keys: tuple[str, ...] | None = None  # The API server writes null for none.
    allocatable: VolumeCount = VolumeCount()


class CSINodeSpec(Model, frozen=True):
    drivers: tuple[CSINodeDriver, ...] | None = None  # Likewise.


class CSINode(KubeObject, frozen=True):
    """It has its Node's name."""

    spec: CSINodeSpec = CSINodeSpec()

    def driver(self, name: str) -> CSINodeDriver | None:
        return next((driver for driver in self.spec.drivers or () if driver.name == name), None)


class AttachmentSource(Model, frozen=True):
    persistent_volume_name: str = ""


class VolumeAttachmentSpec(Model, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(KubeObject, frozen=True):
    spec: VolumeAttachmentSpec = VolumeAttachmentSpec()
