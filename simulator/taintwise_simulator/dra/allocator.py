"""Allocates an order on one node, and explains a failure."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from taintwise_simulator.dra.allocation_state import (
    FRACTIONAL_STEPS_SINCE,
    AllocationState,
    DeviceUse,
    DeviceUses,
)
from taintwise_simulator.dra.candidates import Candidates
from taintwise_simulator.dra.node_pools import NodeDevicePools
from taintwise_simulator.dra.pending_claims import MAX_RESULTS, PendingClaims, ResolvedRequest, too_many
from taintwise_simulator.dra.search import Choice, Search, Stopped
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because

_INCLUDES_SINCE = (1, 36)
_MODES = ("", "ExactCount", "All")
_LAST_RELEASE_WITH_KNOWN_MODES = (1, 36)


class Pick(NamedTuple):
    claim: int  # in the order's claims
    position: int  # in the supply's items
    use: DeviceUse | None  # None for admin access, which occupies nothing


class Outcome(NamedTuple):
    """It names no node and no pool, so it holds for every node that is alike."""

    picks: tuple[Pick, ...] = ()
    reasons: tuple[Reason, ...] = ()
    aborts: bool = False  # The scheduler ends the pod's whole attempt with an error, not just this node's.


class Allocator:
    """Searches once for all nodes whose devices, and their use, are alike."""

    def __init__(self, release: tuple[int, ...]) -> None:
        """`release` is that of Kubernetes."""
        self._fractional_steps = release >= FRACTIONAL_STEPS_SINCE
        self._release = release[:2]
        self._outcomes: dict[Hashable, Outcome] = {}

    def allocate(
        self, pending: PendingClaims, node_pools: NodeDevicePools, uses: tuple[DeviceUses, ...]
    ) -> Outcome:
        key = (pending, node_pools.likeness(pending.reads), uses)
        outcome = self._outcomes.get(key)
        if outcome is None:
            outcome = self._refusal(pending) or allocate(pending, node_pools, uses, self._fractional_steps)
            self._outcomes[key] = outcome
        return outcome

    def _refusal(self, pending: PendingClaims) -> Outcome | None:
        """For what this release of Kubernetes does not have."""
        reasons = [reason for request in pending.resolved_requests for reason in self._unsupported(request)]
        return Outcome(reasons=(*pending.obstacles, *reasons)) if reasons else None

    def _unsupported(self, request: ResolvedRequest) -> Iterator[Reason]:
        if self._release < _INCLUDES_SINCE and any(each.calls("includes") for each in request.selectors):
            yield request.invalid_selector("'includes' needs Kubernetes 1.36")
        if (mode := request.written.allocation_mode) in _MODES:
            return
        if self._release > _LAST_RELEASE_WITH_KNOWN_MODES:
            yield because(Code.NOT_MODELLED, detail=f"allocationMode {mode}", request=request.name)
        else:
            detail = f"has allocationMode {mode}, and Kubernetes knows only ExactCount and All"
            subject = f"request {request.name}"
            yield because(
                Code.UNUSABLE_CLAIM,
                subject=subject,
                detail=detail,
                claim=request.claim_name,
                request=request.name,
            )


def allocate(
    pending: PendingClaims,
    node_pools: NodeDevicePools,
    uses: Sequence[DeviceUses],
    fractional_steps: bool = False,
) -> Outcome:
    """`uses` has an entry for each of the supply's stocks."""
    if pending.obstacles:
        return Outcome(reasons=pending.obstacles)
    verdicts = {
        resolved: node_pools.verdicts(resolved.selectors, pending.reads)
        for resolved in pending.resolved_requests
    }
    selects_nothing = all(each.count(False) == len(each) for each in verdicts.values())
    state = AllocationState(node_pools, [()] * len(uses) if selects_nothing else uses)
    requests = [
        [
            Candidates(resolved, node_pools, state, verdicts[resolved], fractional_steps)
            for resolved in resolved_requests
        ]
        for resolved_requests in pending.requests
    ]
    try:
        _check_sets(requests)
        chosen = Search(requests, state).run()
    except Stopped as stop:
        if stop.reason.is_undecided:
            return Outcome(reasons=_hopeless(requests, state) or (stop.reason,))
        return Outcome(reasons=(stop.reason,), aborts=True)
    if chosen is None:
        return Outcome(reasons=_hopeless(requests, state) or (_conflict(pending),))
    return Outcome(tuple(map(_pick, chosen)))


def with_picks(
    uses: tuple[DeviceUses, ...], node_pools: NodeDevicePools, picks: Sequence[Pick]
) -> tuple[DeviceUses, ...]:
    changed = list(uses)
    for _, position, use in picks:
        if use:
            pool = node_pools.items[position][0]
            changed[pool] = tuple(sorted((*changed[pool], use)))
    return tuple(changed)


def _check_sets(requests: list[list[Candidates]]) -> None:
    """The scheduler fixes the set of each `All` first, even that of an alternative that it never tries."""
    for shortlist in (shortlist for request in requests for shortlist in request):
        if shortlist.resolved.wants_all:
            for reason in (*shortlist.unusable_pools(), *shortlist.traps):
                raise Stopped(reason)


def _pick(choice: Choice) -> Pick:
    resolved, candidate = choice
    use = DeviceUse(candidate.device.name, candidate.device.allow_multiple_allocations, candidate.share)
    return Pick(resolved.claim, candidate.position, None if resolved.written.admin_access else use)


def _hopeless(requests: list[list[Candidates]], state: AllocationState) -> tuple[Reason, ...]:
    """The reasons of each request that cannot be served even alone."""
    reasons: list[Reason] = []
    for request in requests:
        failures = [tuple(_failure_alone(shortlist, state)) for shortlist in request]
        if all(failures):
            reasons += (reason for failure in failures for reason in failure)
    return tuple(reasons)


def _failure_alone(shortlist: Candidates, state: AllocationState) -> Iterator[Reason]:
    resolved = shortlist.resolved
    if shortlist.needed > MAX_RESULTS:
        yield too_many(resolved.claim_name, shortlist.needed)
    elif len(shortlist.candidates) < shortlist.needed:
        yield from shortlist.shortage()
    elif shortlist.traps:
        return
    elif _fails(Search([[shortlist]], state, constrained=False)):
        needed = str(shortlist.needed)
        yield because(Code.SHARED_COUNTERS, claim=resolved.claim_name, request=resolved.name, needed=needed)
    elif resolved.constraints and _fails(Search([[shortlist]], state)):
        subject = " and ".join(map(str, resolved.constraints))
        yield because(
            Code.DEVICE_CONSTRAINT, claim=resolved.claim_name, request=resolved.name, subject=subject
        )


def _fails(search: Search) -> bool:
    try:
        return search.run() is None
    except Stopped as stop:
        return not stop.reason.is_undecided


def _conflict(pending: PendingClaims) -> Reason:
    names = ", ".join(
        dict.fromkeys(resolved.name.partition("/")[0] for resolved in pending.resolved_requests)
    )
    return because(Code.REQUESTS_CONFLICT, request=names)
