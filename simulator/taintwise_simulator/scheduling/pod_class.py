"""Reduces a pod to all that decides its fit on one node, so that alike pods are judged once."""

import weakref
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from taintwise_simulator.cluster.node_info import requests_parts
from taintwise_simulator.dra.claim_tracker import ClaimTracker
from taintwise_simulator.dra.extended_resources import backing_classes, extended_claim
from taintwise_simulator.dra.pending_claims import PendingClaims, PodClaim
from taintwise_simulator.objects.claims import DeviceClaim, DeviceClass
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.pod_requirements import NodeRestriction, PodRequirements, requirements_key
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.requests import Amounts, amounts_of, is_resizing, total
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.scheduling.volumes.pod_volumes import PodVolumes

_MAX_RESERVATIONS = 256
_FIRST_VERSION_IGNORING_ZERO = (1, 35, 0)
_FIRST_VERSION_REUSING_DEVICES = (1, 36, 0)


class PodClass:
    """Compared by identity. `PodClasses` makes one for all pods that are alike."""

    def __init__(
        self,
        requirements: PodRequirements,
        conditions: Sequence[NodeRestriction | Reason],
        volumes: PodVolumes,
        pending: PendingClaims,
        pod_classes: "PodClasses",
    ) -> None:
        self.requirements, self.pending = requirements, pending
        # A cycle would keep the whole snapshot alive until the next full garbage collection.
        self._pod_classes: PodClasses = weakref.proxy(pod_classes)
        self.claim_restrictions = [each for each in conditions if isinstance(each, NodeRestriction)]
        self.volumes = volumes
        self.obstacles = [
            *(each for each in conditions if isinstance(each, Reason)),
            *volumes.obstacles,
            *pending.obstacles,
        ]
        self.backed = pod_classes.backed_counts(requirements)
        self._variants: dict[tuple[str, ...], tuple[Amounts, PendingClaims]] = {
            (): (requirements.requests, pending)
        }

    def on(self, allocatable: Amounts) -> tuple[Amounts, PendingClaims]:
        """What the node must give from its allocatable, and what from its devices."""
        if not self.backed:
            return self.requirements.requests, self.pending
        names = self.from_devices(allocatable)
        if names not in self._variants:
            claim = extended_claim({name: self.backed[name] for name in names}, self._pod_classes.backing)
            plain = {name: amount for name, amount in self.requirements.requests.items() if name not in names}
            self._variants[names] = plain, self._pod_classes.pending_of([*self.pending.claims, claim])
        return self._variants[names]

    def from_devices(self, allocatable: Amounts) -> tuple[str, ...]:
        """The extended resources that no device plugin serves on such a node."""
        return tuple([name for name in self.backed if not self._pod_classes.has_plugin(allocatable, name)])

    @cached_property
    def node_key(self) -> Hashable:
        """Equal for classes that the filters which read only the Node cannot tell apart."""
        volumes = self.volumes
        drivers = tuple((each.driver, each.in_tree) for each in volumes.attachables)
        conditions = *self.obstacles, *self.claim_restrictions
        return self.requirements.node_key, conditions, volumes.affinities, volumes.zones, drivers

    @property
    def may_need_devices(self) -> bool:
        return bool(self.pending.requests or self.backed)

    @property
    def can_allocate(self) -> bool:
        return self.may_need_devices and not self.pending.obstacles


class PodClasses:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._requirements: dict[bytes, PodRequirements] = {}
        self._pending: dict[bytes, PendingClaims] = {}
        self._pod_classes: dict[Hashable, PodClass] = {}
        # Siblings share the parts of their specs. Each entry keeps the ids in its key in use.
        self._requirements_by_parts: dict[Hashable, tuple[PodRequirements, Pod]] = {}
        self._pending_by_parts: dict[Hashable, tuple[PendingClaims, Sequence[PodClaim]]] = {}

    @cached_property
    def backing(self) -> dict[str, str]:
        return backing_classes(self._snapshot.of(DeviceClass))

    def pending_of(self, claims: Sequence[tuple[str, DeviceClaim]]) -> PendingClaims:
        key = to_json(claims)
        return self._pending.get(key) or self._pending.setdefault(
            key, PendingClaims(claims, self._snapshot.of(DeviceClass))
        )

    def pod_class_of(
        self,
        pod: Pod,
        wanted: Sequence[PodClaim],
        conditions: Sequence[NodeRestriction | Reason],
        volumes: PodVolumes,
    ) -> PodClass:
        """`wanted` are the claims to allocate, and `conditions` come from the others."""
        requirements = self._requirements_of(pod)
        parts = tuple([(claim.name, id(claim.devices)) for claim in wanted])
        if parts not in self._pending_by_parts:
            self._pending_by_parts[parts] = self.pending_of([(c.name, c.devices) for c in wanted]), wanted
        pending = self._pending_by_parts[parts][0]
        key = (requirements, pending, tuple(conditions), volumes)
        return self._pod_classes.get(key) or self._pod_classes.setdefault(
            key, PodClass(requirements, conditions, volumes, pending, self)
        )

    def _requirements_of(self, pod: Pod) -> PodRequirements:
        spec = pod.spec
        parts = (
            requests_parts(pod),
            id(spec.node_selector),
            id(spec.tolerations),
            id(spec.affinity),
            spec.host_users,
        )
        if known := self._requirements_by_parts.get(parts):
            return known[0]
        shape = requirements_key(pod)
        requirements = self._requirements.get(shape) or self._requirements.setdefault(
            shape, PodRequirements(pod)
        )
        if not is_resizing(pod):
            self._requirements_by_parts[parts] = requirements, pod
        return requirements

    def has_plugin(self, allocatable: Amounts, resource: str) -> bool:
        """Whether the scheduler takes a device plugin to serve the resource on this node."""
        if self._predates(_FIRST_VERSION_IGNORING_ZERO):
            return resource in allocatable
        return allocatable.get(resource, 0) > 0

    def backed_counts(self, requirements: PodRequirements) -> dict[str, int]:
        """How many devices the pod takes for each of its resources that a class backs."""
        amounts = requirements.requests
        if self._predates(_FIRST_VERSION_REUSING_DEVICES):  # Even an init container gets devices of its own.
            amounts = total(amounts_of(container.resources.requests) for container in requirements.containers)
        return {
            name: -(-amount // 1000)
            for name, amount in amounts.items()
            if amount > 0 and name in self.backing
        }

    def _predates(self, version: tuple[int, int, int]) -> bool:
        return self._snapshot.server_version is not None and self._snapshot.server_version < version


def claim_conditions(claim: PodClaim, pod: Pod, tracker: ClaimTracker) -> Iterator[NodeRestriction | Reason]:
    """For a claim that is allocated, whose devices' taints the scheduler does not look at again."""
    allocation, users = tracker.allocation(claim.key), tracker.users(claim.key)
    for selector in allocation.reach if allocation else ():
        yield NodeRestriction(selector, because(Code.CLAIM_ALLOCATED_ELSEWHERE, claim=claim.name))
    if len(users) >= _MAX_RESERVATIONS and pod.key not in users and not claim.is_for_group:
        detail = f"is reserved for {_MAX_RESERVATIONS} pods, the most that it can be"
        yield because(Code.UNUSABLE_CLAIM, subject=f"ResourceClaim {claim.key}", detail=detail)
