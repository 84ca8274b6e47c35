"""Which claims hold which devices."""

from collections import defaultdict

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.devices.catalog import PoolIndex
from taintwise_simulator.devices.ledger import ClaimTracker
from taintwise_simulator.devices.pod_claims import claims_of, extended_claim_key
from taintwise_simulator.fit.bookings import ClaimBinder
from taintwise_simulator.fit.host import NodeInfo
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import DeviceId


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
