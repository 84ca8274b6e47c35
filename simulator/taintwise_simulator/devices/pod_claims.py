"""Finds the claims of a pod."""

from collections.abc import Iterator
from typing import NamedTuple

from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.reasons import Reason, because
from taintwise_simulator.objects.claims import DeviceClaim, ResourceClaim, ResourceClaimTemplate
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod, PodResourceClaim
from taintwise_simulator.objects.snapshot import Snapshot


class PodClaim(NamedTuple):
    name: str  # in the pod's `resourceClaims`
    key: str
    devices: DeviceClaim
    is_own: bool  # made for this pod from a template
    obstacle: Reason | None = None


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
        is_own = not entry.resource_claim_name
        name = made.get(entry.name) if is_own else entry.resource_claim_name
        if claim := name and snapshot.of(ResourceClaim).get(object_key(pod.namespace, name)):
            yield PodClaim(entry.name, claim.key, claim.spec.devices, is_own, _obstacle(claim, pod, is_own))
        elif not is_own:
            yield _missing(entry, "ResourceClaim", object_key(pod.namespace, name or ""))
        elif name or entry.name not in made:  # A status without a name says that no claim is needed.
            yield _stand_in(pod, entry, snapshot)


def _stand_in(pod: Pod, entry: PodResourceClaim, snapshot: Snapshot) -> PodClaim:
    key = object_key(pod.namespace, entry.resource_claim_template_name or "")
    template = snapshot.of(ResourceClaimTemplate).get(key)
    if template is None:
        return _missing(entry, "ResourceClaimTemplate", key)
    return PodClaim(entry.name, f"{pod.key}/{entry.name}", template.spec.spec.devices, is_own=True)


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
    if claim.status.devices and _binding_failed(claim):
        return because(Code.NOT_MODELLED, detail=f"the retry after ResourceClaim {claim.key} failed to bind")
    return None


def _binding_failed(claim: ResourceClaim) -> bool:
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
