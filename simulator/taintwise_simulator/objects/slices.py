"""ResourceSlices, in the layout of resource.k8s.io/v1."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import field

from taintwise_simulator.objects.meta import KubeObject, Model
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.selectors import NodeSelector
from taintwise_simulator.objects.taint import Taint


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str

    def __str__(self) -> str:
        return "/".join(self)


class DeviceAttribute(Model, frozen=True):
    int_value: int | None = field(default=None, name="int")
    bool_value: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None
    ints: tuple[int, ...] = ()
    bools: tuple[bool, ...] = ()
    strings: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()


class CapacityRange(Model, frozen=True):
    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class CapacityRequestPolicy(Model, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: CapacityRange | None = None


class DeviceCapacity(Model, frozen=True):
    value: Quantity
    request_policy: CapacityRequestPolicy | None = None


class Counter(Model, frozen=True):
    value: Quantity


class CounterSet(Model, frozen=True):
    name: str
    counters: dict[str, Counter] = {}


class CounterConsumption(Model, frozen=True):
    counter_set: str
    counters: dict[str, Counter] = {}


class Device(Model, frozen=True):
    name: str
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[Taint, ...] = ()
    node_name: str | None = None
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class ResourcePool(Model, frozen=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class ResourceSliceSpec(Model, frozen=True):
    driver: str
    pool: ResourcePool = ResourcePool()
    node_name: str | None = None
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(KubeObject, frozen=True, kw_only=True):
    spec: ResourceSliceSpec


class Pool(NamedTuple):
    """The slices of a pool's highest generation, by name."""

    driver: str
    name: str
    slices: tuple[ResourceSlice, ...]

    @property
    def is_complete(self) -> bool:
        return len(self.slices) == self.slices[0].spec.pool.resource_slice_count


def gather_pools(slices: Iterable[ResourceSlice]) -> list[Pool]:
    """Sorted by driver, then name."""
    by_pool: dict[tuple[str, str], list[ResourceSlice]] = defaultdict(list)
    for slice_ in sorted(slices, key=lambda slice_: slice_.name):
        by_pool[slice_.spec.driver, slice_.spec.pool.name].append(slice_)
    pools = []
    for (driver, name), members in sorted(by_pool.items()):
        newest = max(member.spec.pool.generation for member in members)
        pools.append(Pool(driver, name, tuple(m for m in members if m.spec.pool.generation == newest)))
    return pools
