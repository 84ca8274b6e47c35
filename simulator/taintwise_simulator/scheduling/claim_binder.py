"""The device side of a simulation: what each pod still needs, and what it holds once it is placed."""

from collections.abc import Iterable
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.dra.allocator import Allocator, Outcome
from taintwise_simulator.dra.claim_tracker import ClaimTracker, allocation_of
from taintwise_simulator.dra.pending_claims import (
    PendingClaims,
    PodClaim,
    binding_failed,
    claims_of,
    extended_claim_key,
)
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.pod_requirements import NodeRestriction
from taintwise_simulator.objects.reasons import Reason
from taintwise_simulator.scheduling.pod_class import PodClass, PodClasses, claim_conditions
from taintwise_simulator.scheduling.volumes.binder import VolumeBinder
from taintwise_simulator.scheduling.volumes.pod_volumes import NO_VOLUMES, PodVolumes

_NOTHING_TO_ALLOCATE = Outcome()


class PodInfo(NamedTuple):
    """A pod with its claims looked up. It holds until one of them is allocated, bound or freed."""

    pod: Pod
    pod_class: PodClass
    claims: tuple[PodClaim, ...]
    wanted: tuple[PodClaim, ...]  # those still to be allocated


class _Prepared(NamedTuple):
    info: PodInfo
    conditions: list[NodeRestriction | Reason]
    volumes: PodVolumes


class ClaimBinder:
    def __init__(self, cluster: Cluster, volumes: VolumeBinder | None = None) -> None:
        """Without `volumes`, those of pods are left out."""
        self._snapshot, self._volumes = cluster.snapshot, volumes
        self.pod_classes = PodClasses(cluster.snapshot)
        self.tracker = ClaimTracker(cluster.snapshot)
        # Files have no version, and an autoscaler has its cluster's.
        self.allocator = Allocator(cluster.snapshot.server_version or cluster.settings.autoscaler_release)
        self._latest: dict[int, _Prepared] = {}  # by the id of the pod, which the entry keeps in use

    def prepare(self, pod: Pod, as_copy: bool = False) -> PodInfo:
        """A copy gets claims of its own, where the pod has those."""
        latest = self._latest.get(id(pod))
        claims = latest.info.claims if latest else claims_of(pod, self._snapshot)
        wanted, conditions = self._sort_claims(pod, claims, as_copy)
        has_volumes = latest is None or latest.volumes is not NO_VOLUMES
        volumes = self._volumes.prepare(pod) if self._volumes and has_volumes else NO_VOLUMES
        if latest and (wanted, conditions, volumes) == (
            latest.info.wanted,
            latest.conditions,
            latest.volumes,
        ):
            return latest.info
        info = PodInfo(pod, self.pod_classes.pod_class_of(pod, wanted, conditions, volumes), claims, wanted)
        self._latest[id(pod)] = _Prepared(info, conditions, volumes)
        return info

    def try_allocating(self, pending: PendingClaims, node_info: NodeInfo) -> Outcome:
        if not pending.requests:
            return _NOTHING_TO_ALLOCATE
        return self.allocator.allocate(pending, node_info.node_pools, self.tracker.uses(node_info.node_pools))

    def book(self, pod_info: PodInfo, node_info: NodeInfo) -> None:
        """Allocates the pod's claims if that can be done, and reserves them for it."""
        pod, pod_class, claims, wanted = pod_info
        _, pending = pod_class.on(node_info.allocatable)
        outcome, tracker, user = self.try_allocating(pending, node_info), self.tracker, pod.key
        keys = [claim.key for claim in wanted]
        if has_extended_claim := len(pending.claims) > len(wanted):
            keys.append(extended_claim_key(pod))
        for number, key in enumerate(() if outcome.reasons else keys):
            if not tracker.allocation(key):
                picks = [pick for pick in outcome.picks if pick.claim == number]
                tracker.allocate(key, allocation_of(picks, node_info.node_pools, node_info.name))
        for claim in claims:
            tracker.reserve(claim.key, user)
        if has_extended_claim:
            tracker.reserve(keys[-1], user)

    def settle(self, pods: Iterable[Pod], node_info: NodeInfo) -> None:
        """Books the devices of pods that are on the node already, where their claims do not show them."""
        for pod in pods:
            claims = claims_of(pod, self._snapshot)
            if not all(self.tracker.allocation(claim.key) for claim in claims) or self._lacks_extended_claim(
                pod
            ):
                self.book(self.prepare(pod), node_info)
            for claim in claims:
                if pod.key not in self.tracker.users(claim.key):
                    self.tracker.reserve(claim.key, pod.key)

    def free_failed_claims(self) -> None:
        """The scheduler allocates a claim afresh if its devices failed to bind for its only pod."""
        pods = self._snapshot.of(Pod)
        for claim in self._snapshot.of(ResourceClaim).values():
            if claim.status.devices and len(claim.status.reserved_for) <= 1 and binding_failed(claim):
                user = next(iter(self.tracker.users(claim.key)), "")
                if user not in pods or not pods[user].spec.node_name:
                    self.tracker.release(claim.key, user)

    def release(self, pod: Pod) -> None:
        for key in (*(claim.key for claim in claims_of(pod, self._snapshot)), extended_claim_key(pod)):
            self.tracker.release(key, pod.key)

    def copies(self, pod_info: PodInfo, node_info: NodeInfo, most: int) -> int:
        """How many copies get devices. The first allocates the claims that they all share."""
        _, pending = pod_info.pod_class.on(node_info.allocatable)
        if not pending.requests:
            return most
        shared = {claim.name for claim in pod_info.wanted if not claim.is_own}
        own = [(name, claim) for name, claim in pending.claims if name not in shared]
        later = self.pod_classes.pending_of(own) if shared else pending
        first = self.try_allocating(pending, node_info)
        if first.reasons or not most:
            return 0
        return 1 + len(self.allocator.repeat(later, node_info.node_pools, first.uses, most - 1))

    def _lacks_extended_claim(self, pod: Pod) -> bool:
        backing, containers = self.pod_classes.backing, (*pod.spec.init_containers, *pod.spec.containers)
        is_backed = any(name in backing for container in containers for name in container.resources.requests)
        return is_backed and not self.tracker.allocation(extended_claim_key(pod))

    def _sort_claims(
        self, pod: Pod, claims: tuple[PodClaim, ...], as_copy: bool
    ) -> tuple[tuple[PodClaim, ...], list[NodeRestriction | Reason]]:
        wanted: list[PodClaim] = []
        conditions: list[NodeRestriction | Reason] = []
        for claim in claims:
            if as_copy and claim.is_own:
                wanted.append(claim)
                continue
            if claim.obstacle:
                conditions.append(claim.obstacle)
            if self.tracker.allocation(claim.key):
                conditions += claim_conditions(claim, pod, self.tracker)
            else:
                wanted.append(claim)
        return tuple(wanted), conditions
