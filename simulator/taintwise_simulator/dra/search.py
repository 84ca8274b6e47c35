"""The backtracking search. It finds the allocation that the scheduler's depth-first search finds first.

Its two prunings skip only branches that must fail: those with too few candidates left, and those that
begin with a device just like one that has already failed in the same place.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.dra.allocation_state import AllocationState
from taintwise_simulator.dra.candidates import Candidate, Candidates, Values
from taintwise_simulator.dra.pending_claims import MAX_RESULTS, Constraint, ResolvedRequest
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because

BUDGET = 50_000  # checks of a device, in one search


class Choice(NamedTuple):
    resolved: ResolvedRequest
    candidate: Candidate


class Stopped(Exception):
    """The search ended without an answer: the scheduler's would end in an error, or ours cannot tell."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Search:
    """Runs once, and leaves the allocation state as it found it."""

    def __init__(
        self, requests: Sequence[Sequence[Candidates]], state: AllocationState, constrained: bool = True
    ) -> None:
        self._requests, self._state, self._constrained = requests, state, constrained
        self._chosen: list[Choice] = []
        self._takers: defaultdict[int, list[int]] = defaultdict(list)  # by position, the claims that took it
        self._values: defaultdict[Constraint, list[Values]] = defaultdict(list)
        self._sizes: Counter[int] = Counter()
        self._steps = 0

    def run(self) -> list[Choice] | None:
        """Raises Stopped."""
        try:
            return list(self._chosen) if self._serve(0) else None
        except RecursionError:
            raise Stopped(because(Code.SEARCH_BUDGET, count=self._steps)) from None
        finally:
            while self._chosen:
                self._put_back()

    def _serve(self, request: int) -> bool:
        if request == len(self._requests):
            return True
        for option in self._requests[request]:
            resolved = option.resolved
            if self._sizes[resolved.claim] + option.needed <= MAX_RESULTS:
                if resolved.wants_all:
                    if self._take_all(request, option):
                        return True
                elif self._take_some(request, resolved, option.candidates, option.needed):
                    return True
        return False

    def _take_all(self, request: int, option: Candidates) -> bool:
        resolved, before = option.resolved, len(self._chosen)
        for candidate in option.candidates if len(option.candidates) == option.needed else ():
            if not self._is_available(resolved, candidate):
                break
            if broken := self._broken_constraint(resolved, candidate):
                raise Stopped(because(Code.DEVICE_CONSTRAINT, claim=resolved.claim_name, subject=str(broken)))
            self._take(resolved, candidate)
        if len(self._chosen) - before == option.needed and self._serve(request + 1):
            return True
        while len(self._chosen) > before:
            self._put_back()
        return False

    def _take_some(
        self, request: int, resolved: ResolvedRequest, candidates: Sequence[Candidate], needed: int
    ) -> bool:
        if not needed:
            return self._serve(request + 1)
        open_ = [
            c
            for c in candidates
            if self._is_available(resolved, c) and not self._broken_constraint(resolved, c)
        ]
        if self._most_allocatable(resolved, open_) < needed:
            open_ = [
                candidate for candidate in open_ if candidate.error
            ]  # The search fails, but an error comes first.
        failed: set[Hashable] = set()
        for index, candidate in enumerate(open_):
            if candidate.error:
                raise Stopped(candidate.error)
            if failed and self._equivalence_class(candidate) in failed:
                continue
            self._take(resolved, candidate)
            if self._take_some(request, resolved, open_[index + 1 :], needed - 1):
                return True
            self._put_back()
            failed.add(self._equivalence_class(candidate))
        return False

    def _most_allocatable(self, resolved: ResolvedRequest, candidates: list[Candidate]) -> int:
        distinct = [index for index, c in enumerate(resolved.constraints) if c.distinct and self._constrained]
        different = [len({c.values[index] for c in candidates if not c.error}) for index in distinct]
        return min([len(candidates), *different])

    def _is_available(self, resolved: ResolvedRequest, candidate: Candidate) -> bool:
        self._steps += 1
        if self._steps > BUDGET:
            raise Stopped(because(Code.SEARCH_BUDGET, count=BUDGET))
        position, pool, device, share, _, error = candidate
        takers = self._takers.get(position)
        is_taken = takers and (not resolved.written.admin_access or resolved.claim in takers)
        if is_taken and not device.allow_multiple_allocations:
            return False
        state = self._state
        return bool(error) or (
            not state.short_capacity(pool, device, share) and state.has_counters(pool, device)
        )

    def _broken_constraint(self, resolved: ResolvedRequest, candidate: Candidate) -> Constraint | None:
        if self._constrained and not candidate.error:
            for constraint, values in zip(resolved.constraints, candidate.values, strict=True):
                seen = self._values[constraint]
                # Distinct devices share no value two by two. Matching ones all share at least one.
                clashes = constraint.distinct and not all(map(values.isdisjoint, seen))
                if clashes or not (values if constraint.distinct else values.intersection(*seen)):
                    return constraint
        return None

    def _take(self, resolved: ResolvedRequest, candidate: Candidate) -> None:
        self._chosen.append(Choice(resolved, candidate))
        self._sizes[resolved.claim] += 1
        self._takers[candidate.position].append(resolved.claim)
        self._state.change(candidate.pool, candidate.device, candidate.share, 1)
        for constraint, value in zip(resolved.constraints, candidate.values, strict=True):
            self._values[constraint].append(value)

    def _put_back(self) -> None:
        resolved, candidate = self._chosen.pop()
        self._sizes[resolved.claim] -= 1
        self._takers[candidate.position].pop()
        self._state.change(candidate.pool, candidate.device, candidate.share, -1)
        for constraint in resolved.constraints:
            self._values[constraint].pop()

    def _equivalence_class(self, candidate: Candidate) -> Hashable:
        """Two devices of one class can be swapped in any allocation."""
        if self._takers.get(candidate.position) or self._state.is_shared(candidate.pool, candidate.device):
            return candidate.position
        return self._idle_classes[candidate.position]

    @cached_property
    def _idle_classes(self) -> dict[int, Hashable]:
        uses: defaultdict[int, list[Hashable]] = defaultdict(list)
        for option in (option for request in self._requests for option in request):
            for position, pool, device, share, values, error in option.candidates:
                kind = to_json((device.consumes_counters, device.capacity, device.allow_multiple_allocations))
                uses[position].append((option.resolved, pool, kind, share, values, error))
        numbers: dict[Hashable, int] = {}
        return {position: -1 - numbers.setdefault(tuple(use), len(numbers)) for position, use in uses.items()}
