"""The answer of `taintwise devices`: every device, as the allocator sees it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from enum import StrEnum
from functools import partial

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.dra.allocation_state import AllocationState
from taintwise_simulator.dra.claim_tracker import ClaimTracker
from taintwise_simulator.dra.node_pools import NodeDevicePools, ReachablePool
from taintwise_simulator.dra.pending_claims import claims_of, extended_claim_key
from taintwise_simulator.dra.pool_index import PoolIndex
from taintwise_simulator.dra.pools import DevicePool, PoolDevice
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.meta import KubeObject, Report, object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import DeviceId, Pool, ResourceSlice, gather_pools
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.objects.workloads import Job, ReplicaSet
from taintwise_simulator.reports.device_health import PluginDevices, plugin_devices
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
    time_added: datetime | None = None

    @property
    def taint(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


class DeviceUser(Report, frozen=True):
    pod: str  # namespace/name
    owner: str  # Kind/name of what manages the pod, if anything does


class DeviceEntry(Report, frozen=True):
    driver: str
    pool: str
    name: str
    state: DeviceState
    taints: tuple[AppliedTaint, ...]
    claims: tuple[str, ...]
    pods: tuple[DeviceUser, ...] = ()


class NodeDevices(Report, frozen=True):
    node: str  # empty for the devices that belong to no single node
    node_group: str
    devices: tuple[DeviceEntry, ...]
    plugin_devices: tuple[PluginDevices, ...] = ()


class DeviceMap(Report, frozen=True):
    nodes: tuple[NodeDevices, ...]
    warnings: tuple[str, ...]


def map_devices(cluster: Cluster, nodes: Collection[str] | None = None, driver: str = "") -> DeviceMap:
    """Without `nodes`, those of all nodes and of none."""
    pools = gather_pools(cluster.snapshot.of(ResourceSlice).values())
    tracker, holders = find_holders(cluster)
    users, plugins = _users_of_claims(cluster.snapshot), _plugins(cluster.snapshot, nodes, driver)
    by_node: dict[str, list[DeviceEntry]] = defaultdict(list, {name: [] for name in plugins})
    warnings = [warning.message for warning in cluster.rules.warnings]
    for pool in (_pool(each, cluster.rules) for each in pools if driver in ("", each.driver)):
        items = [item for item in pool.devices if nodes is None or item.node_name in nodes]
        allocated = _state(pool, tracker)
        for item in items:
            claims = holders.get(DeviceId(item.driver, pool.key.name, item.device.name), ())
            entry = _entry(item, pool, allocated, tuple(claims))
            pods = tuple(dict.fromkeys(user for key in claims for user in users.get(key, ())))
            by_node[item.node_name or ""].append(replace(entry, pods=pods) if pods else entry)
        warnings += _doubts(pool, items)
    groups = group_by_node(cluster)
    return DeviceMap(
        tuple(
            NodeDevices(name, groups.get(name, ""), tuple(own), plugins.get(name, ()))
            for name, own in sorted(by_node.items())
        ),
        tuple(dict.fromkeys(warnings)),
    )


def only_tainted(device_map: DeviceMap) -> DeviceMap:
    """With a plugin's unhealthy devices, which are the nearest that it has to a taint."""
    narrowed = (
        replace(
            node,
            devices=tuple(d for d in node.devices if any(applied.taint.blocks for applied in d.taints)),
            plugin_devices=tuple(plugin for plugin in node.plugin_devices if plugin.unhealthy),
        )
        for node in device_map.nodes
    )
    return replace(device_map, nodes=tuple(node for node in narrowed if node.devices or node.plugin_devices))


def _plugins(
    snapshot: Snapshot, nodes: Collection[str] | None, driver: str
) -> dict[str, tuple[PluginDevices, ...]]:
    found = {
        name: tuple(
            p for p in plugin_devices(node, snapshot.pods_by_node.get(name, ())) if driver in ("", p.resource)
        )
        for name, node in snapshot.of(Node).items()
        if nodes is None or name in nodes
    }
    return {name: plugins for name, plugins in found.items() if plugins}


def _users_of_claims(snapshot: Snapshot) -> dict[str, list[DeviceUser]]:
    users = defaultdict(list)
    for pod in (pod for pods in snapshot.pods_by_node.values() for pod in pods if not pod.is_finished):
        if pod.spec.resource_claims or pod.status.extended_resource_claim_status:
            for key in (*(claim.key for claim in claims_of(pod, snapshot)), extended_claim_key(pod)):
                users[key].append(DeviceUser(pod.key, _owner(pod, snapshot)))
    return users


def _owner(pod: Pod, snapshot: Snapshot) -> str:
    """People know a ReplicaSet by its Deployment, and a Job by what has made it."""
    owner = pod.metadata.controller
    if owner and owner.kind in ("ReplicaSet", "Job"):
        model: type[KubeObject] = Job if owner.kind == "Job" else ReplicaSet
        between = snapshot.of(model).get(object_key(pod.namespace, owner.name))
        owner = (between and between.metadata.controller) or owner
    return f"{owner.kind}/{owner.name}" if owner else ""


def _pool(pool: Pool, rules: RuleSet) -> DevicePool:
    return DevicePool(pool, partial(rules.taints_on, with_undecided=True), use_incomplete=False)


def _state(pool: DevicePool, tracker: ClaimTracker) -> AllocationState:
    node_pools = NodeDevicePools([ReachablePool(pool.key, pool, ())])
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
        AppliedTaint(taint.key, taint.value, taint.effect, rule, taint.time_added)
        for taint, rule, *_ in sourced_taints
    )
    return DeviceEntry(item.driver, pool.key.name, device.name, state, taints, claims)


def _doubts(pool: DevicePool, items: list[PoolDevice]) -> Iterator[str]:
    if items and pool.problem:
        yield f"pool {pool.key.name} of {pool.key.driver} {pool.problem}"
    for sourced in (sourced for item in items for sourced in item.sourced_taints if not sourced.certain):
        rule = sourced.source
        yield f"taintwise cannot tell which devices DeviceTaintRule {rule} selects, and leaves it out"
