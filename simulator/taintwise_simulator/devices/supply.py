"""The devices that each node can reach."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

from taintwise_simulator.cel.selector import Reads
from taintwise_simulator.devices.stock import Item, Mark, Marker, PoolKey, Stock
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import Device, ResourceSlice, gather_pools
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.decisions import Action
from taintwise_simulator.templates.machine import Machine
from taintwise_simulator.templates.template import Template

_FIRST_VERSION_SKIPPING_INCOMPLETE_POOLS = (1, 35, 0)


class Supply:
    """A node's pools and devices, in the order in which the scheduler tries them."""

    def __init__(self, node: Node, stocks: Iterable[Stock], likenesses: dict[Hashable, int]) -> None:
        """`likenesses` numbers the descriptions seen so far, for all supplies that are compared."""
        self.stocks = sorted(stocks, key=lambda stock: (stock.has_binding_conditions, stock.key))
        self.pool_keys = [stock.key for stock in self.stocks]
        self._reached = [stock.reached_from(node) for stock in self.stocks]
        self._likenesses = likenesses
        self._numbers: dict[Reads, int] = {}

    @cached_property
    def items(self) -> list[tuple[int, Item]]:
        """Each with the index of its stock."""
        return [
            (number, stock.items[index])
            for number, stock in enumerate(self.stocks)
            if stock.is_usable
            for index in self._reached[number]
        ]

    def likeness(self, reads: Reads) -> int:
        number = self._numbers.get(reads)
        if number is None:
            described = (*(stock.likeness(reads) for stock in self.stocks), *self._reached)
            number = self._numbers[reads] = self._likenesses.setdefault(described, len(self._likenesses))
        return number


class Catalog:
    def __init__(self, snapshot: Snapshot, rules: RuleSet) -> None:
        self._snapshot, self._rules = snapshot, rules
        version = snapshot.server_version
        self._use_incomplete = version is not None and version < _FIRST_VERSION_SKIPPING_INCOMPLETE_POOLS
        self._stocks: dict[PoolKey, Stock] = {}
        self._likenesses: dict[Hashable, int] = {}

    def of_node(self, node: Node) -> Supply:
        local = self._snapshot.slices_by_node.get(node.name, ())
        return Supply(node, self._published(node, local), self._likenesses)

    def of_new_node(self, machine: Machine, template: Template) -> Supply:
        """`machine` is a copy of the template. It also reaches the cluster's network-attached devices."""
        stocks = template_stocks(machine, template, self._rules)
        return Supply(machine.node, [*stocks, *self._published(machine.node, ())], self._likenesses)

    def _published(self, node: Node, local: Iterable[ResourceSlice]) -> list[Stock]:
        roaming = [s for s in self._snapshot.slices_by_node.get(None, ()) if _may_reach(s, node)]
        # A slice of an outdated generation brings its pool to no node.
        keys = {
            key
            for slice_ in (*local, *roaming)
            if slice_.spec.pool.generation == self._generations[key := _pool_of(slice_)]
        }
        return [self._stock(key) for key in keys]

    def _stock(self, key: PoolKey) -> Stock:
        if key not in self._stocks:
            (pool,) = gather_pools(self._slices_by_pool[key])
            self._stocks[key] = Stock(pool, self._marks, self._use_incomplete)
        return self._stocks[key]

    def _marks(self, driver: str, pool: str, device: Device) -> tuple[Mark, ...]:
        return (
            *map(Mark, device.taints),
            *[Mark(rule.spec.taint, rule.name) for rule in self._rules.matching(driver, pool, device)],
            *_doubts(self._rules, driver, pool, device),
        )

    @cached_property
    def _slices_by_pool(self) -> dict[PoolKey, list[ResourceSlice]]:
        slices = defaultdict(list)
        for slice_ in self._snapshot.of(ResourceSlice).values():
            slices[_pool_of(slice_)].append(slice_)
        return slices

    @cached_property
    def _generations(self) -> dict[PoolKey, int]:
        pools = self._slices_by_pool.items()
        return {key: max(slice_.spec.pool.generation for slice_ in slices) for key, slices in pools}


def template_stocks(machine: Machine, template: Template, rules: RuleSet) -> list[Stock]:
    marker = _template_marker(template, rules)
    return [Stock(pool, marker, use_incomplete=False) for pool in gather_pools(machine.slices)]


def _template_marker(template: Template, rules: RuleSet) -> Marker:
    added = [decision for decision in template.decisions if decision.action is Action.ADDED]
    sources = {(d.driver, d.device, d.key, d.value, d.effect): d.source for d in added}

    def marks(driver: str, _: str, device: Device) -> tuple[Mark, ...]:
        known = [
            Mark(t, sources.get((driver, device.name, t.key, t.value, t.effect), "")) for t in device.taints
        ]
        return (*known, *_doubts(rules, driver, None, device))

    return marks


def _doubts(rules: RuleSet, driver: str, pool: str | None, device: Device) -> list[Mark]:
    return [Mark(rule.spec.taint, rule.name, False) for rule in rules.undecided(driver, pool, device)]


def _pool_of(slice_: ResourceSlice) -> PoolKey:
    return slice_.spec.driver, slice_.spec.pool.name


def _may_reach(slice_: ResourceSlice, node: Node) -> bool:
    spec = slice_.spec
    owners = spec.devices if spec.per_device_node_selection else (spec,)
    return any(
        owner.all_nodes
        or owner.node_name == node.name
        or (owner.node_selector is not None and owner.node_selector.matches(node.name, node.labels))
        for owner in owners
    )
