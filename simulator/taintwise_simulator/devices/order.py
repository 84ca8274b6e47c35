"""The claims that a pod still needs allocated, with their classes looked up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from taintwise_simulator.cel.selector import Reads, Selector, selectors_of
from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.reasons import Reason, because
from taintwise_simulator.objects.claims import DeviceClaim, DeviceClass, DeviceRequest, ExactRequest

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


class PendingClaims:
    """Compared by identity, so make one for all pods that ask alike."""

    def __init__(self, claims: Sequence[tuple[str, DeviceClaim]], classes: Mapping[str, DeviceClass]) -> None:
        self.claims = tuple(claims)
        # The alternatives of each request, in the order of claims and then of requests.
        self.requests = [
            tuple(_resolved_requests(number, name, claim, request, classes))
            for number, (name, claim) in enumerate(claims)
            for request in claim.requests
        ]
        self.resolved_requests = [resolved for alternatives in self.requests for resolved in alternatives]
        self.obstacles = tuple(dict.fromkeys(self._obstacles(classes)))  # they hold on every node
        self.reads = self._reads()

    @property
    def may_abort(self) -> bool:
        """Whether the scheduler's search can end in an error on one node, and succeed on another."""
        return self.reads != frozenset() or any(resolved.wants_all for resolved in self.resolved_requests)

    def _obstacles(self, classes: Mapping[str, DeviceClass]) -> Iterator[Reason]:
        if not all(self.requests):
            yield because(Code.NOT_MODELLED, detail="a request with neither exactly nor firstAvailable")
        for resolved in self.resolved_requests:
            class_name, mode = resolved.written.device_class_name, resolved.written.allocation_mode
            if class_name not in classes:
                subject = f"DeviceClass {class_name}"
                yield because(
                    Code.MISSING_OBJECT, subject=subject, claim=resolved.claim_name, request=resolved.name
                )
            if mode not in ("", "ExactCount", "All"):
                yield because(Code.NOT_MODELLED, detail=f"allocationMode {mode}", request=resolved.name)
        for number, (name, _) in enumerate(self.claims):
            own = [
                resolved_requests
                for resolved_requests in self.requests
                if resolved_requests and resolved_requests[0].claim == number
            ]
            if (
                least := sum(
                    min(resolved.count for resolved in resolved_requests) for resolved_requests in own
                )
            ) > MAX_RESULTS:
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
