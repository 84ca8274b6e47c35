"""Kueue's second phase: choose the domains, then descend to the leaves."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from taintwise_simulator.topology.request import Mode, Request
from taintwise_simulator.topology.tree import Domain, Room

_NO_ROOM = Room(0, 0)


class Share(NamedTuple):
    domain: Domain
    pods: int
    has_leader: bool = False


def assign(root: Domain, request: Request) -> list[Share] | None:
    """The leaves' shares in the order of their paths, or None if the pods do not fit."""
    filler = _Filler(request)
    shares = filler.choose(root)
    if shares is None:
        return None
    while shares and shares[0].domain.children:
        shares = filler.descend(shares)
    return sorted(shares, key=lambda share: share.domain.path)


class _Filler:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._best_fit = request.mode is not Mode.UNCONSTRAINED

    def choose(self, root: Domain) -> list[Share] | None:
        request = self._request
        if not self._holds_all(root):
            return None
        widest = 0 if request.mode is Mode.PREFERRED else request.level
        for level in range(request.level, widest - 1, -1):
            if whole := [domain for domain in root.at_level(level) if self._holds_all(domain)]:
                tightest = min(whole, key=lambda domain: self._net_room(domain)[::-1])
                return [Share(tightest, request.count, request.has_leader)]
        if request.mode is Mode.REQUIRED:
            return None
        domains = list(root.at_level(widest))
        return self._fill_slices(domains, hosts=self._ordered(domains, self._net_room))

    def descend(self, shares: Sequence[Share]) -> list[Share]:
        level = shares[0].domain.level + 1
        if level <= self._request.slices.level:
            return self._fill_slices([child for share in shares for child in share.domain.children])
        size = self._request.inner_size(level)
        return [
            part
            for share in shares
            for part in self._fill(
                share.domain.children, lambda room: room.pods - room.pods % size, share.pods, share.has_leader
            )
        ]

    def _net_room(self, domain: Domain) -> Room:
        return (domain.beside_leader or _NO_ROOM) if self._request.has_leader else domain.room

    def _holds_all(self, domain: Domain) -> bool:
        request = self._request
        if request.has_leader and domain.beside_leader is None:
            return False
        return self._net_room(domain).slices * request.slices.size >= request.count

    def _ordered(self, domains: Iterable[Domain], room_of: Callable[[Domain], Room]) -> list[Domain]:
        """Below the slices' level every domain has zero slices, so Kueue fills the smallest first."""
        sign = -1 if self._best_fit else 1
        return sorted(domains, key=lambda d: (sign * room_of(d).slices, room_of(d).pods, d.path))

    def _fill_slices(self, domains: Sequence[Domain], hosts: Sequence[Domain] = ()) -> list[Share]:
        request = self._request
        size = request.slices.size
        return self._fill(domains, lambda room: room.slices * size, request.count, request.has_leader, hosts)

    def _fill(
        self,
        domains: Sequence[Domain],
        holds: Callable[[Room], int],
        pods: int,
        with_leader: bool,
        hosts: Sequence[Domain] = (),
    ) -> list[Share]:
        """`hosts` is the order in which to try the leader, if it is not the workers' order."""
        order = self._ordered(domains, lambda domain: domain.room)
        shares = []
        if with_leader:
            shares.append(self._assign_leader(hosts or order, holds, pods))
            order = [domain for domain in order if domain is not shares[0].domain]
            pods -= shares[0].pods
        for index, domain in enumerate(order):
            if self._best_fit and holds(domain.room) >= pods > 0:
                able = (other for other in order[index:] if holds(other.room) >= pods)
                domain = min(able, key=lambda other: holds(other.room))
            if taken := min(pods, holds(domain.room)):
                shares.append(Share(domain, taken))
                pods -= taken
        return shares

    def _assign_leader(self, order: Sequence[Domain], holds: Callable[[Room], int], pods: int) -> Share:
        spare = sum(holds(domain.room) for domain in order) - pods
        assignments = [
            Share(domain, holds(domain.beside_leader), True) for domain in order if domain.beside_leader
        ]
        first = next(
            assignment
            for assignment in assignments
            if holds(assignment.domain.room) - assignment.pods <= spare
        )
        if self._best_fit and first.pods >= pods:
            first = min(
                (assignment for assignment in (first, *assignments) if assignment.pods >= pods),
                key=lambda assignment: assignment.pods,
            )
        return first._replace(pods=min(first.pods, pods))
