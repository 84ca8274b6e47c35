"""Finds the claims of a pod, and looks up the classes of those that are still to be allocated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

from taintwise_simulator.cel.selector import Reads, Selector, selectors_of
from taintwise_simulator.objects.claims import (
    DeviceClaim,
    DeviceClass,
    DeviceRequest,
    ExactRequest,
    ResourceClaim,
)
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.gangs import PodGroup
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod, PodResourceClaim
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.workloads.claims import sharing_group, template_devices


class PodClaim(NamedTuple):
    name: str  # in the pod's `resourceClaims`
    key: str
    devices: DeviceClaim
    is_own: bool  # made for this pod from a template
    obstacle: Reason | None = None
    is_for_group: bool = False  # reserved once for a whole PodGroup


def claims_of(pod: Pod, snapshot: Snapshot) -> tuple[PodClaim, ...]:
    if not pod.spec.resource_claims:
        return ()
    return tuple({claim.key: claim for claim in _each_claim(pod, snapshot)}.values())


def extended_claim_key(pod: Pod) -> str:
    """Of the claim that the scheduler makes for extended resources that a class backs."""
    status = pod.status.extended_resource_claim_status
    return object_key(pod.namespace, status.resource_claim_name) if status else f"{pod.key}/"


def _each_claim(pod: Pod, snapshot: Snapshot) -> Iterator[PodClaim]:
    made = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    for entry in pod.spec.resource_claims:
        if group := sharing_group(pod, entry, snapshot):
            yield _group_claim(pod, entry, group, made.get(entry.name), snapshot)
            continue
        is_own = not entry.resource_claim_name
        name = made.get(entry.name) if is_own else entry.resource_claim_name
        if claim := name and snapshot.of(ResourceClaim).get(object_key(pod.namespace, name)):
            yield PodClaim(entry.name, claim.key, claim.spec.devices, is_own, _obstacle(claim, pod, is_own))
        elif not is_own:
            yield _missing(entry, "ResourceClaim", object_key(pod.namespace, name or ""))
        elif name or entry.name not in made:  # A status without a name says that no claim is needed.
            yield _stand_in(pod, entry, snapshot)


def _group_claim(
    pod: Pod, entry: PodResourceClaim, group: PodGroup, made: str | None, snapshot: Snapshot
) -> PodClaim:
    statuses = {status.name: status.resource_claim_name for status in group.status.resource_claim_statuses}
    key = object_key(pod.namespace, entry.resource_claim_name or made or statuses.get(entry.name) or "")
    if claim := snapshot.of(ResourceClaim).get(key):
        return PodClaim(
            entry.name, key, claim.spec.devices, False, _obstacle(claim, pod, False), is_for_group=True
        )
    if entry.resource_claim_name:
        return _missing(entry, "ResourceClaim", key)
    own = _stand_in(pod, entry, snapshot)
    return own._replace(key=f"PodGroup {group.key}/{entry.name}", is_own=False, is_for_group=True)


def _stand_in(pod: Pod, entry: PodResourceClaim, snapshot: Snapshot) -> PodClaim:
    key = object_key(pod.namespace, entry.resource_claim_template_name or "")
    devices = template_devices(snapshot, key)
    if devices is None:
        return _missing(entry, "ResourceClaimTemplate", key)
    return PodClaim(entry.name, f"{pod.key}/{entry.name}", devices, is_own=True)


def _missing(entry: PodResourceClaim, kind: str, key: str) -> PodClaim:
    reason = because(Code.MISSING_OBJECT, subject=f"{kind} {key}", claim=entry.name)
    return PodClaim(entry.name, f"{kind} {key}", DeviceClaim(), False, reason)


def _obstacle(claim: ResourceClaim, pod: Pod, is_own: bool) -> Reason | None:
    owner = claim.metadata.controller if is_own else None
    if claim.metadata.deletion_timestamp:
        return because(Code.UNUSABLE_CLAIM, subject=f"ResourceClaim {claim.key}", detail="is being deleted")
    if owner and owner.uid and pod.metadata.uid and owner.uid != pod.metadata.uid:
        return because(
            Code.UNUSABLE_CLAIM, subject=f"ResourceClaim {claim.key}", detail="belongs to another pod"
        )
    users = claim.status.reserved_for
    if claim.status.devices and binding_failed(claim) and any(user.name != pod.name for user in users):
        detail = "failed to bind, and is still reserved for another pod"
        return because(Code.UNUSABLE_CLAIM, subject=f"ResourceClaim {claim.key}", detail=detail)
    return None


def binding_failed(claim: ResourceClaim) -> bool:
    true = {
        (status.driver, status.pool, status.device, condition.type)
        for status in claim.status.devices
        for condition in status.conditions or ()
        if condition.status == "True"
    }
    results = claim.allocated_devices
    return any(
        (*result.id, failure) in true for result in results for failure in result.binding_failure_conditions
    )


MAX_RESULTS = 32  # in one claim


class Constraint(NamedTuple):
    claim: int
    number: int
    attribute: str
    distinct: bool

    def __str__(self) -> str:
        return f"{'distinctAttribute' if self.distinct else 'matchAttribute'} {self.attribute}"


@dataclass(frozen=True, eq=False)
class ResolvedRequest:
    """A request, or one of its alternatives."""

    claim: int
    claim_name: str
    name: str  # `request`, or `request/subrequest`
    written: ExactRequest
    selectors: tuple[Selector, ...]  # the class's, then its own
    constraints: tuple[Constraint, ...]

    @property
    def wants_all(self) -> bool:
        return self.written.allocation_mode == "All"

    @property
    def count(self) -> int:
        """The least number of devices. The API server reads 0 as 1."""
        return 1 if self.wants_all else max(self.written.count, 1)

    def invalid_selector(self, problem: str) -> Reason:
        message = f"Kubernetes cannot compile a selector of request {self.name}: {problem}"
        return Reason(Code.SELECTOR_FAILED, message, claim=self.claim_name, request=self.name, detail=problem)


class PendingClaims:
    """Compared by identity, so pods with equal claims should share one."""

    def __init__(self, claims: Sequence[tuple[str, DeviceClaim]], classes: Mapping[str, DeviceClass]) -> None:
        self.claims = tuple(claims)
        # The alternatives of each request, in the order of claims and then of requests.
        self.requests = [
            tuple(_resolved_requests(number, name, claim, request, classes))
            for number, (name, claim) in enumerate(claims)
            for request in claim.requests
        ]
        self.resolved_requests = [resolved for alternatives in self.requests for resolved in alternatives]
        self.obstacles = tuple(dict.fromkeys(self._obstacles(classes)))  # these apply on every node
        self.reads = self._reads()

    @cached_property
    def digest(self) -> bytes:
        """Equal in any snapshot for claims that ask for the same, with their classes looked up."""
        selectors = [[each.expression for each in resolved.selectors] for resolved in self.resolved_requests]
        return blake2b(to_json((self.claims, selectors, self.obstacles)), digest_size=16).digest()

    @property
    def may_abort(self) -> bool:
        """Whether the scheduler's search can end in an error on one node, and succeed on another."""
        return self.reads != frozenset() or any(resolved.wants_all for resolved in self.resolved_requests)

    def _obstacles(self, classes: Mapping[str, DeviceClass]) -> Iterator[Reason]:
        if not all(self.requests):
            yield because(Code.NOT_MODELLED, detail="a request with neither exactly nor firstAvailable")
        for resolved in self.resolved_requests:
            class_name = resolved.written.device_class_name
            if class_name not in classes:
                subject = f"DeviceClass {class_name}"
                yield because(
                    Code.MISSING_OBJECT, subject=subject, claim=resolved.claim_name, request=resolved.name
                )
            for selector in resolved.selectors:
                if selector.compile_error and selector.is_invalid:
                    yield resolved.invalid_selector(selector.compile_error)
        for number, (name, _) in enumerate(self.claims):
            own = [each for each in self.requests if each and each[0].claim == number]
            least = sum(min(resolved.count for resolved in alternatives) for alternatives in own)
            if least > MAX_RESULTS:
                yield too_many(name, least)

    def _reads(self) -> Reads:
        names = {
            c.attribute.rpartition("/")[2]
            for resolved in self.resolved_requests
            for c in resolved.constraints
        }
        for selector in (selector for resolved in self.resolved_requests for selector in resolved.selectors):
            if selector.reads is None:
                return None
            names |= selector.reads
        return frozenset(names)


def too_many(claim_name: str, needed: int) -> Reason:
    return because(Code.TOO_MANY_DEVICES, claim=claim_name, needed=str(needed), available=str(MAX_RESULTS))


def _resolved_requests(
    number: int,
    claim_name: str,
    claim: DeviceClaim,
    request: DeviceRequest,
    classes: Mapping[str, DeviceClass],
) -> Iterator[ResolvedRequest]:
    alternatives = [(f"{request.name}/{sub.name}", sub) for sub in request.first_available]
    for name, written in [(request.name, request.exactly)] if request.exactly else alternatives:
        class_ = classes.get(written.device_class_name)
        selectors = selectors_of((*(class_.spec.selectors if class_ else ()), *written.selectors))
        constraints = tuple(
            Constraint(number, index, c.match_attribute or c.distinct_attribute or "", not c.match_attribute)
            for index, c in enumerate(claim.constraints)
            if not c.requests or name in c.requests or request.name in c.requests
        )
        yield ResolvedRequest(number, claim_name, name, written, selectors, constraints)
