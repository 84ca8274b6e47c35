"""A pod's volumes in a form that can be hashed, and that leaves out the names of those it does not share."""

from typing import NamedTuple

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.selectors import NodeSelector, Requirement
from taintwise_simulator.scheduling.volumes.in_tree import InlineDisk


class VolumeAffinity(NamedTuple):
    name_in_pod: str
    selector: NodeSelector | None
    plugin: str = ""  # Where this in-tree plugin is migrated, the other selector counts.
    migrated_selector: NodeSelector | None = None


class VolumeZone(NamedTuple):
    name_in_pod: str
    key: str
    values: tuple[str, ...]


class UnboundClaim(NamedTuple):
    """It gets a volume once the pod has a node."""

    size: int
    name_in_pod: str
    class_name: str
    provisioner: str  # empty if the class provisions nothing
    topology: NodeSelector | None
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: tuple[Requirement, ...]
    selected_node: str | None
    reserved: tuple[str, ...]  # the volumes whose `claimRef` names it
    is_private: bool


class Attachable(NamedTuple):
    """A volume that counts toward a CSI driver's limit."""

    driver: str
    handle: str  # In `PodVolumes`, empty if no other pod uses the volume.
    in_tree: bool = False  # It counts only on a node that has a CSINode.


class PodVolumes(NamedTuple):
    obstacles: tuple[Reason, ...] = ()
    affinities: tuple[VolumeAffinity, ...] = ()
    zones: tuple[VolumeZone, ...] = ()
    unbound: tuple[UnboundClaim, ...] = ()  # the smallest first
    attachables: tuple[Attachable, ...] = ()
    disks: tuple[InlineDisk, ...] = ()
    single_pod_claims: tuple[str, ...] = ()  # the keys of ReadWriteOncePod claims that others may name too


NO_VOLUMES = PodVolumes()


def out_of_reach(name_in_pod: str, selector: NodeSelector) -> Reason:
    """A CSI driver's own label is easy to leave out of a declaration, so the reason names it."""
    terms = (
        " and ".join(
            f"{each.key} {each.operator} [{', '.join(each.values)}]"
            if each.values
            else f"{each.key} {each.operator}"
            for each in term.match_expressions
        )
        for term in selector.node_selector_terms
    )
    detail = ", or ".join(filter(None, terms)) or "what no node has"
    return because(Code.VOLUME_AFFINITY, subject=f"volume {name_in_pod}", detail=detail)
