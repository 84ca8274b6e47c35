"""Finds the pools of real and of simulated nodes, and the taints on their devices."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, partial

from taintwise_simulator.dra.node_pools import NodeDevicePools, ReachablePool
from taintwise_simulator.dra.pools import DevicePool, PoolKey, TaintLookup
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import Device, Pool, ResourceSlice, gather_pools
from taintwise_simulator.objects.snapshot import NodeObjects, Snapshot
from taintwise_simulator.taints.rules import RuleSet, SourcedTaint
from taintwise_simulator.templates.template import Action, Template

_FIRST_VERSION_SKIPPING_INCOMPLETE_POOLS = (1, 35, 0)
_NO_POOLS = NodeDevicePools(())


class PoolIndex:
    def __init__(self, snapshot: Snapshot, rules: RuleSet) -> None:
        self._snapshot, self._rules = snapshot, rules
        self._taints_on = partial(rules.taints_on, with_undecided=True)
        version = snapshot.server_version
        self._use_incomplete = version is not None and version < _FIRST_VERSION_SKIPPING_INCOMPLETE_POOLS
        self._pools: dict[tuple[PoolKey, int], DevicePool] = {}
        self._template_pools: dict[str, NodeDevicePools] = {}

    def of_node(self, node: Node) -> NodeDevicePools:
        local = self._snapshot.slices_by_node.get(node.name)
        own = self._kept(node, local) if local else _NO_POOLS
        if own is None:
            return NodeDevicePools(self._published(node, local or ()))
        return self._with_networked(own, node)

    def of_new_node(self, template: Template, node: Node) -> NodeDevicePools:
        """Besides the template's devices, it reaches those of the cluster that are on the network."""
        if template.group_id not in self._template_pools:
            self._template_pools[template.group_id] = NodeDevicePools(template_pools(template, self._rules))
        return self._with_networked(self._template_pools[template.group_id].copied_to(node.name), node)

    def _kept(self, node: Node, local: NodeObjects[ResourceSlice]) -> NodeDevicePools | None:
        """None if the node's own pools depend on more than its slices and the rules without CEL."""
        names = [slice_.spec.pool.name for slice_ in local]
        rules = self._rules.fingerprint(names)
        if rules is None or not self._shared_pools.isdisjoint(names):
            return None
        return local.derived(
            "pools",
            (rules, self._use_incomplete),
            lambda slices: NodeDevicePools(_reachable(map(self._device_pool, gather_pools(slices)), node)),
        )

    def _with_networked(self, own: NodeDevicePools, node: Node) -> NodeDevicePools:
        networked = self._published(node, ()) if None in self._snapshot.slices_by_node else ()
        return NodeDevicePools([*own.reachable(), *networked]) if networked else own

    def _published(self, node: Node, local: Iterable[ResourceSlice]) -> list[ReachablePool]:
        networked = [s for s in self._snapshot.slices_by_node.get(None, ()) if _may_reach(s, node)]
        generations: dict[PoolKey, list[int]] = defaultdict(list)
        for slice_ in (*local, *networked):
            generations[_pool_of(slice_)].append(slice_.spec.pool.generation)
        pools = []
        for key, seen in generations.items():
            pool = self._pool(key, newest := max(seen))
            # The scheduler looks for a newer generation elsewhere only if the node lacks some of the slices.
            is_whole = seen.count(newest) == pool.specs[0].pool.resource_slice_count
            if is_whole or self._use_incomplete or newest == self._generations[key]:
                pools.append(pool)
        return _reachable(pools, node)

    def _pool(self, key: PoolKey, generation: int) -> DevicePool:
        if (key, generation) not in self._pools:
            (pool,) = gather_pools(
                s for s in self._slices_by_pool[key] if s.spec.pool.generation == generation
            )
            self._pools[key, generation] = self._device_pool(pool)
        return self._pools[key, generation]

    def _device_pool(self, pool: Pool) -> DevicePool:
        return DevicePool(pool, self._taints_on, self._use_incomplete)

    @cached_property
    def _shared_pools(self) -> set[str]:
        """The names of those that are not one node's alone."""
        owners: dict[str, str | None] = {}
        return {
            spec.pool.name
            for spec in [slice_.spec for slice_ in self._snapshot.of(ResourceSlice).values()]
            if owners.setdefault(spec.pool.name, spec.node_name) != spec.node_name
            or spec.per_device_node_selection
        }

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


def template_pools(template: Template, rules: RuleSet) -> list[ReachablePool]:
    machine, taints_of = template.machine, _template_taints_of(template, rules)
    return _reachable(
        [DevicePool(pool, taints_of, use_incomplete=False) for pool in gather_pools(machine.slices)],
        machine.node,
    )


def _reachable(pools: Iterable[DevicePool], node: Node) -> list[ReachablePool]:
    return [ReachablePool(pool.key, pool, pool.reached_from(node)) for pool in pools]


def _template_taints_of(template: Template, rules: RuleSet) -> TaintLookup:
    added = [decision for decision in template.decisions if decision.action is Action.ADDED]
    sources = {(d.driver, d.device, d.key, d.value, d.effect): d.source for d in added}

    def sourced_taints(driver: str, _: str, device: Device) -> tuple[SourcedTaint, ...]:
        known = [
            SourcedTaint(t, sources.get((driver, device.name, t.key, t.value, t.effect), ""))
            for t in device.taints
        ]
        ruled = rules.taints_on(driver, None, device, with_undecided=True)
        return (*known, *(each for each in ruled if not each.certain))

    return sourced_taints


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
