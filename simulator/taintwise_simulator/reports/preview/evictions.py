"""Whom the device-taint eviction controller deletes, and when."""

from collections.abc import Container, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.claims import AllocatedDevice, ResourceClaim
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import Device, DeviceId
from taintwise_simulator.objects.taint import NO_EXECUTE, Taint, Toleration
from taintwise_simulator.reports.preview.reach import Published

# Up to this release the controller reads the slices as the scheduler patches them. Later ones match rules
# against the allocation, published or not, and take a rule without a selector to select nothing.
_LAST_RELEASE_READING_SLICES = (1, 34)
_END_OF_TIME = datetime.max.replace(tzinfo=UTC, microsecond=0)


class EvictionCause(NamedTuple):
    """One taint that evicts the users of one allocated device."""

    at: datetime
    claim: ResourceClaim
    result: AllocatedDevice
    taint: Taint
    rule: str  # empty for a driver's taint

    @property
    def requested_tolerations(self) -> tuple[Toleration, ...]:
        name, _, alternative = self.result.request.partition("/")
        requests = (request for request in self.claim.spec.devices.requests if request.name == name)
        exact = (e for r in requests for e in (r.exactly, *r.first_available) if e and e.name == alternative)
        return next((each.tolerations for each in exact), ())


class Victim(NamedTuple):
    pod: Pod
    cause: EvictionCause  # the earliest of the previewed rules
    at: datetime  # the earliest of any taint
    already_due: bool


def eviction_time(taint: Taint, tolerations: Iterable[Toleration], now: datetime) -> datetime | None:
    """None for never. Unlike allocation, eviction heeds only tolerations that name NoExecute."""
    allowed = [t.toleration_seconds for t in tolerations if t.effect == NO_EXECUTE and t.tolerates(taint)]
    if taint.effect != NO_EXECUTE or None in allowed:
        return None
    seconds = max(0, min((each for each in allowed if each is not None), default=0))
    try:
        return max(now, (taint.time_added or now) + timedelta(seconds=seconds))
    except OverflowError:
        return _END_OF_TIME


class Evictor:
    def __init__(self, cluster: Cluster, devices: Mapping[DeviceId, Published]) -> None:
        self._cluster, self._devices = cluster, devices
        self._claims = cluster.snapshot.of(ResourceClaim)
        self._users = [
            pod
            for pods in cluster.snapshot.pods_by_node.values()
            for pod in pods
            if (pod.spec.resource_claims or pod.status.extended_resource_claim_status)
            and not pod.metadata.deletion_timestamp
        ]
        version = cluster.snapshot.server_version
        self._reads_slices = version is not None and version[:2] <= _LAST_RELEASE_READING_SLICES

    def victims(self, rules: Container[str]) -> list[Victim]:
        """The pods that these rules evict, in the order of their eviction."""
        found = []
        for pod in self._users:
            causes = self._causes(self._claims_of(pod))
            if own := [cause for cause in causes if cause.rule in rules]:
                found.append(Victim(pod, own[0], causes[0].at, len(own) < len(causes)))
        return sorted(found, key=lambda victim: (victim.at, victim.pod.key))

    def overlooked(self, rules: Container[str]) -> list[str]:
        """The pods that these rules would evict if the controller read the claims of extended resources."""
        return sorted(
            pod.key
            for pod in self._users
            if any(cause.rule in rules for cause in self._causes(self._claims_of(pod, extended=True)))
        )

    def unseen(self) -> list[str]:
        """The running pods whose devices the snapshot does not show."""
        return sorted(
            pod.key
            for pod in self._users
            if pod.spec.resource_claims and not any(claim.status.allocation for claim in self._claims_of(pod))
        )

    def _causes(self, claims: Iterable[ResourceClaim]) -> list[EvictionCause]:
        """The earliest first."""
        found = [
            EvictionCause(at, claim, result, taint, rule)
            for claim in claims
            for result in claim.allocated_devices
            for taint, rule in self._taints_on(result.id)
            if (at := eviction_time(taint, result.tolerations, self._cluster.now))
        ]
        return sorted(found, key=lambda cause: cause.at)

    def _claims_of(self, pod: Pod, *, extended: bool = False) -> Iterator[ResourceClaim]:
        """Those in its spec, or else the one that stands behind its extended resources."""
        status, uid = pod.status.extended_resource_claim_status, pod.metadata.uid
        for name in pod.claim_names:
            claim = self._claims.get(object_key(pod.namespace, name))
            if claim is None or extended != (status is not None and name == status.resource_claim_name):
                continue
            # A pod without a UID was written by hand, and nothing can be reserved for it.
            if not uid or any(consumer.uid == uid for consumer in claim.status.reserved_for):
                yield claim

    def _taints_on(self, id_: DeviceId) -> Iterator[tuple[Taint, str]]:
        published = self._devices.get(id_)
        if published is None and self._reads_slices:
            return
        device = published.device if published else Device(id_.device)
        for taint, source, *_ in self._cluster.rules.taints_on(id_.driver, id_.pool, device):
            rule = self._cluster.snapshot.of(DeviceTaintRule).get(source)
            if rule is None or self._reads_slices or rule.spec.device_selector is not None:
                yield taint, source
