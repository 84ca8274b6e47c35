"""Writes a request's conditions, and tells the trail of each turn that it takes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from msgspec.structs import replace

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import Clock
from taintwise_server.common.errors import ClusterError
from taintwise_server.events.trail import Trail
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.gangs import ProvisioningRequest, RequestCondition
from taintwise_simulator.objects.kinds import KIND_OF
from taintwise_simulator.objects.meta import Manifest, find_condition
from taintwise_simulator.reports.history import Action
from taintwise_simulator.workloads.pod_sets import describe
from taintwise_simulator.workloads.provisioning_request import PODS_BOUND

ACCEPTED, PROVISIONED, FAILED, BOOKING_EXPIRED = "Accepted", "Provisioned", "Failed", "BookingExpired"
NOT_FOUND, ORDERED = "CapacityIsNotFound", "NodesAreComing"
OUTCOMES = ("provisioned", "consumed", "expired", "failed", "cancelled")
_LONGEST_MESSAGE = 2000


def condition(type_: str, reason: str, message: str, *, holds: bool = True) -> RequestCondition:
    return RequestCondition(type_, str(holds), reason, message=message[:_LONGEST_MESSAGE])


def _subject(key: str) -> Manifest:
    kind, (namespace, _, name) = KIND_OF[ProvisioningRequest], key.partition("/")
    return {"apiVersion": kind.api_version(), "kind": kind.name, "namespace": namespace, "name": name}


class StatusWriter:
    """Its coroutines raise ClusterError. They return False if the request has changed since it was read."""

    def __init__(self, source: ClusterSource, trail: Trail, clock: Clock) -> None:
        self.outcomes = Counter(dict.fromkeys(OUTCOMES, 0))  # since this process began
        self._source, self._trail, self._clock = source, trail, clock

    async def accept(self, request: ProvisioningRequest, ignored: Sequence[str]) -> bool:
        note = f", and ignores the parameters {', '.join(ignored)}" if ignored else ""
        return await self._write(request, [condition(ACCEPTED, ACCEPTED, f"taintwise answers it{note}")])

    async def wait(self, request: ProvisioningRequest, reason: str, message: str) -> None:
        before = find_condition(request.status.conditions, PROVISIONED)
        is_news = reason == NOT_FOUND and not (before and before.reason == reason)
        if await self._write(request, [condition(PROVISIONED, reason, message, holds=False)]) and is_news:
            self._record(request, Action.PROVISION_REFUSED, "gets nothing for now", message)

    async def provision(
        self, request: ProvisioningRequest, message: str, nodes: Sequence[str], details: Mapping[str, str]
    ) -> None:
        # Kueue reads the details only once, when it first sees the condition.
        if await self._write(request, [condition(PROVISIONED, PROVISIONED, message)], details):
            self.outcomes["provisioned"] += 1
            self._record(request, Action.PROVISION, "is provisioned", message, nodes)

    async def consume(self, request: ProvisioningRequest) -> None:
        if await self._write(request, [condition(PROVISIONED, PODS_BOUND, "all its pods are bound")]):
            self.outcomes["consumed"] += 1
            self._record(request, Action.PROVISION, "needs no booking any more", "all its pods are bound")

    async def expire(self, request: ProvisioningRequest, reason: str, message: str) -> None:
        if await self._write(request, [condition(BOOKING_EXPIRED, reason, message)]):
            self.outcomes["expired"] += 1
            self._record(request, Action.PROVISION_REFUSED, "has lost its booking", message)

    async def fail(self, request: ProvisioningRequest, reason: str, message: str) -> None:
        conditions = [
            condition(PROVISIONED, reason, message, holds=False),
            condition(FAILED, reason, message),
        ]
        if await self._write(request, conditions):
            self.outcomes["failed"] += 1
            self._record(request, Action.PROVISION_REFUSED, "has failed", message)

    def note_cancelled(self, key: str) -> None:
        self.outcomes["cancelled"] += 1
        summary = f"ProvisioningRequest {key} is cancelled"
        self._trail.record(Action.PROVISION, "", summary, ["it was deleted"], subject=_subject(key))

    async def _write(
        self,
        request: ProvisioningRequest,
        changes: Sequence[RequestCondition],
        details: Mapping[str, str] | None = None,
    ) -> bool:
        conditions = {each.type: each for each in request.status.conditions}
        for new in changes:
            old = conditions.get(new.type)
            since = old.last_transition_time if old and old.status == new.status else None
            conditions[new.type] = replace(
                new, last_transition_time=since or self._clock().replace(microsecond=0)
            )
        if tuple(conditions.values()) == request.status.conditions:
            return True
        # The API server requires a message, even an empty one.
        status: Manifest = {"conditions": [{"message": "", **to_plain(each)} for each in conditions.values()]}
        if details:
            status["provisioningClassDetails"] = dict(details)
        patch = {"metadata": {"resourceVersion": request.metadata.resource_version}, "status": status}
        try:
            await self._source.patch(ProvisioningRequest, request.key, patch, "status")
        except ClusterError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            return False
        return True

    def _record(
        self, request: ProvisioningRequest, action: Action, news: str, why: str, nodes: Sequence[str] = ()
    ) -> None:
        subject = _subject(request.key) | {"uid": request.metadata.uid}
        self._trail.record(action, "", f"{describe(request)} {news}", [why], nodes=nodes, subject=subject)
