"""The filters for a pod's volumes."""

from collections.abc import Iterator, Sequence

from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.selectors import Requirement
from taintwise_simulator.objects.storage import CSINode, VolumeAttachment
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters.state import FilterState
from taintwise_simulator.scheduling.volumes import in_tree
from taintwise_simulator.scheduling.volumes.pod_volumes import VolumeZone, out_of_reach
from taintwise_simulator.scheduling.volumes.storage_index import reaches

_SUCCESSORS = {in_tree.OLD_ZONE: in_tree.ZONE, in_tree.OLD_REGION: in_tree.REGION}
_TOPOLOGY_LABELS = frozenset({*_SUCCESSORS, *_SUCCESSORS.values()})


def bound_volumes(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    reasons = []
    for name, selector, plugin, migrated_selector in pod_info.pod_class.volumes.affinities:
        is_migrated = plugin and in_tree.is_migrated(plugin, state.volumes.index.csi_node(node_info))
        required = migrated_selector if is_migrated else selector
        if required and not reaches(required, node_info.node.labels):
            reasons.append(out_of_reach(name, required))
    return reasons


def volume_zone(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    """A node without any zone or region passes."""
    labels = node_info.node.labels
    if not any(key in labels for key in _TOPOLOGY_LABELS):
        return []
    return [
        because(Code.VOLUME_AFFINITY, subject=f"volume {name}", detail=f"{key} In [{', '.join(values)}]")
        for name, key, values in pod_info.pod_class.volumes.zones
        if labels.get(key, labels.get(_SUCCESSORS.get(key, key))) not in values
    ]


def zone_requirements(zones: Sequence[VolumeZone]) -> Iterator[Requirement]:
    """All that `volume_zone` asks of a node's labels."""
    yield from (Requirement(key, "Exists") for key in _TOPOLOGY_LABELS if zones)
    for _, key, values in zones:
        yield from (Requirement(each, "In", values) for each in (key, _SUCCESSORS.get(key, key)))


def csi_drivers(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    """For drivers that set `preventPodSchedulingIfMissing`. A group without nodes is taken to get them."""
    index = state.volumes.index
    csi_node = index.csi_node(node_info)
    if unread := index.unread(CSINode):
        return unread
    is_left_out_of_files = index.snapshot.server_version is None and not index.snapshot.of(CSINode)
    if csi_node is None and (node_info.group_id or is_left_out_of_files):
        return []
    names = (each.driver for each in pod_info.pod_class.volumes.attachables if csi_node or not each.in_tree)
    return [
        because(Code.CSI_DRIVER_MISSING, subject=name)
        for name in dict.fromkeys(names)
        if index.driver(name).spec.prevent_pod_scheduling_if_missing
        and not (csi_node and csi_node.driver(name))
    ]


def unbound_volumes(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    return state.volumes.match(pod_info.pod_class.volumes.unbound, node_info).reasons


def volume_restrictions(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    """A ReadWriteOncePod claim in use is among the pod's obstacles, since it rules out every node."""
    mounted = [disk for pod in state.usage(node_info).pods for disk in in_tree.inline_disks(pod)]
    names = (
        disk.name_in_pod
        for disk in pod_info.pod_class.volumes.disks
        for other in mounted
        if disk.identity == other.identity and not (disk.read_only and other.read_only)
    )
    return [because(Code.VOLUME_CONFLICT, subject=f"volume {name}") for name in dict.fromkeys(names)]


def node_volume_limits(state: FilterState, pod_info: PodInfo, node_info: NodeInfo) -> list[Reason]:
    index, reasons = state.volumes.index, []
    for driver, room in state.volumes.room(pod_info.pod_class.volumes, node_info, state.usage(node_info)):
        needed, free = room.shared + room.private, max(room.limit - room.used, 0)
        if needed > free:
            reasons.append(
                because(Code.VOLUME_LIMIT, subject=driver, needed=str(needed), available=str(free))
            )
        elif needed and node_info.group_id is None and needed + len(index.handles.get(driver, ())) > free:
            # Any of the driver's volumes might be attached, if attachments cannot be read.
            reasons += index.unread(VolumeAttachment)
    return reasons
