"""Allocates an order on one node, and explains a failure."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from taintwise_simulator.devices.candidates import Shortlist
from taintwise_simulator.devices.capacity import FRACTIONAL_STEPS_SINCE
from taintwise_simulator.devices.order import MAX_RESULTS, Order, too_many
from taintwise_simulator.devices.search import Choice, Search, Stopped
from taintwise_simulator.devices.shelf import Hold, Holds, Shelf
from taintwise_simulator.devices.supply import Supply
from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.reasons import Reason, because


class Pick(NamedTuple):
    claim: int  # in the order's claims
    position: int  # in the supply's items
    hold: Hold | None  # None for admin access, which occupies nothing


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
        self._outcomes: dict[Hashable, Outcome] = {}

    def allocate(self, order: Order, supply: Supply, holds: tuple[Holds, ...]) -> Outcome:
        key = (order, supply.likeness(order.reads), holds)
        outcome = self._outcomes.get(key)
        if outcome is None:
            outcome = self._outcomes[key] = allocate(order, supply, holds, self._fractional_steps)
        return outcome


def allocate(order: Order, supply: Supply, holds: Sequence[Holds], fractional_steps: bool = False) -> Outcome:
    """`holds` has an entry for each of the supply's stocks."""
    if order.obstacles:
        return Outcome(reasons=order.obstacles)
    verdicts = {ask: supply.verdicts(ask.selectors, order.reads) for ask in order.asks}
    selects_nothing = all(each.count(False) == len(each) for each in verdicts.values())
    shelf = Shelf(supply, [()] * len(holds) if selects_nothing else holds)
    requests = [
        [Shortlist(ask, supply, shelf, verdicts[ask], fractional_steps) for ask in asks]
        for asks in order.requests
    ]
    try:
        _check_sets(requests)
        chosen = Search(requests, shelf).run()
    except Stopped as stop:
        if stop.reason.is_undecided:
            return Outcome(reasons=_hopeless(requests, shelf) or (stop.reason,))
        return Outcome(reasons=(stop.reason,), aborts=True)
    if chosen is None:
        return Outcome(reasons=_hopeless(requests, shelf) or (_conflict(order),))
    return Outcome(tuple(map(_pick, chosen)))


def with_picks(holds: tuple[Holds, ...], supply: Supply, picks: Sequence[Pick]) -> tuple[Holds, ...]:
    changed = list(holds)
    for _, position, hold in picks:
        if hold:
            stock = supply.items[position][0]
            changed[stock] = tuple(sorted((*changed[stock], hold)))
    return tuple(changed)


def _check_sets(requests: list[list[Shortlist]]) -> None:
    """The scheduler fixes the set of each `All` first, even that of an alternative that it never tries."""
    for shortlist in (shortlist for request in requests for shortlist in request):
        if shortlist.ask.wants_all:
            for reason in (*shortlist.unusable_pools(), *shortlist.traps):
                raise Stopped(reason)


def _pick(choice: Choice) -> Pick:
    ask, candidate = choice
    hold = Hold(candidate.device.name, candidate.device.allow_multiple_allocations, candidate.share)
    return Pick(ask.claim, candidate.position, None if ask.written.admin_access else hold)


def _hopeless(requests: list[list[Shortlist]], shelf: Shelf) -> tuple[Reason, ...]:
    """The reasons of each request that cannot be served even alone."""
    reasons: list[Reason] = []
    for request in requests:
        failures = [tuple(_failure_alone(shortlist, shelf)) for shortlist in request]
        if all(failures):
            reasons += (reason for failure in failures for reason in failure)
    return tuple(reasons)


def _failure_alone(shortlist: Shortlist, shelf: Shelf) -> Iterator[Reason]:
    ask = shortlist.ask
    if shortlist.needed > MAX_RESULTS:
        yield too_many(ask.claim_name, shortlist.needed)
    elif len(shortlist.candidates) < shortlist.needed:
        yield from shortlist.shortage()
    elif shortlist.traps:
        return
    elif _fails(Search([[shortlist]], shelf, constrained=False)):
        needed = str(shortlist.needed)
        yield because(Code.SHARED_COUNTERS, claim=ask.claim_name, request=ask.name, needed=needed)
    elif ask.constraints and _fails(Search([[shortlist]], shelf)):
        subject = " and ".join(map(str, ask.constraints))
        yield because(Code.DEVICE_CONSTRAINT, claim=ask.claim_name, request=ask.name, subject=subject)


def _fails(search: Search) -> bool:
    try:
        return search.run() is None
    except Stopped as stop:
        return not stop.reason.is_undecided


def _conflict(order: Order) -> Reason:
    names = ", ".join(dict.fromkeys(ask.name.partition("/")[0] for ask in order.asks))
    return because(Code.REQUESTS_CONFLICT, request=names)
