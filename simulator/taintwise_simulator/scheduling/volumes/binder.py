"""The volume side of a simulation: which claims are bound and in use, and which volumes are taken."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.node_info import NodeInfo, NodeUsage
from taintwise_simulator.dra.undo import UndoLog
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from taintwise_simulator.objects.storage import CSIStorageCapacity, InTreeDisks, PersistentVolume
from taintwise_simulator.scheduling.existing_pods import ExistingPods
from taintwise_simulator.scheduling.volumes import in_tree
from taintwise_simulator.scheduling.volumes.claims import (
    VolumeClaim,
    attachable_of,
    claim_conditions,
    unusable,
    volume_claims,
    volume_conditions,
)
from taintwise_simulator.scheduling.volumes.pod_volumes import (
    NO_VOLUMES,
    Attachable,
    PodVolumes,
    UnboundClaim,
    VolumeAffinity,
    VolumeZone,
    out_of_reach,
)
from taintwise_simulator.scheduling.volumes.storage_index import StorageIndex, reaches, size_of

# Those of a volume that limit where its pod may go.
_SOURCES = attrgetter("persistent_volume_claim", "ephemeral", "iscsi", "rbd", *InTreeDisks.__struct_fields__)


class Match(NamedTuple):
    volumes: dict[str, PersistentVolume]  # by name in the pod; the other claims are provisioned
    reasons: list[Reason]


class Room(NamedTuple):
    """On one node, for the volumes of one driver."""

    limit: int
    used: int
    shared: int  # those that the pod adds, and that its siblings would then share
    private: int  # those that each such pod adds


class VolumeBinder:
    def __init__(self, cluster: Cluster, existing_pods: ExistingPods, undo: UndoLog) -> None:
        self.index, self._existing_pods, self._undo = StorageIndex(cluster), existing_pods, undo
        # By claim. For a provisioned volume, all that is known is where it can be reached.
        self._bindings: dict[str, PersistentVolume | NodeSelector | None] = {}
        self._taken: dict[str, bool] = {}  # by volume
        self._users: dict[str, frozenset[str]] = {}  # of ReadWriteOncePod claims, where they have changed
        # By pod, with the pod that they are of.
        self._claims: dict[str, tuple[Pod, list[VolumeClaim], list[Attachable]]] = {}

    def prepare(self, pod: Pod) -> PodVolumes:
        """It holds until one of the pod's claims is bound, or another pod starts or stops using one."""
        if not any(map(any, map(_SOURCES, pod.spec.volumes))):
            return NO_VOLUMES
        uses, attachables = self._look_up(pod)
        found: list[Reason | VolumeAffinity | VolumeZone | UnboundClaim] = []
        private, single = set(), []
        for use in uses:
            is_private = self._is_private(pod, use)
            found += self._conditions(pod, use, is_private)
            if is_private and (attachable := attachable_of(use, self.index)) and self._is_unique(attachable):
                private.add(attachable)
            if _is_single_pod(use):
                single += [] if is_private else [use.key]
                if self._users_of(use.key) - {pod.key}:
                    found.append(unusable(use.key, "is ReadWriteOncePod, and another pod uses it"))
        return PodVolumes(
            tuple(each for each in found if isinstance(each, Reason)),
            tuple(each for each in found if isinstance(each, VolumeAffinity)),
            tuple(each for each in found if isinstance(each, VolumeZone)),
            tuple(sorted((each for each in found if isinstance(each, UnboundClaim)), key=lambda c: c.size)),
            tuple(each._replace(handle="") if each in private else each for each in attachables),
            tuple(in_tree.inline_disks(pod)),
            tuple(single),
        )

    def match(
        self, claims: Sequence[UnboundClaim], node_info: NodeInfo, besides: Collection[str] = ()
    ) -> Match:
        """Gives each claim the smallest volume that suits it, or else asks whether one can be provisioned."""
        match, chosen = Match({}, []), set(besides)
        for claim in claims:
            volume = None if claim.selected_node is not None else self._best_volume(claim, node_info, chosen)
            if volume:
                match.volumes[claim.name_in_pod] = volume
                chosen.add(volume.name)
            else:
                match.reasons.extend(self._provisioning_refusals(claim, node_info))
        return match

    def room(self, volumes: PodVolumes, node_info: NodeInfo, usage: NodeUsage) -> Iterator[tuple[str, Room]]:
        """For each of the pod's drivers that has a limit on the node."""
        csi_node = self.index.csi_node(node_info)
        for name in dict.fromkeys(each.driver for each in volumes.attachables) if csi_node else ():
            driver = csi_node.driver(name) if csi_node else None
            if driver and driver.allocatable.count is not None:
                pods = (pod for pod in usage.pods if pod.spec.volumes)
                mounted = {
                    each.handle for pod in pods for each in self._look_up(pod)[1] if each.driver == name
                }
                wanted = Counter(each.handle for each in volumes.attachables if each.driver == name)
                private = wanted.pop("", 0)
                used = len(mounted.union(self.index.attachments.get((node_info.name, name), ())))
                yield name, Room(driver.allocatable.count, used, len(wanted.keys() - mounted), private)

    def copies(self, volumes: PodVolumes, node_info: NodeInfo, usage: NodeUsage, most: int) -> int:
        """How many such pods get their volumes, given that one does."""
        if volumes is NO_VOLUMES:
            return most
        if volumes.single_pod_claims or not all(disk.read_only for disk in volumes.disks):
            return min(most, 1)
        for _, room in self.room(volumes, node_info, usage):
            if room.private:
                most = min(most, (room.limit - room.used - room.shared) // room.private)
        claims, taken = volumes.unbound, set[str]()
        for count in range(most):
            match = self.match(claims, node_info, taken)
            if match.reasons:
                return count
            if not match.volumes:
                break
            taken.update(volume.name for volume in match.volumes.values())
            claims = tuple(claim for claim in claims if claim.is_private)
        return most

    def book(self, pod: Pod, volumes: PodVolumes, node_info: NodeInfo) -> None:
        if volumes is NO_VOLUMES:
            return
        match = self.match(volumes.unbound, node_info)
        unbound = {} if match.reasons else {claim.name_in_pod: claim for claim in volumes.unbound}
        for use in self._look_up(pod)[0]:
            if _is_single_pod(use):
                self._undo.set(self._users, use.key, self._users_of(use.key) | {pod.key})
            if claim := unbound.get(use.name_in_pod):
                if volume := match.volumes.get(use.name_in_pod):
                    self._undo.set(self._taken, volume.name, True)
                self._undo.set(self._bindings, use.key, volume or self._reach(claim, node_info))

    def release(self, pod: Pod) -> None:
        """Its claims stay bound."""
        for use in filter(_is_single_pod, self._look_up(pod)[0] if pod.spec.volumes else ()):
            self._undo.set(self._users, use.key, self._users_of(use.key) - {pod.key})

    def _look_up(self, pod: Pod) -> tuple[list[VolumeClaim], list[Attachable]]:
        known = self._claims.get(pod.key)
        if known is None or known[0] is not pod:
            uses = volume_claims(pod, self.index)
            inline = filter(None, map(in_tree.plugin_and_handle, pod.spec.volumes))
            attachables = [
                *filter(None, (attachable_of(use, self.index) for use in uses)),
                *(Attachable(in_tree.CSI_DRIVERS[plugin], handle, True) for plugin, handle in inline),
            ]
            known = self._claims[pod.key] = pod, uses, attachables
        return known[1], known[2]

    def _conditions(
        self, pod: Pod, use: VolumeClaim, is_private: bool
    ) -> Iterator[Reason | VolumeAffinity | VolumeZone | UnboundClaim]:
        if use.key not in self._bindings:
            yield from claim_conditions(pod, use, is_private, self.index)
        elif isinstance(bound := self._bindings[use.key], PersistentVolume):
            yield from volume_conditions(use, bound)
        elif bound:
            yield VolumeAffinity(use.name_in_pod, bound)

    def _is_private(self, pod: Pod, use: VolumeClaim) -> bool:
        """Pods that differ only in such claims, as a StatefulSet's do, are judged once."""
        naming = self.index.pods_by_claim.get(use.key, ())
        is_own = any(volume.ephemeral and volume.name == use.name_in_pod for volume in pod.spec.volumes)
        return (is_own or bool(naming)) and all(other.key == pod.key for other in naming)

    def _is_unique(self, attachable: Attachable) -> bool:
        """Whether no other volume leads to the same disk."""
        if attachable.handle.startswith("claim "):
            return True
        handles = self.index.handles.get(attachable.driver, Counter())
        return not attachable.in_tree and handles[attachable.handle] == 1

    def _users_of(self, key: str) -> frozenset[str]:
        if key in self._users:
            return self._users[key]
        running = self._existing_pods.with_nodes(self.index.pods_by_claim.get(key, ()))
        return frozenset(pod.key for pod, _ in running)

    def _best_volume(
        self, claim: UnboundClaim, node_info: NodeInfo, chosen: set[str]
    ) -> PersistentVolume | None:
        labels, volumes = node_info.node.labels, self.index.snapshot.of(PersistentVolume)
        for volume in (volumes[name] for name in claim.reserved):
            if _suits(volume, claim):
                return volume if reaches(volume.node_selector, labels) else None
        free = (
            volume
            for volume in self.index.free_volumes(claim.class_name, labels)
            if volume.name not in chosen and volume.name not in self._taken and _suits(volume, claim)
            if claim.access_modes.issubset(volume.spec.access_modes)
            if all(each.matches(volume.metadata.labels) for each in claim.selector)
        )
        return min(free, key=lambda volume: (size_of(volume), volume.name), default=None)

    def _provisioning_refusals(self, claim: UnboundClaim, node_info: NodeInfo) -> list[Reason]:
        labels = node_info.node.labels
        if claim.selected_node not in (None, node_info.name):
            problem = f"it is being provisioned for node {claim.selected_node}"
        elif not claim.provisioner:
            owner = f"StorageClass {claim.class_name}" if claim.class_name else "a claim without a class"
            problem = f"no free PersistentVolume suits it, and {owner} has no provisioner"
        elif claim.topology and not reaches(claim.topology, labels):
            return [out_of_reach(claim.name_in_pod, claim.topology)]
        elif not self.index.driver(claim.provisioner).spec.storage_capacity:
            return []
        elif unread := self.index.unread(CSIStorageCapacity):
            return unread
        elif self.index.has_capacity(claim.class_name, claim.size, labels):
            return []
        else:
            problem = f"no CSIStorageCapacity of StorageClass {claim.class_name} has room for it"
        return [because(Code.VOLUME_UNBOUND, subject=f"volume {claim.name_in_pod}", detail=problem)]

    def _reach(self, claim: UnboundClaim, node_info: NodeInfo) -> NodeSelector | None:
        """Of a volume that is made for this node. Unless its driver tells, a disk is taken to be zonal."""
        csi_node, labels = self.index.csi_node(node_info), node_info.node.labels
        driver = csi_node and csi_node.driver(in_tree.CSI_DRIVERS.get(claim.provisioner, claim.provisioner))
        if driver:
            keys = driver.topology_keys or ()
        else:
            keys = () if "ReadWriteMany" in claim.access_modes else (in_tree.ZONE,)
        here = tuple(Requirement(key, "In", (labels[key],)) for key in keys if key in labels)
        if not here:
            return claim.topology
        terms = claim.topology.node_selector_terms if claim.topology else (NodeSelectorTerm(),)
        return NodeSelector(tuple(NodeSelectorTerm(here + term.match_expressions) for term in terms))


def _is_single_pod(use: VolumeClaim) -> bool:
    return (
        use.claim is not None and not use.is_ephemeral and "ReadWriteOncePod" in use.claim.spec.access_modes
    )


def _suits(volume: PersistentVolume, claim: UnboundClaim) -> bool:
    spec = volume.spec
    is_alike = (spec.volume_mode, spec.volume_attributes_class_name) == (
        claim.volume_mode,
        claim.attributes_class,
    )
    return is_alike and size_of(volume) >= claim.size and not volume.metadata.deletion_timestamp
