"""Kueue's first phase: how many pods and slices each domain of a topology holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

from taintwise_simulator.topology.request import Request

Path: TypeAlias = tuple[str, ...]


class Leaf(NamedTuple):
    path: Path
    pods: int
    pods_beside_leader: int | None = None  # None: there is no leader, or it does not fit here


class Room(NamedTuple):
    pods: int
    slices: int  # none below the level of the outermost slices


@dataclass(frozen=True, slots=True)
class Domain:
    path: Path
    children: tuple["Domain", ...]
    room: Room
    beside_leader: Room | None

    @property
    def level(self) -> int:
        """The root, which is the whole topology, is at -1."""
        return len(self.path) - 1

    def at_level(self, level: int) -> Iterator["Domain"]:
        """In the order of their paths."""
        if self.level == level:
            yield self
        else:
            for child in self.children:
                yield from child.at_level(level)


def build_tree(leaves: Iterable[Leaf], request: Request) -> Domain:
    """All paths have the same length, and no two are equal."""
    return _domain((), sorted(leaves, key=lambda leaf: leaf.path), request)


def _domain(path: Path, leaves: Sequence[Leaf], request: Request) -> Domain:
    level = len(path) - 1
    if leaves and leaves[0].path == path:
        _, pods, beside_leader = leaves[0]
        children: tuple[Domain, ...] = ()
        room, led = Room(pods, 0), None if beside_leader is None else Room(beside_leader, 0)
    else:
        branches = groupby(leaves, key=lambda leaf: leaf.path[: level + 2])
        children = tuple(_domain(branch, list(members), request) for branch, members in branches)
        room, led = _sum_up(children, request.inner_size(level + 1))
    if level == request.slices.level:
        room = Room(room.pods, room.pods // request.slices.size)
        led = led and Room(led.pods, led.pods // request.slices.size)
    return Domain(path, children, room, led)


def _sum_up(children: Sequence[Domain], multiple: int) -> tuple[Room, Room | None]:
    room = Room(
        sum(child.room.pods - child.room.pods % multiple for child in children),
        sum(child.room.slices for child in children),
    )
    hosts = [(child.room, child.beside_leader) for child in children if child.beside_leader]
    if not hosts:
        return room, None
    # The leader goes where it displaces the fewest workers.
    return room, Room(
        room.pods - min((alone.pods // multiple - led.pods // multiple) * multiple for alone, led in hosts),
        room.slices - min(alone.slices - led.slices for alone, led in hosts),
    )
