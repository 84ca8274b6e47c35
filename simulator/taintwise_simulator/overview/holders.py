"""Which claims hold which devices."""

from collections import defaultdict

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.devices.catalog import Catalog
from taintwise_simulator.devices.ledger import Ledger
from taintwise_simulator.devices.pod_claims import claims_of, extended_claim_key
from taintwise_simulator.fit.bookings import Bookings
from taintwise_simulator.fit.host import Host
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import DeviceId


def find_holders(cluster: Cluster) -> tuple[Ledger, dict[DeviceId, list[str]]]:
    bookings = Bookings(cluster)
    keys = set(cluster.snapshot.of(ResourceClaim))
    if cluster.snapshot.server_version is None:
        keys |= _book_bound_pods(cluster, bookings)
    holders = defaultdict(list)
    for key in sorted(keys):
        grant = bookings.ledger.grant(key)
        for pool, hold in grant.holds if grant else ():
            holders[DeviceId(pool.driver, pool.name, hold.device)].append(key)
    return bookings.ledger, holders


def _book_bound_pods(cluster: Cluster, bookings: Bookings) -> set[str]:
    """As in a plan, a pod that a file puts on a node holds devices even if no claim shows them."""
    snapshot, catalog = cluster.snapshot, Catalog(cluster.snapshot, cluster.rules)
    keys: set[str] = set()
    for name, pods in snapshot.pods_by_node.items():
        if node := snapshot.of(Node).get(name):
            bookings.settle(pods, Host(node, catalog.of_node))
            keys.update(claim.key for pod in pods for claim in claims_of(pod, snapshot))
            keys.update(map(extended_claim_key, pods))
    return keys
