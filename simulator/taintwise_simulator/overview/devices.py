"""The answer of `taintwise devices`: every device, as the allocator sees it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import StrEnum

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.devices.ledger import Ledger
from taintwise_simulator.devices.likeness import Likenesses
from taintwise_simulator.devices.shelf import Shelf
from taintwise_simulator.devices.stock import Item, Mark, Stock
from taintwise_simulator.devices.supply import Source, Supply
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.slices import Device, DeviceId, Pool, ResourceSlice, gather_pools
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.overview.groups import group_by_node
from taintwise_simulator.overview.holders import find_holders
from taintwise_simulator.taints.rules import RuleSet


class DeviceState(StrEnum):
    FREE = "FREE"
    IN_USE = "IN_USE"
    SHARED = "SHARED"  # in use, and open to further allocations
    UNAVAILABLE = "UNAVAILABLE"  # overlapping devices use up its counters, or its pool is unusable
    TAINTED = "TAINTED"
    TAINTED_IN_USE = "TAINTED_IN_USE"


class AppliedTaint(Report, frozen=True):
    key: str
    value: str
    effect: str
    rule: str  # empty if the driver publishes it

    @property
    def taint(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


class DeviceEntry(Report, frozen=True):
    driver: str
    pool: str
    name: str
    state: DeviceState
    taints: tuple[AppliedTaint, ...]
    claims: tuple[str, ...]


class NodeDevices(Report, frozen=True):
    node: str  # empty for the devices that belong to no single node
    node_group: str
    devices: tuple[DeviceEntry, ...]


class DeviceMap(Report, frozen=True):
    nodes: tuple[NodeDevices, ...]
    warnings: tuple[str, ...]


def map_devices(cluster: Cluster, nodes: Collection[str] | None = None, driver: str = "") -> DeviceMap:
    """Without `nodes`, those of all nodes and of none."""
    pools = gather_pools(cluster.snapshot.of(ResourceSlice).values())
    ledger, holders = find_holders(cluster)
    by_node: dict[str, list[DeviceEntry]] = defaultdict(list)
    warnings = [warning.message for warning in cluster.rules.warnings]
    for stock in (_stock(pool, cluster.rules) for pool in pools if driver in ("", pool.driver)):
        items = [item for item in stock.items if nodes is None or item.node_name in nodes]
        shelf = _shelf(stock, ledger)
        for item in items:
            claims = holders.get(DeviceId(item.driver, stock.key.name, item.device.name), ())
            by_node[item.node_name or ""].append(_entry(item, stock, shelf, tuple(claims)))
        warnings += _doubts(stock, items)
    groups = group_by_node(cluster)
    return DeviceMap(
        tuple(NodeDevices(name, groups.get(name, ""), tuple(own)) for name, own in sorted(by_node.items())),
        tuple(dict.fromkeys(warnings)),
    )


def _stock(pool: Pool, rules: RuleSet) -> Stock:
    def marks(driver: str, pool_name: str, device: Device) -> tuple[Mark, ...]:
        return (
            *map(Mark, device.taints),
            *(Mark(rule.spec.taint, rule.name) for rule in rules.matching(driver, pool_name, device)),
            *(Mark(rule.spec.taint, rule.name, False) for rule in rules.undecided(driver, pool_name, device)),
        )

    return Stock(pool, marks, use_incomplete=False)


def _shelf(stock: Stock, ledger: Ledger) -> Shelf:
    supply = Supply([Source(stock.key, stock, ())], Likenesses())
    return Shelf(supply, ledger.holds(supply))


def _entry(item: Item, stock: Stock, shelf: Shelf, claims: tuple[str, ...]) -> DeviceEntry:
    device, marks = item.device, [mark for mark in item.marks if mark.certain]
    if any(mark.taint.blocks for mark in marks):
        state = DeviceState.TAINTED_IN_USE if claims else DeviceState.TAINTED
    elif claims:
        state = DeviceState.IN_USE if shelf.is_held(0, device) else DeviceState.SHARED
    else:
        is_free = stock.is_usable and shelf.has_counters(0, device)
        state = DeviceState.FREE if is_free else DeviceState.UNAVAILABLE
    taints = tuple(AppliedTaint(taint.key, taint.value, taint.effect, rule) for taint, rule, _ in marks)
    return DeviceEntry(item.driver, stock.key.name, device.name, state, taints, claims)


def _doubts(stock: Stock, items: list[Item]) -> Iterator[str]:
    if items and stock.problem:
        yield f"pool {stock.key.name} of {stock.key.driver} {stock.problem}"
    for mark in (mark for item in items for mark in item.marks if not mark.certain):
        yield f"taintwise cannot tell which devices DeviceTaintRule {mark.source} selects, and leaves it out"
