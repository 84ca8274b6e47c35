"""Finds the pools of real and of simulated nodes, and the taints on their devices."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from taintwise_simulator.devices.likeness import Likenesses
from taintwise_simulator.devices.stock import Mark, Marker, PoolKey, Stock
from taintwise_simulator.devices.supply import Source, Supply
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import Device, ResourceSlice, gather_pools
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.decisions import Action
from taintwise_simulator.templates.template import Template

_FIRST_VERSION_SKIPPING_INCOMPLETE_POOLS = (1, 35, 0)


class Catalog:
    def __init__(self, snapshot: Snapshot, rules: RuleSet) -> None:
        self._snapshot, self._rules = snapshot, rules
        version = snapshot.server_version
        self._use_incomplete = version is not None and version < _FIRST_VERSION_SKIPPING_INCOMPLETE_POOLS
        self._stocks: dict[PoolKey, Stock] = {}
        self._template_sources: dict[str, list[Source]] = {}
        self._likenesses = Likenesses()

    def of_node(self, node: Node) -> Supply:
        return Supply(
            self._published(node, self._snapshot.slices_by_node.get(node.name, ())), self._likenesses
        )

    def of_new_node(self, template: Template, node: Node) -> Supply:
        """Besides the template's devices, it reaches those of the cluster that are on the network."""
        if template.group_id not in self._template_sources:
            self._template_sources[template.group_id] = template_sources(template, self._rules)
        own = [
            Source(PoolKey(key.driver, f"{node.name}/{key.name}", is_simulated=True), stock, reached)
            for key, stock, reached in self._template_sources[template.group_id]
        ]
        return Supply([*own, *self._published(node, ())], self._likenesses)

    def _published(self, node: Node, local: Iterable[ResourceSlice]) -> list[Source]:
        roaming = [s for s in self._snapshot.slices_by_node.get(None, ()) if _may_reach(s, node)]
        # A slice of an outdated generation brings its pool to no node.
        keys = {
            key
            for slice_ in (*local, *roaming)
            if slice_.spec.pool.generation == self._generations[key := _pool_of(slice_)]
        }
        return _sources(map(self._stock, keys), node)

    def _stock(self, key: PoolKey) -> Stock:
        if key not in self._stocks:
            (pool,) = gather_pools(self._slices_by_pool[key])
            self._stocks[key] = Stock(pool, self._marks, self._use_incomplete)
        return self._stocks[key]

    def _marks(self, driver: str, pool: str, device: Device) -> tuple[Mark, ...]:
        if not (device.taints or self._rules.may_reach(pool, device)):
            return ()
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


def template_sources(template: Template, rules: RuleSet) -> list[Source]:
    machine, marker = template.machine, _template_marker(template, rules)
    return _sources(
        [Stock(pool, marker, use_incomplete=False) for pool in gather_pools(machine.slices)], machine.node
    )


def _sources(stocks: Iterable[Stock], node: Node) -> list[Source]:
    return [Source(stock.key, stock, stock.reached_from(node)) for stock in stocks]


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
    return PoolKey(slice_.spec.driver, slice_.spec.pool.name)


def _may_reach(slice_: ResourceSlice, node: Node) -> bool:
    spec = slice_.spec
    owners = spec.devices if spec.per_device_node_selection else (spec,)
    return any(
        owner.all_nodes
        or owner.node_name == node.name
        or (owner.node_selector is not None and owner.node_selector.matches(node.name, node.labels))
        for owner in owners
    )
