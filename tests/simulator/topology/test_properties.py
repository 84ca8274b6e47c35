"""Assignments keep their promises, and a completion is as small as trying every purchase finds."""

from collections import Counter
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from taintwise_simulator.topology.assign import assign
from taintwise_simulator.topology.completion import Offer, cheapest_completion
from taintwise_simulator.topology.request import Layer, Mode, Request
from taintwise_simulator.topology.tree import Leaf, build_tree

LAYERS = [[(2, 1)], [(2, 2)], [(1, 3)], [(0, 4)], [(1, 4), (2, 2)], [(0, 4), (1, 2)], [(0, 6), (2, 3)]]
RACKS = st.tuples(st.sampled_from("ab"), st.sampled_from("xy"))


@st.composite
def situations(draw):
    has_leader = draw(st.booleans())
    layers = tuple(Layer(*layer) for layer in draw(st.sampled_from(LAYERS[:1] if has_leader else LAYERS)))
    count = layers[0].size * draw(st.integers(1, 12 // layers[0].size))
    level = draw(st.integers(0, layers[0].level))
    request = Request(draw(st.sampled_from(Mode)), level, count, layers, has_leader)

    def leaf(path):
        pods = draw(st.integers(0, 5))
        return Leaf(path, pods, draw(st.none() | st.integers(0, pods)) if has_leader else None)

    leaves = [leaf((*rack, f"n{i}")) for i, rack in enumerate(draw(st.lists(RACKS, max_size=7)))]
    offers = [
        Offer(f"g{i}", leaf(rack), draw(st.integers(0, 3)), draw(st.integers(1, 3)))
        for i, rack in enumerate(draw(st.lists(RACKS, max_size=3)))
    ]
    return request, leaves, offers


def per_domain(shares, level):
    totals = Counter()
    for share in shares:
        totals[share.domain.path[: level + 1]] += share.pods
    return totals


@settings(max_examples=400, deadline=None, derandomize=True)
@given(situations())
def test_an_assignment_is_whole_within_room_and_keeps_slices_together(situation):
    request, leaves, _ = situation
    shares = assign(build_tree(leaves, request), request)
    if shares is None:
        return
    room = {leaf.path: leaf for leaf in leaves}
    assert sum(share.pods for share in shares) == request.count
    assert sum(share.has_leader for share in shares) == request.has_leader
    assert len({share.domain.path for share in shares}) == len(shares)
    for domain, pods, has_leader in shares:
        assert pods <= (room[domain.path].pods_beside_leader if has_leader else room[domain.path].pods)
    for level, size in request.layers:
        assert all(pods % size == 0 for pods in per_domain(shares, level).values())
    assert request.mode is not Mode.REQUIRED or len(per_domain(shares, request.level)) == 1


@settings(max_examples=400, deadline=None, derandomize=True)
@given(situations())
def test_a_completion_has_the_fewest_nodes_and_then_the_least_price(situation):
    request, leaves, offers = situation

    def fits(counts):
        new = [
            offer.leaf._replace(path=(*offer.leaf.path, f"{offer.group}-{i}"))
            for offer, count in zip(offers, counts, strict=True)
            for i in range(count)
        ]
        return assign(build_tree(leaves + new, request), request) is not None

    if fits([0] * len(offers)):
        return
    costs = [
        (sum(counts), sum(count * offer.price for count, offer in zip(counts, offers, strict=True)))
        for counts in product(*(range(offer.most + 1) for offer in offers))
        if fits(counts)
    ]
    found = cheapest_completion(build_tree(leaves, request), offers, request)
    assert (found and found[:2]) == min(costs, default=None)
    if found:
        assert fits([sum(n for group, n in found.orders if group == offer.group) for offer in offers])
