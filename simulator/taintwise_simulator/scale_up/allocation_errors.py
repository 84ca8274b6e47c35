"""An error in the scheduler's device search on one node ends the attempt of a pod that fits another."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from taintwise_simulator.cel.selector import Reads
from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.dra.allocator import Outcome
from taintwise_simulator.dra.pending_claims import PendingClaims
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.scheduling.pod_class import PodClass
from taintwise_simulator.scheduling.simulation import Simulation


class Aborts:
    """Valid while the simulation does not change."""

    def __init__(self, simulation: Simulation, nodes: Sequence[str]) -> None:
        self._simulation, self._nodes = simulation, nodes
        self._alike: dict[Reads, list[list[NodeInfo]]] = {}
        self._failing: dict[Hashable, list[list[NodeInfo]]] = {}

    def first(self, pod_class: PodClass) -> Reason | None:
        for outcome, nodes in self._aborted(pod_class.pending) if pod_class.pending.may_abort else ():
            # The scheduler looks at devices last.
            if node := next((n for n in nodes if self._simulation.fits_but_for_devices(pod_class, n)), None):
                cause = outcome.reasons[0]
                return because(Code.SCHEDULER_ABORTS, request=cause.request, detail=cause.message).on_node(
                    node.name
                )
        return None

    def _aborted(self, pending: PendingClaims) -> Iterator[tuple[Outcome, list[NodeInfo]]]:
        for alike in self._at_risk(pending):
            by_uses: dict[Hashable, list[NodeInfo]] = defaultdict(list)
            for node in alike:
                by_uses[self._simulation.device_uses(node)].append(node)
            for nodes in by_uses.values():
                if (outcome := self._simulation.try_devices(pending, nodes[0])).aborts:
                    yield outcome, nodes

    def _at_risk(self, pending: PendingClaims) -> list[list[NodeInfo]]:
        """Only `All` and a selector that fails can end a search in an error."""
        alike = self._alike_nodes(pending.reads)
        if any(resolved.wants_all for resolved in pending.resolved_requests):
            return alike
        selectors = tuple(resolved.selectors for resolved in pending.resolved_requests)
        key = (pending.reads, selectors)
        if key not in self._failing:
            results = self._simulation.allocator.selector_results
            self._failing[key] = [
                nodes
                for nodes in alike
                if any(results.fail(nodes[0].node_pools, s, pending.reads) for s in selectors)
            ]
        return self._failing[key]

    def _alike_nodes(self, reads: Reads) -> list[list[NodeInfo]]:
        if reads not in self._alike:
            alike: dict[Hashable, list[NodeInfo]] = defaultdict(list)
            for node in map(self._simulation.node_info, self._nodes):
                alike[node.node_pools.likeness(reads)].append(node)
            self._alike[reads] = list(alike.values())
        return self._alike[reads]
