"""A Node together with its slices."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.meta import Model, ObjectMeta
from taintwise_simulator.objects.node import HOSTNAME_LABEL, Node
from taintwise_simulator.objects.slices import Device, ResourcePool, ResourceSlice, gather_pools
from taintwise_simulator.objects.taint import Taint

# A label that repeats the node's name is per-machine only if its key says so, unlike `pool: gpu` on `gpu`.
_NAME_LABEL_ENDINGS = ("hostname", "/host", "/node", "nodename", "node-name", "nodeid")


class PlacedTaint(NamedTuple):
    """`driver` and `device` are empty for a taint on the node itself."""

    driver: str
    device: str
    taint: Taint

    @property
    def kind(self) -> str:
        """The same for one taint on any device of a driver. It is stored, so it must not change."""
        return f"{self.driver} {self.taint}".strip()


class NodeWithSlices(Model, frozen=True):
    node: Node
    slices: tuple[ResourceSlice, ...] = ()

    @property
    def drivers(self) -> frozenset[str]:
        return frozenset(slice_.spec.driver for slice_ in self.slices)

    def devices(self) -> Iterator[tuple[str, Device]]:
        """Each device with its driver."""
        return ((slice_.spec.driver, device) for slice_ in self.slices for device in slice_.spec.devices)

    def slices_of(self, driver: str) -> tuple[ResourceSlice, ...]:
        return tuple(slice_ for slice_ in self.slices if slice_.spec.driver == driver)

    def taints(self) -> Iterator[PlacedTaint]:
        yield from (PlacedTaint("", "", taint) for taint in self.node.spec.taints)
        for driver, device in self.devices():
            yield from (PlacedTaint(driver, device.name, taint) for taint in device.taints)

    def count_taints(self) -> Counter[str]:
        return Counter(placed.kind for placed in self.taints())

    def map_devices(self, change: Callable[[str, Device], Device]) -> "NodeWithSlices":
        slices = tuple(
            replace(s, spec=replace(s.spec, devices=tuple(change(s.spec.driver, d) for d in s.spec.devices)))
            for s in self.slices
        )
        return NodeWithSlices(self.node, slices)

    def keep_taints(self, keep: Callable[[PlacedTaint], bool]) -> "NodeWithSlices":
        """Asks once about each taint: the node's first, then each device's."""

        def kept(driver: str, device: str, taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
            return tuple(taint for taint in taints if keep(PlacedTaint(driver, device, taint)))

        node = replace(self.node, spec=replace(self.node.spec, taints=kept("", "", self.node.spec.taints)))
        return NodeWithSlices(node, self.slices).map_devices(
            lambda driver, device: replace(device, taints=kept(driver, device.name, device.taints))
        )

    def named(self, name: str) -> "NodeWithSlices":
        """The same machine under another name, with complete pools that are named after it."""
        labels = {
            key: name if value == self.node.name and key.lower().endswith(_NAME_LABEL_ENDINGS) else value
            for key, value in self.node.labels.items()
        }
        metadata = ObjectMeta(
            name=name, labels={**labels, HOSTNAME_LABEL: name}, annotations=self.node.metadata.annotations
        )
        return NodeWithSlices(replace(self.node, metadata=metadata), tuple(self._slices_on(name)))

    def _slices_on(self, node_name: str) -> Iterator[ResourceSlice]:
        pools_of: Counter[str] = Counter()
        slices_of: Counter[str] = Counter()
        for driver, _, slices in gather_pools(self.slices):
            name = f"{node_name}-{pools_of[driver]}" if pools_of[driver] else node_name
            pool = ResourcePool(name, generation=1, resource_slice_count=len(slices))
            pools_of[driver] += 1
            for slice_ in slices:
                # Padded, because allocation tries slices in the order of their names.
                metadata = ObjectMeta(name=f"{node_name}-{driver.lower()}-{slices_of[driver]:03}")
                slices_of[driver] += 1
                yield ResourceSlice(metadata, spec=replace(slice_.spec, pool=pool, node_name=node_name))
