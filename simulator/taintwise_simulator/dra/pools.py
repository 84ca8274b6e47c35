"""One pool as the scheduler sees it: its devices with every taint, and its shared counters."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeAlias

from taintwise_simulator.cel.selector import Reads
from taintwise_simulator.dra.likeness import Layout, Likeness, layout_of, likeness_of, slice_likeness
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.selectors import NodeSelector
from taintwise_simulator.objects.slices import Device, Pool, ResourceSliceSpec
from taintwise_simulator.taints.rules import SourcedTaint

CounterKey: TypeAlias = tuple[str, str]  # set and name
READS_KEPT = 16  # Requests can name any attributes, and a pool lasts as long as its slices.


class PoolKey(NamedTuple):
    driver: str
    name: str
    is_simulated: bool = False  # the pool of a node that a simulation has added


# From driver, pool and device.
TaintLookup: TypeAlias = Callable[[str, str, Device], tuple[SourcedTaint, ...]]


class PoolDevice(NamedTuple):
    driver: str
    device: Device
    sourced_taints: tuple[SourcedTaint, ...]
    node_name: str | None
    node_selector: NodeSelector | None  # with neither, every node reaches the device


class DevicePool:
    """It never changes, so simulations and threads may share it."""

    def __init__(self, pool: Pool, taints_of: TaintLookup, use_incomplete: bool) -> None:
        self.key = PoolKey(pool.driver, pool.name)
        self.specs = [slice_.spec for slice_ in pool.slices]
        self._published = [device for spec in self.specs for device in spec.devices]
        self.sourced_taints = [taints_of(pool.driver, pool.name, device) for device in self._published]
        self.problem = self._invalidity() if pool.is_complete else "is incomplete"
        self.is_usable = not self.problem or (use_incomplete and not pool.is_complete)
        self._charges: dict[str, tuple[tuple[CounterKey, int], ...]] = {}
        self._layouts: list[Layout] = []
        self._slice_likenesses: dict[Reads, list[Likeness]] = {}

    @cached_property
    def counters(self) -> dict[CounterKey, int]:
        return {
            (set_.name, name): counter.value.milli
            for spec in self.specs
            for set_ in spec.shared_counters
            for name, counter in set_.counters.items()
        }

    @cached_property
    def by_name(self) -> dict[str, Device]:
        return {device.name: device for device in self._published}

    def likeness(self, reads: Reads) -> Likeness:
        taints = [
            (index, str(sourced.taint), sourced.source, sourced.certain)
            for index, sourced_taints in enumerate(self.sourced_taints)
            for sourced in sourced_taints
        ]
        return likeness_of((self.problem, self.is_usable, *taints, *self.slice_likenesses(reads)))

    def slice_likenesses(self, reads: Reads) -> list[Likeness]:
        """One for each of `specs`."""
        known = self._slice_likenesses.get(reads)
        if known is None:
            if len(self._slice_likenesses) >= READS_KEPT:
                self._slice_likenesses.clear()
            layouts = self._layouts = self._layouts or list(map(layout_of, self.specs))
            known = [slice_likeness(*each, reads) for each in zip(self.specs, layouts, strict=True)]
            self._slice_likenesses[reads] = known
        return known

    @cached_property
    def devices(self) -> list[PoolDevice]:
        reaches = [_reach(spec, device) for spec in self.specs for device in spec.devices]
        return [
            PoolDevice(self.key.driver, device, sourced_taints, *reach)
            for device, sourced_taints, reach in zip(
                self._published, self.sourced_taints, reaches, strict=True
            )
        ]

    @cached_property
    def has_binding_conditions(self) -> bool:
        return any(device.binding_conditions for device in self._published)

    def reached_from(self, node: Node) -> tuple[int, ...]:
        """Indexes into `devices`."""
        if all(spec.node_name == node.name and not spec.per_device_node_selection for spec in self.specs):
            return tuple(range(len(self._published)))
        named, networked = self._by_reach
        selected = [
            index
            for selector, indexes in networked.items()
            if selector is None or selector.matches(node.name, node.labels)
            for index in indexes
        ]
        return tuple(sorted([*named.get(node.name, ()), *selected]))

    def charges(self, device: Device) -> tuple[tuple[CounterKey, int], ...]:
        """What the device takes from the shared counters."""
        if device.name not in self._charges:
            self._charges[device.name] = tuple(
                ((use.counter_set, name), counter.value.milli)
                for use in device.consumes_counters
                for name, counter in use.counters.items()
            )
        return self._charges[device.name]

    @cached_property
    def _by_reach(self) -> tuple[dict[str, list[int]], dict[NodeSelector | None, list[int]]]:
        named: dict[str, list[int]] = defaultdict(list)
        networked: dict[NodeSelector | None, list[int]] = defaultdict(list)
        for index, entry in enumerate(self.devices):
            (named[entry.node_name] if entry.node_name else networked[entry.node_selector]).append(index)
        return named, networked

    def _invalidity(self) -> str:
        sets = [set_ for spec in self.specs for set_ in spec.shared_counters]
        defined = {set_.name: set_.counters.keys() for set_ in sets}
        if len({device.name for device in self._published}) < len(self._published):
            return "lists a device twice"
        if len(defined) < len(sets):
            return "lists a counter set twice"
        uses = [use for device in self._published for use in device.consumes_counters]
        if any(use.counter_set not in defined for use in uses):
            return "uses a counter set that it does not define"
        if not all(use.counters.keys() <= defined[use.counter_set] for use in uses):
            return "uses a counter that it does not define"
        return ""


_NOWHERE = NodeSelector()


def _reach(spec: ResourceSliceSpec, device: Device) -> tuple[str | None, NodeSelector | None]:
    owner = device if spec.per_device_node_selection else spec
    if owner.node_name or owner.all_nodes:
        return owner.node_name or None, None
    return None, owner.node_selector or _NOWHERE
