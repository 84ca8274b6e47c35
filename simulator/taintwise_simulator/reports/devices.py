"""The answer of `taintwise devices`: every device, as the allocator sees it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import StrEnum
from functools import partial

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.dra.allocation_state import AllocationState
from taintwise_simulator.dra.claim_tracker import ClaimTracker
from taintwise_simulator.dra.node_pools import Likenesses, NodeDevicePools, ReachablePool
from taintwise_simulator.dra.pending_claims import claims_of, extended_claim_key
from taintwise_simulator.dra.pool_index import PoolIndex
from taintwise_simulator.dra.pools import DevicePool, PoolDevice
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import DeviceId, Pool, ResourceSlice, gather_pools
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.reports.groups import group_by_node
from taintwise_simulator.scheduling.claim_binder import ClaimBinder
from taintwise_simulator.taints.rules import RuleSet


def find_holders(cluster: Cluster) -> tuple[ClaimTracker, dict[DeviceId, list[str]]]:
    binder = ClaimBinder(cluster)
    keys = set(cluster.snapshot.of(ResourceClaim))
    if cluster.snapshot.server_version is None:
        keys |= _book_bound_pods(cluster, binder)
    holders = defaultdict(list)
    for key in sorted(keys):
        allocation = binder.tracker.allocation(key)
        for pool, use in allocation.uses if allocation else ():
            holders[DeviceId(pool.driver, pool.name, use.device)].append(key)
    return binder.tracker, holders


def _book_bound_pods(cluster: Cluster, binder: ClaimBinder) -> set[str]:
    """As in a plan, a pod that a file puts on a node holds devices even if no claim shows them."""
    snapshot, catalog = cluster.snapshot, PoolIndex(cluster.snapshot, cluster.rules)
    keys: set[str] = set()
    for name, pods in snapshot.pods_by_node.items():
        if node := snapshot.of(Node).get(name):
            binder.settle(pods, NodeInfo(node, catalog.of_node))
            keys.update(claim.key for pod in pods for claim in claims_of(pod, snapshot))
            keys.update(map(extended_claim_key, pods))
    return keys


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
    tracker, holders = find_holders(cluster)
    by_node: dict[str, list[DeviceEntry]] = defaultdict(list)
    warnings = [warning.message for warning in cluster.rules.warnings]
    for pool in (_pool(each, cluster.rules) for each in pools if driver in ("", each.driver)):
        items = [item for item in pool.devices if nodes is None or item.node_name in nodes]
        allocated = _state(pool, tracker)
        for item in items:
            claims = holders.get(DeviceId(item.driver, pool.key.name, item.device.name), ())
            by_node[item.node_name or ""].append(_entry(item, pool, allocated, tuple(claims)))
        warnings += _doubts(pool, items)
    groups = group_by_node(cluster)
    return DeviceMap(
        tuple(NodeDevices(name, groups.get(name, ""), tuple(own)) for name, own in sorted(by_node.items())),
        tuple(dict.fromkeys(warnings)),
    )


def _pool(pool: Pool, rules: RuleSet) -> DevicePool:
    return DevicePool(pool, partial(rules.taints_on, with_undecided=True), use_incomplete=False)


def _state(pool: DevicePool, tracker: ClaimTracker) -> AllocationState:
    node_pools = NodeDevicePools([ReachablePool(pool.key, pool, ())], Likenesses())
    return AllocationState(node_pools, tracker.uses(node_pools))


def _entry(
    item: PoolDevice, pool: DevicePool, allocated: AllocationState, claims: tuple[str, ...]
) -> DeviceEntry:
    device, sourced_taints = item.device, [sourced for sourced in item.sourced_taints if sourced.certain]
    if any(sourced.taint.blocks for sourced in sourced_taints):
        state = DeviceState.TAINTED_IN_USE if claims else DeviceState.TAINTED
    elif claims:
        state = DeviceState.IN_USE if allocated.is_held(0, device) else DeviceState.SHARED
    else:
        is_free = pool.is_usable and allocated.has_counters(0, device)
        state = DeviceState.FREE if is_free else DeviceState.UNAVAILABLE
    taints = tuple(
        AppliedTaint(taint.key, taint.value, taint.effect, rule) for taint, rule, *_ in sourced_taints
    )
    return DeviceEntry(item.driver, pool.key.name, device.name, state, taints, claims)


def _doubts(pool: DevicePool, items: list[PoolDevice]) -> Iterator[str]:
    if items and pool.problem:
        yield f"pool {pool.key.name} of {pool.key.driver} {pool.problem}"
    for sourced in (sourced for item in items for sourced in item.sourced_taints if not sourced.certain):
        rule = sourced.source
        yield f"taintwise cannot tell which devices DeviceTaintRule {rule} selects, and leaves it out"
