"""Finds the claim behind each of a pod's volumes, and what that claim asks of a node."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.meta import KubeObject, object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.storage import (
    CLASS_ANNOTATION,
    CSIDriver,
    PersistentVolume,
    PersistentVolumeClaim,
    StatefulSetSource,
    StorageClass,
    Volume,
)
from taintwise_simulator.scheduling.terms import requirements_of
from taintwise_simulator.scheduling.volumes import in_tree
from taintwise_simulator.scheduling.volumes.pod_volumes import (
    Attachable,
    UnboundClaim,
    VolumeAffinity,
    VolumeZone,
)
from taintwise_simulator.scheduling.volumes.storage_index import StorageIndex

_TOPOLOGY_LABELS = (in_tree.OLD_ZONE, in_tree.OLD_REGION, in_tree.ZONE, in_tree.REGION)


class VolumeClaim(NamedTuple):
    name_in_pod: str
    key: str
    claim: PersistentVolumeClaim | None  # None if it is missing
    exists: bool  # False for one that a controller has yet to make from a template
    is_ephemeral: bool


def volume_claims(pod: Pod, index: StorageIndex) -> list[VolumeClaim]:
    """Each claim once, however many volumes name it."""
    found = (_claim_of(pod, v, index) for v in pod.spec.volumes if v.persistent_volume_claim or v.ephemeral)
    return list({each.key: each for each in found}.values())


def _claim_of(pod: Pod, volume: Volume, index: StorageIndex) -> VolumeClaim:
    source, is_ephemeral = volume.ephemeral, False
    if volume.persistent_volume_claim:
        name = volume.persistent_volume_claim.claim_name
    elif isinstance(source, StatefulSetSource):
        name = f"{volume.name}-{pod.name}"
    else:
        name, is_ephemeral = f"{pod.name}-{volume.name}", True
    key = object_key(pod.namespace, name)
    claim = index.snapshot.of(PersistentVolumeClaim).get(key)
    if claim or source is None:
        return VolumeClaim(volume.name, key, claim, True, is_ephemeral)
    template = source.volume_claim_template
    made = PersistentVolumeClaim(
        replace(template.metadata, name=name, namespace=pod.namespace), template.spec
    )
    return VolumeClaim(volume.name, key, made, False, is_ephemeral)


def claim_conditions(
    pod: Pod, use: VolumeClaim, is_private: bool, index: StorageIndex
) -> Iterator[Reason | VolumeAffinity | VolumeZone | UnboundClaim]:
    claim = use.claim
    if claim is None or (not use.exists and index.unread(PersistentVolumeClaim)):
        yield _missing(PersistentVolumeClaim, use.key, index)
    elif problem := _problem(pod, use, claim):
        yield unusable(use.key, problem)
    elif claim.is_bound:
        volume = index.snapshot.of(PersistentVolume).get(claim.spec.volume_name)
        if volume is None:
            yield _missing(PersistentVolume, claim.spec.volume_name, index)
        else:
            yield from volume_conditions(use, volume)
    else:
        yield _unbound(use, claim, is_private, index)


def volume_conditions(use: VolumeClaim, volume: PersistentVolume) -> Iterator[VolumeAffinity | VolumeZone]:
    if source := in_tree.plugin_and_handle(volume.spec):
        migrated = in_tree.migrated_affinity(volume, source[0])
        yield VolumeAffinity(use.name_in_pod, volume.node_selector, source[0], migrated)
    elif volume.node_selector:
        yield VolumeAffinity(use.name_in_pod, volume.node_selector)
    # The VolumeZone plugin passes over ephemeral volumes.
    for key in _TOPOLOGY_LABELS if volume.metadata.labels and not use.is_ephemeral else ():
        if zones := in_tree.zones_of(volume.metadata.labels.get(key, "")):
            yield VolumeZone(use.name_in_pod, key, zones)


def unusable(key: str, problem: str) -> Reason:
    return because(Code.UNUSABLE_CLAIM, subject=f"PersistentVolumeClaim {key}", detail=problem)


def attachable_of(use: VolumeClaim, index: StorageIndex) -> Attachable | None:
    if use.claim is None:
        return None
    if volume := index.snapshot.of(PersistentVolume).get(use.claim.spec.volume_name):
        if csi := volume.spec.csi:
            return Attachable(csi.driver, csi.volume_handle)
        source = in_tree.plugin_and_handle(volume.spec)
        return source and Attachable(in_tree.CSI_DRIVERS[source[0]], source[1], True)
    storage_class = index.snapshot.of(StorageClass).get(_class_name(use.claim, index))
    if storage_class is None:
        return None
    name = storage_class.provisioner
    return Attachable(in_tree.CSI_DRIVERS.get(name, name), f"claim {use.key}", name in in_tree.CSI_DRIVERS)


def _missing(model: type[KubeObject], key: str, index: StorageIndex) -> Reason:
    return (index.unread(model) or [because(Code.MISSING_OBJECT, subject=f"{model.__name__} {key}")])[0]


def _problem(pod: Pod, use: VolumeClaim, claim: PersistentVolumeClaim) -> str:
    if claim.status.phase == "Lost":
        return "has lost its volume"
    if claim.metadata.deletion_timestamp:
        return "is being deleted"
    owner = claim.metadata.controller
    has_uids = use.is_ephemeral and pod.metadata.uid and claim.metadata.uid
    return "belongs to another pod" if has_uids and (not owner or owner.uid != pod.metadata.uid) else ""


def _class_name(claim: PersistentVolumeClaim, index: StorageIndex) -> str:
    """Kubernetes gives the default class to any unbound claim that names none, however old."""
    name = claim.metadata.annotations.get(CLASS_ANNOTATION, claim.spec.storage_class_name)
    return index.default_class if name is None else name


def _unbound(
    use: VolumeClaim, claim: PersistentVolumeClaim, is_private: bool, index: StorageIndex
) -> Reason | UnboundClaim:
    """A claim that does not exist yet will be bound before the pod is scheduled, even in Immediate mode."""
    spec, name, classes = claim.spec, _class_name(claim, index), index.snapshot.of(StorageClass)
    if unread := index.unread(StorageClass, PersistentVolume, CSIDriver):
        return unread[0]
    if name and name not in classes:
        return _missing(StorageClass, name, index)
    if not name and spec.storage_class_name is None and not classes and index.snapshot.server_version is None:
        return because(Code.KIND_UNREAD, subject="StorageClass")  # The files do not show the default.
    storage_class = classes.get(name) or StorageClass()
    if use.exists and (spec.volume_name or storage_class.volume_binding_mode != "WaitForFirstConsumer"):
        detail = "its claim is not bound, and does not wait for its first consumer"
        return because(Code.VOLUME_UNBOUND, subject=f"volume {use.name_in_pod}", detail=detail)
    size = spec.resources.requests.get("storage")
    reserved = index.reserved_volumes.get((name, use.key), ())
    return UnboundClaim(
        size.milli if size else 0,
        use.name_in_pod,
        name,
        "" if storage_class.provisioner == "kubernetes.io/no-provisioner" else storage_class.provisioner,
        storage_class.node_selector,
        frozenset(spec.access_modes),
        spec.volume_mode,
        spec.volume_attributes_class_name,
        requirements_of(spec.selector) if spec.selector else (),
        claim.metadata.annotations.get("volume.kubernetes.io/selected-node"),
        tuple(
            v.name for v in reserved if v.spec.claim_ref and v.spec.claim_ref.uid in ("", claim.metadata.uid)
        ),
        is_private,
    )
