"""A trial over a cluster: place pods, remove them, add and remove nodes, and take it all back."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple

from taintwise_simulator.cel import selector
from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.node_info import NodeInfo, NodeUsage
from taintwise_simulator.dra.allocation_state import DeviceUses
from taintwise_simulator.dra.allocator import Allocator, Outcome
from taintwise_simulator.dra.pending_claims import PendingClaims
from taintwise_simulator.dra.pool_index import PoolIndex
from taintwise_simulator.dra.undo import UndoLog
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Judgement, Reason, judgement_of
from taintwise_simulator.objects.requests import Amounts
from taintwise_simulator.scheduling.claim_binder import ClaimBinder, PodInfo
from taintwise_simulator.scheduling.daemons import NewNodeDaemons
from taintwise_simulator.scheduling.existing_pods import ExistingPods
from taintwise_simulator.scheduling.filters.inter_pod_state import CycleState, InterPodState
from taintwise_simulator.scheduling.filters.registry import INTER_POD, Reads, Stages, run_filters, stages_for
from taintwise_simulator.scheduling.filters.resources import node_ports, node_resources_fit
from taintwise_simulator.scheduling.filters.state import FilterState
from taintwise_simulator.scheduling.filters.topology_counter import Move
from taintwise_simulator.scheduling.node_usages import NodeUsages
from taintwise_simulator.scheduling.pod_class import PodClass
from taintwise_simulator.scheduling.volumes.binder import VolumeBinder
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.template import Template
from taintwise_simulator.workloads.pods import renamed


class Checkpoint(NamedTuple):
    changes: int
    claims: int
    moves: int


class Simulation:
    """Creating one costs nothing: each part is built when it is first needed. It is for one thread.

    Nodes go by name, and an unknown name raises KeyError. Pods go by `namespace/name`, so give each pod that
    you make up a name of its own (see `renamed`). A pod's `nodeName` does not limit where it may be put.

    At the start each node holds its bound pods and those nominated for it. As in the autoscaler, expendable
    pods take no room unless `with_expendable`; their devices stay taken either way.
    """

    def __init__(self, cluster: Cluster, *, with_expendable: bool = False) -> None:
        self.cluster = cluster
        self._existing_pods = ExistingPods(cluster, with_expendable)
        self.inter_pod = InterPodState(cluster.snapshot, self._existing_pods)
        self._undo = UndoLog()
        self._first_node_infos: dict[str, NodeInfo] = {}
        self._usages = NodeUsages(self._existing_pods, self._undo)
        self._volumes = VolumeBinder(cluster, self._existing_pods, self._undo)
        self._stages: dict[PodClass, Stages] = {}
        # What has changed. None stands for a removed node, or for a pod on no node.
        self._node_infos: dict[str, NodeInfo | None] = {}
        self._placements: dict[str, str | None] = {}
        self._added: dict[str, int] = {}
        self._upcoming: dict[str, tuple[str, ...]] = {}

    # Looking

    def node_names(self) -> list[str]:
        """The snapshot's nodes by name, then the added ones in order. Removed ones are left out."""
        added = [name for name, node_info in self._node_infos.items() if node_info]
        return [name for name in self._first_names if name not in self._node_infos] + added

    def node(self, name: str) -> Node:
        return self.node_info(name).node

    def new_node_group(self, name: str) -> str | None:
        """The group of a node that was added here, or None for a node of the snapshot."""
        return self.node_info(name).group_id

    def pods_on(self, name: str) -> tuple[Pod, ...]:
        """Those that take room."""
        return self._usages.of(self.node_info(name)).pods

    def requested_on(self, name: str) -> Amounts:
        """By those pods together."""
        return self._usages.of(self.node_info(name)).used

    def usage(self, node_info: NodeInfo) -> NodeUsage:
        return self._usages.of(node_info)

    def free_on(self, node_info: NodeInfo, resource: str) -> int:
        return node_info.allocatable.get(resource, 0) - self._usages.of(node_info).used.get(resource, 0)

    def headroom(self, group_id: str) -> int:
        """How many more nodes `add_node` may add before the group passes its maximum size."""
        group = self.cluster.groups[group_id]
        return max(0, group.max_size - group.target_size - self._added.get(group_id, 0))

    # Judging

    def judge(self, pod: Pod, node: str) -> Judgement:
        """FITS, DOES_NOT_FIT with every refusal, or UNKNOWN with the causes. Remove a placed pod first."""
        return self._judge(self.prepare(pod), node)

    def find_node(self, pod: Pod, among: Iterable[str] | None = None) -> str | None:
        """The first node that the pod certainly fits. For many pods, `Packer` is much faster."""
        pod_info, cycle_state = self.prepare(pod), self.inter_pod.cycle_state_of(pod)
        names = self.node_names() if among is None else among
        return next((name for name in names if self._fits(pod_info, cycle_state, name)), None)

    def count_copies(
        self, pod: Pod, node: str, *, limit: int | None = None, with_inter_pod: bool = True
    ) -> int:
        """How many more pods like this one certainly fit. `judge` tells why that is none.

        Each copy gets its own claims from templates, and all share the claims that the pod names. Without
        `with_inter_pod`, pod affinity, anti-affinity and topology spread are left out.
        """
        node_info, pod_info = self.node_info(node), self._binder.prepare(pod, as_copy=True)
        pod_class = pod_info.pod_class
        if run_filters(self._stages_of(pod_class), self._state, pod_info, node_info):
            return 0
        usage, allocatable = self._usages.of(node_info), node_info.allocatable
        most = usage.copies(allocatable, pod_class.on(allocatable)[0], pod_class.requirements.ports)
        most = self._volumes.copies(pod_class.volumes, node_info, usage, most)
        most = self._binder.copies(pod_info, node_info, most if limit is None else min(most, limit))
        return self._copies_allowed_by_affinity(pod_info, node_info, most) if with_inter_pod else most

    def prepare(self, pod: Pod) -> PodInfo:
        """For callers that judge many pods: pods with the same `pod_class` get the same `own_refusals`."""
        return self._binder.prepare(pod)

    def own_refusals(self, pod_info: PodInfo, node: str, every: bool = False) -> list[Reason]:
        """Of all but the inter-pod filters. Without `every`, it stops at the first certain refusal."""
        stages = self._stages_of(pod_info.pod_class)
        return run_filters(stages, self._state, pod_info, self.node_info(node), every)

    def filters(self, pod_class: PodClass, reads: Reads) -> Callable[[PodInfo, NodeInfo], list[Reason]]:
        """Runs those that read no more than this."""
        return partial(run_filters, stages_for(pod_class, reads), self._state)

    def inter_pod_refusals(
        self, pod_info: PodInfo, cycle_state: CycleState | None, node: str
    ) -> list[Reason]:
        if cycle_state is None:
            return []
        state = FilterState(*self._state[:-1], cycle_state)
        return run_filters(INTER_POD, state, pod_info, self.node_info(node))

    def fits_but_for_devices(self, pod_class: PodClass, node_info: NodeInfo) -> bool:
        pod_info = PodInfo(Pod(), pod_class, (), ())
        return not (
            pod_class.requirements.refusals(node_info.node)
            or run_filters(((node_resources_fit, node_ports),), self._state, pod_info, node_info)
        )

    def try_devices(self, pending: PendingClaims, node_info: NodeInfo) -> Outcome:
        return self._binder.try_allocating(pending, node_info)

    def device_likeness(self, node_info: NodeInfo, reads: selector.Reads) -> Hashable:
        """Equal for nodes on which `try_devices` answers alike, for claims that read these attributes."""
        node_pools = node_info.node_pools
        return node_pools.likeness(reads), self._binder.tracker.uses(node_pools)

    def device_uses(self, node_info: NodeInfo) -> tuple[DeviceUses, ...]:
        return self._binder.tracker.uses(node_info.node_pools)

    @property
    def allocator(self) -> Allocator:
        return self._binder.allocator

    def csi_likeness(self, node_info: NodeInfo) -> Hashable:
        return self._volumes.index.csi_likeness(node_info)

    # Changing

    def place(self, pod: Pod, node: str) -> Judgement:
        """Judges the pod, and puts it on the node only if it fits."""
        pod_info = self.prepare(pod)
        judgement = self._judge(pod_info, node)
        if judgement.fits:
            self.put(pod_info, node)
        return judgement

    def place_if_fits(self, pod: Pod, node: str) -> bool:
        """Like `place`, and faster where the reasons are of no interest."""
        return not self.try_placing(pod, node)

    def try_placing(self, pod: Pod, node: str) -> list[Reason]:
        """Puts the pod on the node if it fits. If not, returns the first refusals."""
        pod_info = self.prepare(pod)
        reasons = self.own_refusals(pod_info, node) or self.inter_pod_refusals(
            pod_info, self.inter_pod.cycle_state_of(pod), node
        )
        if not reasons:
            self.put(pod_info, node)
        return reasons

    def put(self, pod_info: PodInfo, node: str) -> None:
        """Places a pod without judging it. It gets its devices and volumes if they can be had."""
        node_info = self.node_info(node)
        self._binder.book(pod_info, node_info)
        self._volumes.book(pod_info.pod, pod_info.pod_class.volumes, node_info)
        self._occupy(pod_info, node_info)

    def remove_pod(self, pod: Pod) -> None:
        """Frees its room, and each claim that no other pod uses, to be allocated afresh when it is placed."""
        name = self._placements.get(pod.key, pod.spec.node_name or pod.status.nominated_node_name)
        self._binder.release(pod)
        self._volumes.release(pod)
        self._undo.set(self._placements, pod.key, None)
        if name and self._has_node(name):
            node_info = self.node_info(name)
            usage = self._usages.of(node_info)
            for present in [other for other in usage.pods if other.name == pod.name and other.key == pod.key]:
                self._usages.set(node_info, usage.minus(present))
                self.inter_pod.moves.append(Move(present, node_info.node, -1))

    def remove_node(self, name: str) -> tuple[Pod, ...]:
        """Removes its pods as well, and returns those that took room."""
        node_info, pods = self.node_info(name), self.pods_on(name)
        for pod in (*pods, *self.cluster.snapshot.pods_by_node.get(name, ())):
            if self._placements.get(pod.key, name) == name:
                self.remove_pod(pod)
        self._undo.set(self._node_infos, name, None)
        self.inter_pod.moves.append(Move(None, node_info.node, -1))
        return pods

    def add_node(self, group_id: str, *, like: Node | None = None) -> str:
        """Adds a copy of the group's template with its DaemonSets' pods, and returns its name.

        Look at `headroom` first. A group without a template raises KeyError. With `like`, the new node has
        the template's devices, and all else from that Node.
        """
        self._undo.set(self._added, group_id, self._added.get(group_id, 0) + 1)
        return self._add_copy(self.cluster.templates[group_id], like)

    def add_upcoming_nodes(self) -> list[str]:
        """Adds a whole new node for each that is ordered, in place of any half-started Node that it has.

        Returns their names. A second call adds nothing.
        """
        for group in self.cluster.groups.values():
            if group.upcoming and group.id in self.cluster.templates and group.id not in self._upcoming:
                for name in filter(self._has_node, sorted(group.arriving)):
                    self.remove_node(name)
                template = self.cluster.templates[group.id]
                self._undo.set(
                    self._upcoming, group.id, tuple(self._add_copy(template) for _ in range(group.upcoming))
                )
        return [name for names in self._upcoming.values() for name in names if self._has_node(name)]

    def checkpoint(self) -> Checkpoint:
        claims = self._binder.tracker.undo.checkpoint()
        return Checkpoint(self._undo.checkpoint(), claims, len(self.inter_pod.moves))

    def roll_back(self, checkpoint: Checkpoint) -> None:
        """Takes back every change since. Later checkpoints become invalid; this one can be used again."""
        self._undo.roll_back(checkpoint.changes)
        self._binder.tracker.undo.roll_back(checkpoint.claims)
        self.inter_pod.roll_back(checkpoint.moves)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Takes back every change made inside the `with` block."""
        checkpoint = self.checkpoint()
        try:
            yield
        finally:
            self.roll_back(checkpoint)

    def _stages_of(self, pod_class: PodClass) -> Stages:
        return self._stages.get(pod_class) or self._stages.setdefault(
            pod_class, stages_for(pod_class, Reads.OWN)
        )

    def _fits(self, pod_info: PodInfo, cycle_state: CycleState | None, node: str) -> bool:
        return not (self.own_refusals(pod_info, node) or self.inter_pod_refusals(pod_info, cycle_state, node))

    def _judge(self, pod_info: PodInfo, node: str) -> Judgement:
        own = self.own_refusals(pod_info, node, every=True)
        cycle_state = self.inter_pod.cycle_state_of(pod_info.pod)
        return judgement_of((*own, *self.inter_pod_refusals(pod_info, cycle_state, node)))

    def _copies_allowed_by_affinity(self, pod_info: PodInfo, node_info: NodeInfo, most: int) -> int:
        if self.inter_pod.cycle_state_of(pod_info.pod) is None:
            return most
        with self.trial():
            for count in range(most):
                cycle_state = self.inter_pod.cycle_state_of(pod_info.pod)
                if cycle_state is None:
                    break
                if self.inter_pod_refusals(pod_info, cycle_state, node_info.name):
                    return count
                self.inter_pod.moves.append(Move(pod_info.pod, node_info.node, 1))
        return most

    def _occupy(self, pod_info: PodInfo, node_info: NodeInfo) -> None:
        pod, requirements = pod_info.pod, pod_info.pod_class.requirements
        self._usages.set(
            node_info, self._usages.of(node_info).plus((pod,), requirements.requests, requirements.ports)
        )
        self._undo.set(self._placements, pod.key, node_info.name)
        self.inter_pod.moves.append(Move(pod, node_info.node, 1))

    def _add_copy(self, template: Template, like: Node | None = None) -> str:
        name = f"{template.machine.node.name}-new-{len(self._node_infos)}"
        node = NodeWithSlices(like or template.machine.node).named(name).node
        node_info = NodeInfo(node, partial(self._pool_index.of_new_node, template), template.group_id)
        self._undo.set(self._node_infos, name, node_info)
        moves, pods = self.inter_pod.moves, []
        moves.append(Move(None, node, 1))
        daemons, usage = self._daemons.on(template, node, like)
        for daemon, needs_devices in daemons:
            pods.append(pod := renamed(daemon, f"{daemon.name}-{name}"))
            if needs_devices:
                self._binder.book(self.prepare(pod), node_info)
            self._undo.set(self._placements, pod.key, name)
            moves.append(Move(pod, node, 1))
        self._usages.set(node_info, NodeUsage(tuple(pods), usage.used, usage.ports))
        return name

    def _has_node(self, name: str) -> bool:
        return (
            self._node_infos[name] is not None
            if name in self._node_infos
            else name in self.cluster.snapshot.of(Node)
        )

    def node_info(self, name: str) -> NodeInfo:
        if name not in self._node_infos:
            return self._first_node_infos.get(name) or self._first_node_info(name)
        node_info = self._node_infos[name]
        if node_info is None:
            raise KeyError(name)
        return node_info

    def _first_node_info(self, name: str) -> NodeInfo:
        node_info = self._first_node_infos.get(name)
        if node_info is None:
            node_info = self._first_node_infos[name] = NodeInfo(
                self.cluster.snapshot.of(Node)[name], self._pool_index.of_node
            )
        return node_info

    @cached_property
    def _state(self) -> FilterState:
        return FilterState(
            self.cluster.snapshot, self._usages.of, self._binder, self._volumes, self.inter_pod
        )

    @cached_property
    def _first_names(self) -> list[str]:
        return sorted(self.cluster.snapshot.of(Node))

    @cached_property
    def _pool_index(self) -> PoolIndex:
        return PoolIndex(self.cluster.snapshot, self.cluster.rules)

    @cached_property
    def _daemons(self) -> NewNodeDaemons:
        return NewNodeDaemons(self.cluster.snapshot, self._binder)

    @cached_property
    def _binder(self) -> ClaimBinder:
        """Pods that are on a node without their devices get them now: nominated ones, and those in files."""
        binder, snapshot = ClaimBinder(self.cluster, self._volumes), self.cluster.snapshot
        binder.free_failed_claims()
        bound = snapshot.pods_by_node if snapshot.server_version is None else {}
        for name, pods in (*bound.items(), *self._existing_pods.nominated.items()):
            if name in snapshot.of(Node):
                binder.settle(pods, self._first_node_info(name))
        return binder
