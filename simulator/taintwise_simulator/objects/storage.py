"""Volumes and CSI drivers, as far as they tie a pod to nodes or block a drain."""

from msgspec import field

from taintwise_simulator.objects.meta import KubeObject, Model
from taintwise_simulator.objects.selectors import NodeSelector


class HostPathSource(Model, frozen=True):
    path: str = ""


class EmptyDirSource(Model, frozen=True):
    medium: str = ""


class ClaimSource(Model, frozen=True):
    claim_name: str = ""


class EphemeralSource(Model, frozen=True):
    pass


class Volume(Model, frozen=True):
    name: str = ""
    host_path: HostPathSource | None = None
    empty_dir: EmptyDirSource | None = None
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None


class PersistentVolumeClaimSpec(Model, frozen=True):
    volume_name: str = ""


class PersistentVolumeClaim(KubeObject, frozen=True):
    spec: PersistentVolumeClaimSpec = field(default_factory=PersistentVolumeClaimSpec)


class VolumeNodeAffinity(Model, frozen=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Model, frozen=True):
    node_affinity: VolumeNodeAffinity | None = None


class PersistentVolume(KubeObject, frozen=True):
    spec: PersistentVolumeSpec = field(default_factory=PersistentVolumeSpec)


class CSIDriverSpec(Model, frozen=True):
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(KubeObject, frozen=True):
    spec: CSIDriverSpec = field(default_factory=CSIDriverSpec)


class CSINode(KubeObject, frozen=True):
    """It has its Node's name."""
