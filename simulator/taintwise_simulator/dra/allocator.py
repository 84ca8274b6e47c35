"""Allocates a pod's pending claims on one node, and explains a failure."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from taintwise_simulator.dra.allocation_state import (
    FRACTIONAL_STEPS_SINCE,
    AllocationState,
    DeviceUse,
    DeviceUses,
)
from taintwise_simulator.dra.candidates import Candidates
from taintwise_simulator.dra.node_pools import NodeDevicePools, SelectorResults
from taintwise_simulator.dra.pending_claims import MAX_RESULTS, PendingClaims, ResolvedRequest, too_many
from taintwise_simulator.dra.search import Choice, Search, Stopped
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because

_INCLUDES_SINCE = (1, 36)
_MODES = ("", "ExactCount", "All")
_LAST_RELEASE_WITH_KNOWN_MODES = (1, 36)
_OUTCOMES_KEPT = 60_000  # about 30 MB


class Pick(NamedTuple):
    claim: int  # an index into PendingClaims.claims
    position: int  # an index into NodeDevicePools.devices
    use: DeviceUse | None  # None for admin access, which occupies nothing


class Outcome(NamedTuple):
    """Names no node or pool, so it is valid for every node with equivalent devices."""

    picks: tuple[Pick, ...] = ()
    reasons: tuple[Reason, ...] = ()
    aborts: bool = False  # The scheduler ends the pod's whole attempt with an error, not just this node's.
    uses: tuple[DeviceUses, ...] = ()  # of the node's pools, with the picks


# By all that an outcome depends on, so no change to a cluster outdates one.
_kept_outcomes: dict[Hashable, Outcome] = {}


class Allocator:
    """For one computation. Nodes with equivalent devices and allocations are searched once."""

    def __init__(self, release: tuple[int, ...]) -> None:
        """`release` is that of Kubernetes."""
        self._fractional_steps = release >= FRACTIONAL_STEPS_SINCE
        self._release = release[:2]
        self._outcomes: dict[Hashable, Outcome] = {}
        self.selector_results = SelectorResults()

    def allocate(
        self, pending: PendingClaims, node_pools: NodeDevicePools, uses: tuple[DeviceUses, ...]
    ) -> Outcome:
        key = (pending.digest, self._release, node_pools.likeness(pending.reads), uses)
        outcome = _kept_outcomes.get(key) or self._outcomes.get(key)
        if outcome is None:
            results = self.selector_results
            outcome = self._refusal(pending) or allocate(
                pending, node_pools, uses, self._fractional_steps, results
            )
            self._outcomes[key] = outcome
            if len(_kept_outcomes) >= _OUTCOMES_KEPT:
                _kept_outcomes.clear()
            if not results.were_cut_short:
                _kept_outcomes[key] = outcome
        return outcome

    def repeat(
        self, pending: PendingClaims, node_pools: NodeDevicePools, uses: tuple[DeviceUses, ...], most: int
    ) -> list[tuple[DeviceUses, ...]]:
        """Allocates claims like these as often as it can, up to `most`. Returns the uses after each time."""
        if not pending.requests:
            return [uses] * most
        steps: list[tuple[DeviceUses, ...]] = []
        while len(steps) < most and not (outcome := self.allocate(pending, node_pools, uses)).reasons:
            steps.append(uses := outcome.uses)
        return steps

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
    results: SelectorResults | None = None,
) -> Outcome:
    """`uses` has an entry for each of the node's pools."""
    if pending.obstacles:
        return Outcome(reasons=pending.obstacles)
    results = results or SelectorResults()
    verdicts = {
        resolved: results.on(node_pools, resolved.selectors, pending.reads)
        for resolved in pending.resolved_requests
    }
    selects_nothing = all(each.count(False) == len(each) for each in verdicts.values())
    state = AllocationState(node_pools, [()] * len(uses) if selects_nothing else uses)
    requests = [
        [
            Candidates(resolved, node_pools, state, verdicts[resolved], fractional_steps)
            for resolved in alternatives
        ]
        for alternatives in pending.requests
    ]
    try:
        _check_all_requests(requests)
        chosen = Search(requests, state).run()
    except Stopped as stop:
        if stop.reason.is_undecided:
            return Outcome(reasons=_unsatisfiable(requests, state) or (stop.reason,))
        return Outcome(reasons=(stop.reason,), aborts=True)
    if chosen is None:
        return Outcome(reasons=_unsatisfiable(requests, state) or (_conflict(pending),))
    picks = tuple(map(_pick, chosen))
    return Outcome(picks, uses=_with_picks(uses, node_pools, picks))


def _with_picks(
    uses: Sequence[DeviceUses], node_pools: NodeDevicePools, picks: Sequence[Pick]
) -> tuple[DeviceUses, ...]:
    changed = list(uses)
    for _, position, use in picks:
        if use:
            pool = node_pools.devices[position][0]
            changed[pool] = tuple(sorted((*changed[pool], use)))
    return tuple(changed)


def _check_all_requests(requests: list[list[Candidates]]) -> None:
    """The scheduler lists the devices of each `All` request up front, so an error there comes first."""
    for option in (option for request in requests for option in request):
        if option.resolved.wants_all:
            for reason in (*option.unusable_pools(), *option.errors):
                raise Stopped(reason)


def _pick(choice: Choice) -> Pick:
    resolved, candidate = choice
    use = DeviceUse(candidate.device.name, candidate.device.allow_multiple_allocations, candidate.share)
    return Pick(resolved.claim, candidate.position, None if resolved.written.admin_access else use)


def _unsatisfiable(requests: list[list[Candidates]], state: AllocationState) -> tuple[Reason, ...]:
    """Why each request fails that would fail even as the pod's only one."""
    reasons: list[Reason] = []
    for request in requests:
        failures = [tuple(_failure_alone(option, state)) for option in request]
        if all(failures):
            reasons += (reason for failure in failures for reason in failure)
    return tuple(reasons)


def _failure_alone(option: Candidates, state: AllocationState) -> Iterator[Reason]:
    resolved = option.resolved
    if option.needed > MAX_RESULTS:
        yield too_many(resolved.claim_name, option.needed)
    elif len(option.candidates) < option.needed:
        yield from option.shortage()
    elif option.errors:
        return
    elif _fails(Search([[option]], state, constrained=False)):
        needed = str(option.needed)
        yield because(Code.SHARED_COUNTERS, claim=resolved.claim_name, request=resolved.name, needed=needed)
    elif resolved.constraints and _fails(Search([[option]], state)):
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
