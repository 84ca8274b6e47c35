"""Kueue's orders and tie-breaks, on bare counts."""

import pytest

from taintwise_simulator.topology.assign import assign
from taintwise_simulator.topology.request import Layer, Mode, Request
from taintwise_simulator.topology.tree import Leaf, build_tree

BLOCK, RACK, HOST = range(3)


def placed(hosts, mode, level, count, layers=(), leader=None):
    """`hosts` maps "block/rack/host" to pods, and `leader` to the pods that fit beside the leader."""
    request = Request(mode, level, count, tuple(layers) or (Layer(HOST, 1),), leader is not None)
    leaves = [Leaf(tuple(path.split("/")), pods, (leader or {}).get(path)) for path, pods in hosts.items()]
    shares = assign(build_tree(leaves, request), request)
    return shares and {s.domain.path[-1] + "*" * s.has_leader: s.pods for s in shares}


ONE_RACK = {"b/r/a": 3, "b/r/b": 3, "b/r/c": 2, "b/r/d": 1}
TWO_BLOCKS = {"b1/r1/a": 4, "b1/r2/b": 3, "b2/r1/c": 5, "b2/r2/d": 1, "b2/r3/e": 2}


@pytest.mark.parametrize(
    ("hosts", "mode", "level", "count", "expected"),
    [
        ({"b/r1/a": 8, "b/r2/b": 5, "b/r3/c": 4}, Mode.REQUIRED, RACK, 5, {"b": 5}),
        ({"b/r2/a": 5, "b/r1/b": 5}, Mode.REQUIRED, RACK, 5, {"b": 5}),
        (ONE_RACK, Mode.REQUIRED, RACK, 7, {"a": 3, "b": 3, "d": 1}),
        (ONE_RACK, Mode.REQUIRED, HOST, 4, None),
        (ONE_RACK, Mode.UNCONSTRAINED, HOST, 7, {"d": 1, "c": 2, "a": 3, "b": 1}),
        (ONE_RACK, Mode.UNCONSTRAINED, HOST, 3, {"a": 3}),
        (ONE_RACK, Mode.UNCONSTRAINED, HOST, 10, None),
        (TWO_BLOCKS, Mode.REQUIRED, RACK, 6, None),
        (TWO_BLOCKS, Mode.PREFERRED, RACK, 3, {"b": 3}),
        (TWO_BLOCKS, Mode.PREFERRED, RACK, 6, {"a": 4, "b": 2}),
        (TWO_BLOCKS, Mode.PREFERRED, RACK, 9, {"c": 5, "a": 4}),
        (TWO_BLOCKS, Mode.PREFERRED, RACK, 16, None),
        ({}, Mode.PREFERRED, RACK, 1, None),
    ],
    ids=[
        "the tightest rack",
        "a tie goes to the first path",
        "largest hosts first, the rest on the smallest that holds it",
        "required never widens",
        "unconstrained fills the smallest first",
        "unconstrained prefers one host",
        "unconstrained still needs room",
        "racks of one name in two blocks are two domains",
        "preferred stays at its level",
        "preferred widens to the tightest block",
        "the children of all chosen blocks are pooled",
        "preferred still needs room",
        "no nodes",
    ],
)
def test_single_pods(hosts, mode, level, count, expected):
    assert placed(hosts, mode, level, count) == expected


@pytest.mark.parametrize(
    ("hosts", "count", "layers", "expected"),
    [
        ({"b/r/a": 3, "b/r/b": 3}, 6, [Layer(HOST, 2)], None),
        ({"b/r/a": 3, "b/r/b": 3}, 4, [Layer(HOST, 2)], {"a": 2, "b": 2}),
        ({"b/r/a": 3, "b/r/b": 2}, 2, [Layer(HOST, 2)], {"b": 2}),
        (ONE_RACK, 4, [Layer(RACK, 4)], {"d": 1, "c": 2, "a": 1}),
        (
            {"b/r1/a": 3, "b/r1/b": 1, "b/r2/c": 3, "b/r2/d": 3},
            4,
            [Layer(RACK, 4), Layer(HOST, 2)],
            {"c": 2, "d": 2},
        ),
    ],
    ids=[
        "a slice is not split",
        "odd room is left over",
        "equal slices: fewer pods win",
        "below the slices the smallest fill first",
        "inner layers round each host down",
    ],
)
def test_slices(hosts, count, layers, expected):
    assert placed(hosts, Mode.REQUIRED, BLOCK, count, layers) == expected


@pytest.mark.parametrize(
    ("hosts", "leader", "count", "expected"),
    [
        ({"b/r1/a": 4, "b/r2/b": 5}, {"b/r1/a": 3, "b/r2/b": 4}, 4, {"b*": 4}),
        ({"b/r/a": 4, "b/r/b": 0}, {"b/r/a": 3, "b/r/b": 0}, 4, {"a": 4, "b*": 0}),
        ({"b/r/a": 4, "b/r/b": 4}, {"b/r/a": 3, "b/r/b": 3}, 6, {"a*": 3, "b": 3}),
        ({"b/r1/a": 9, "b/r2/b": 1}, {"b/r2/b": 1}, 2, None),
    ],
    ids=[
        "counts leave room for the leader",
        "the leader sits where the workers still fit",
        "the leader comes first",
        "the leader shares the workers' domain",
    ],
)
def test_leaders(hosts, leader, count, expected):
    assert placed(hosts, Mode.REQUIRED, RACK, count, leader=leader) == expected
