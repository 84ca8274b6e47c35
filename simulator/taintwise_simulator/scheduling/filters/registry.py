"""Every filter, under the name of the scheduler's plugin, in the order that decides the reasons reported."""

from collections.abc import Callable
from enum import Flag, auto
from itertools import groupby
from typing import NamedTuple, TypeAlias

from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.objects.reasons import Reason, any_certain
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters import inter_pod, node, resources, volumes
from taintwise_simulator.scheduling.filters.state import FilterState
from taintwise_simulator.scheduling.pod_class import PodClass

Check: TypeAlias = Callable[[FilterState, PodInfo, NodeInfo], list[Reason]]
Stages: TypeAlias = tuple[tuple[Check, ...], ...]


class Reads(Flag):
    """What a filter's answer depends on, beside the pod's class. No filter reads the pod itself."""

    NODE = (
        auto()
    )  # The Node and its CSINode, so the answer never changes. `NodeClasses` must know what it reads.
    USAGE = auto()  # What other pods have taken. Placing more pods never lifts a refusal.
    DEVICES = auto()  # The same for the node's devices.
    DOMAINS = auto()  # The pod's `CycleState`, and the pods in the node's topology domains.
    OWN = NODE | USAGE | DEVICES


class Filter(NamedTuple):
    plugin: str
    check: Check
    reads: Reads
    stage: int  # A search for a node stops after the first stage that certainly refuses.
    applies_to: Callable[[PodClass], object] = lambda _: True


# The cheapest first. Devices precede resources, for which every pod on the node must be read.
FILTERS = (
    Filter("PreFilter", node.pre_filter, Reads.NODE, 0, lambda c: c.obstacles),
    Filter("NodeUnschedulable", node.node_unschedulable, Reads.NODE, 1),
    Filter("NodeAffinity", node.node_affinity, Reads.NODE, 1, lambda c: c.requirements.selects_nodes),
    Filter("TaintToleration", node.taint_toleration, Reads.NODE, 1),
    Filter(
        "NodeDeclaredFeatures", node.node_declared_features, Reads.NODE, 1, lambda c: c.requirements.features
    ),
    Filter("DynamicResources", node.allocated_claims, Reads.NODE, 2, lambda c: c.claim_restrictions),
    Filter("VolumeBinding", volumes.bound_volumes, Reads.NODE, 2, lambda c: c.volumes.affinities),
    Filter("VolumeZone", volumes.volume_zone, Reads.NODE, 2, lambda c: c.volumes.zones),
    Filter("NodeVolumeLimits", volumes.csi_drivers, Reads.NODE, 2, lambda c: c.volumes.attachables),
    Filter("VolumeBinding", volumes.unbound_volumes, Reads.USAGE, 3, lambda c: c.volumes.unbound),
    Filter("DynamicResources", resources.dynamic_resources, Reads.DEVICES, 4, lambda c: c.can_allocate),
    Filter("NodeResourcesFit", resources.node_resources_fit, Reads.USAGE, 5),
    Filter("NodePorts", resources.node_ports, Reads.USAGE, 5, lambda c: c.requirements.ports),
    Filter("VolumeRestrictions", volumes.volume_restrictions, Reads.USAGE, 5, lambda c: c.volumes.disks),
    Filter("NodeVolumeLimits", volumes.node_volume_limits, Reads.USAGE, 5, lambda c: c.volumes.attachables),
    Filter("InterPodAffinity", inter_pod.inter_pod_affinity, Reads.DOMAINS, 6),
    Filter("PodTopologySpread", inter_pod.pod_topology_spread, Reads.DOMAINS, 6),
)
INTER_POD: Stages = (tuple(each.check for each in FILTERS if each.reads is Reads.DOMAINS),)


def stages_for(pod_class: PodClass, reads: Reads) -> Stages:
    """The filters that concern the class, and read no more than this."""
    chosen = (each for each in FILTERS if each.reads in reads and each.applies_to(pod_class))
    return tuple(tuple(each.check for each in stage) for _, stage in groupby(chosen, lambda each: each.stage))


def run_filters(
    stages: Stages, state: FilterState, pod_info: PodInfo, node_info: NodeInfo, every: bool = False
) -> list[Reason]:
    found: list[Reason] = []
    for stage in stages:
        for check in stage:
            found += check(state, pod_info, node_info)
        if found and not every and any_certain(found):
            break
    return found
