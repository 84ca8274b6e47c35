"""The fewest new nodes with which a request fits: a knapsack over the tree of domains."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from taintwise_simulator.topology.request import Mode, Request
from taintwise_simulator.topology.tree import Domain, Leaf, Path, Room


class Offer(NamedTuple):
    """The new nodes that one group could add."""

    group: str
    leaf: Leaf  # one such node; its path ends where the nodes' labels start to differ
    most: int
    price: float


class Purchase(NamedTuple):
    """The better of two compares as less."""

    nodes: int = 0
    price: float = 0.0
    groups: int = 0
    orders: tuple[tuple[str, int], ...] = ()  # a group may appear several times in a row

    def plus(self, other: "Purchase") -> "Purchase":
        if not (self.nodes and other.nodes):
            return self if self.nodes else other
        groups = self.groups + other.groups - (self.orders[-1][0] == other.orders[0][0])
        price = round(self.price + other.price, 9)  # so that equal sums tie
        return Purchase(self.nodes + other.nodes, price, groups, self.orders + other.orders)


# The best purchase for each outcome: how many workers have room, and whether the leader has.
_Options: TypeAlias = dict[tuple[int, bool], Purchase]
_NOTHING: _Options = {(0, False): Purchase()}


def cheapest_completion(root: Domain, offers: Sequence[Offer], request: Request) -> Purchase | None:
    goal = (request.count, request.has_leader)
    found = (options.get(goal) for options in _Search(root, request).by_scope(offers))
    return min((purchase for purchase in found if purchase is not None), default=None)


class _Search:
    def __init__(self, root: Domain, request: Request) -> None:
        self._root = root
        self._request = request

    def by_scope(self, offers: Sequence[Offer]) -> Iterator[_Options]:
        """The options of each domain that could hold the whole request."""
        depth = self._request.level + 1 if self._request.mode is Mode.REQUIRED else 0
        existing = {domain.path: domain for domain in self._root.at_level(depth - 1)}
        for path, members in _by_prefix(offers, depth).items():
            yield self._grow(_NOTHING, path, existing.get(path), members)
        for offer in offers:
            if len(offer.leaf.path) < depth:  # each new node is a domain of its own
                yield self._buy(_NOTHING, offer._replace(most=min(offer.most, 1)))

    def _grow(
        self, options: _Options, path: Path, domain: Domain | None, offers: Sequence[Offer]
    ) -> _Options:
        """Adds what this domain has and what it could get."""
        level = len(path) - 1
        size = next((layer.size for layer in self._request.layers if layer.level == level), 1)
        inside = _NOTHING if size > 1 else options
        children = {child.path: child for child in domain.children} if domain else {}
        branches = _by_prefix(offers, len(path) + 1)
        inside = self._merge(inside, self._existing([c for p, c in children.items() if p not in branches]))
        for branch, members in branches.items():
            inside = self._grow(inside, branch, children.get(branch), members)
        for offer in offers:
            if offer.leaf.path == path:
                inside = self._buy(inside, offer)
        return self._merge(options, _rounded(inside, size)) if size > 1 else inside

    def _existing(self, domains: Sequence[Domain]) -> _Options:
        pods = sum(self._usable(d, d.room) for d in domains)
        options = {(pods, False): Purchase()}
        if losses := [
            self._usable(d, d.room) - self._usable(d, d.beside_leader) for d in domains if d.beside_leader
        ]:
            options[pods - min(losses), True] = Purchase()
        return options

    def _usable(self, domain: Domain, room: Room) -> int:
        slices = self._request.slices
        if domain.level <= slices.level:
            return room.slices * slices.size
        return room.pods - room.pods % self._request.inner_size(domain.level)

    def _buy(self, options: _Options, offer: Offer) -> _Options:
        _, pods, beside_leader = offer.leaf
        size = self._request.size_at(len(offer.leaf.path))
        pods -= pods % size
        useful = min(offer.most, -(-self._request.count // pods) + 1 if pods else 1)
        for nodes in _bundles(useful):
            bought = Purchase(nodes, round(nodes * offer.price, 9), 1, ((offer.group, nodes),))
            choices = {(nodes * pods, False): bought, **_NOTHING}
            if beside_leader is not None:
                choices[(nodes - 1) * pods + beside_leader - beside_leader % size, True] = bought
            options = self._merge(options, choices)
        return options

    def _merge(self, first: _Options, second: _Options) -> _Options:
        merged: _Options = {}
        for (pods, led), one in first.items():
            for (more_pods, also_led), other in second.items():
                if not (led and also_led):
                    outcome = (min(pods + more_pods, self._request.count), led or also_led)
                    both = one.plus(other)
                    merged[outcome] = min(both, merged.get(outcome, both))
        return _undominated(merged)


def _by_prefix(offers: Sequence[Offer], length: int) -> dict[Path, list[Offer]]:
    grouped: dict[Path, list[Offer]] = {}
    for offer in offers:
        if len(offer.leaf.path) >= length:
            grouped.setdefault(offer.leaf.path[:length], []).append(offer)
    return grouped


def _bundles(most: int) -> Iterator[int]:
    """1, 2, 4 and so on, then the rest: some of them add up to any number up to `most`."""
    size = 1
    while most > 0:
        yield min(size, most)
        most -= size
        size *= 2


def _rounded(options: _Options, size: int) -> _Options:
    worst_first = sorted(options.items(), key=lambda option: option[1], reverse=True)
    return {(pods - pods % size, led): purchase for (pods, led), purchase in worst_first}


def _undominated(options: _Options) -> _Options:
    """Drops an option if another has more room and costs no more."""
    kept: _Options = {}
    best: dict[bool, Purchase] = {}
    for (pods, led), purchase in sorted(options.items(), reverse=True):
        if led not in best or purchase[:3] < best[led][:3]:
            kept[pods, led] = best[led] = purchase
    return kept
