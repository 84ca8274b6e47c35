"""The device side of a simulation: what each pod still needs, and what it holds once it is placed."""

from collections.abc import Iterable
from typing import NamedTuple

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.devices.allocator import Allocator, Outcome, with_picks
from taintwise_simulator.devices.ledger import Ledger, grant_of
from taintwise_simulator.devices.order import Order
from taintwise_simulator.devices.pod_claims import PodClaim, claims_of, extended_claim_key
from taintwise_simulator.fit.demand import Demand, Demands, claim_ties
from taintwise_simulator.fit.host import Host
from taintwise_simulator.fit.needs import Pin
from taintwise_simulator.fit.reasons import Reason
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.pod import Pod

_NOTHING_TO_ALLOCATE = Outcome()


class Prepared(NamedTuple):
    """A pod with its claims looked up. It holds until one of them is allocated or freed."""

    pod: Pod
    demand: Demand
    claims: tuple[PodClaim, ...]
    wanted: tuple[PodClaim, ...]  # those still to be allocated


class Bookings:
    def __init__(self, cluster: Cluster) -> None:
        self._snapshot = cluster.snapshot
        self.demands = Demands(cluster.snapshot)
        self.ledger = Ledger(cluster.snapshot.of(ResourceClaim))
        # Files have no version, and an autoscaler has its cluster's.
        self._allocator = Allocator(cluster.snapshot.server_version or cluster.settings.autoscaler_release)
        self._latest: dict[str, tuple[Prepared, list[Pin | Reason]]] = {}  # by pod, with its claims' ties

    def prepare(self, pod: Pod, as_copy: bool = False) -> Prepared:
        """A copy gets claims of its own, where the pod has those."""
        latest, latest_ties = self._latest.get(pod.key, (None, []))
        if latest and latest.pod is not pod:
            latest = None
        claims = latest.claims if latest else claims_of(pod, self._snapshot)
        wanted, ties = self._sort_claims(pod, claims, as_copy)
        if latest is None or (wanted, ties) != (latest.wanted, latest_ties):
            latest = Prepared(pod, self.demands.demand_of(pod, wanted, ties), claims, wanted)
            self._latest[pod.key] = latest, ties
        return latest

    def try_out(self, order: Order, host: Host) -> Outcome:
        if not order.requests:
            return _NOTHING_TO_ALLOCATE
        return self._allocator.allocate(order, host.supply, self.ledger.holds(host.supply))

    def book(self, prepared: Prepared, host: Host) -> None:
        """Allocates the pod's claims if that can be done, and reserves them for it."""
        pod, demand, claims, wanted = prepared
        _, order = demand.on(host.allocatable)
        outcome = self.try_out(order, host)
        keys = [claim.key for claim in wanted] + [extended_claim_key(pod)] * (len(order.claims) - len(wanted))
        for number, key in enumerate(keys):
            if not outcome.reasons and not self.ledger.grant(key):
                picks = [pick for pick in outcome.picks if pick.claim == number]
                self.ledger.allocate(key, grant_of(picks, host.supply, host.name))
        for key in {*keys, *(claim.key for claim in claims)}:
            self.ledger.reserve(key, pod.key)

    def settle(self, pods: Iterable[Pod], host: Host) -> None:
        """Books the devices of pods that are on the node already, where their claims do not show them."""
        for pod in pods:
            claims = claims_of(pod, self._snapshot)
            if not all(self.ledger.grant(claim.key) for claim in claims) or self._lacks_extended_claim(pod):
                self.book(self.prepare(pod), host)
            for claim in claims:
                if pod.key not in self.ledger.users(claim.key):
                    self.ledger.reserve(claim.key, pod.key)

    def release(self, pod: Pod) -> None:
        for key in (*(claim.key for claim in claims_of(pod, self._snapshot)), extended_claim_key(pod)):
            self.ledger.release(key, pod.key)

    def copies(self, prepared: Prepared, host: Host, most: int) -> int:
        """How many copies get devices. The first allocates the claims that they all share."""
        _, order = prepared.demand.on(host.allocatable)
        if not order.requests:
            return most
        shared = {claim.name for claim in prepared.wanted if not claim.is_own}
        own = [(name, claim) for name, claim in order.claims if name not in shared]
        later = self.demands.order_of(own) if shared else order
        holds = self.ledger.holds(host.supply)
        for count in range(most):
            outcome = self._allocator.allocate(later if count else order, host.supply, holds)
            if outcome.reasons:
                return count
            holds = with_picks(holds, host.supply, outcome.picks)
        return most

    def _lacks_extended_claim(self, pod: Pod) -> bool:
        backing, containers = self.demands.backing, (*pod.spec.init_containers, *pod.spec.containers)
        asks = any(name in backing for container in containers for name in container.resources.requests)
        return asks and not self.ledger.grant(extended_claim_key(pod))

    def _sort_claims(
        self, pod: Pod, claims: tuple[PodClaim, ...], as_copy: bool
    ) -> tuple[tuple[PodClaim, ...], list[Pin | Reason]]:
        wanted: list[PodClaim] = []
        ties: list[Pin | Reason] = []
        for claim in claims:
            if as_copy and claim.is_own:
                wanted.append(claim)
                continue
            if claim.obstacle:
                ties.append(claim.obstacle)
            if self.ledger.grant(claim.key):
                ties += claim_ties(claim, pod, self.ledger)
            else:
                wanted.append(claim)
        return tuple(wanted), ties
