"""An error in the scheduler's device search on one node ends the attempt of a pod that fits another."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from taintwise_simulator.cel.selector import Reads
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
        self._alike: dict[Reads, list[list[str]]] = {}
        self._failing: dict[Hashable, list[list[str]]] = {}

    def first(self, pod_class: PodClass) -> Reason | None:
        for outcome, nodes in self._aborted(pod_class.pending) if pod_class.pending.may_abort else ():
            # The scheduler looks at devices last.
            if node := next((n for n in nodes if self._simulation.fits_but_for_devices(pod_class, n)), None):
                cause = outcome.reasons[0]
                return because(Code.SCHEDULER_ABORTS, request=cause.request, detail=cause.message).on_node(
                    node
                )
        return None

    def _aborted(self, pending: PendingClaims) -> Iterator[tuple[Outcome, list[str]]]:
        for nodes in self._at_risk(pending):
            if (
                outcome := self._simulation.try_devices(pending, self._simulation.node_info(nodes[0]))
            ).aborts:
                yield outcome, nodes

    def _at_risk(self, pending: PendingClaims) -> list[list[str]]:
        """Only `All` and a selector that fails can end a search in an error."""
        alike = self._alike_nodes(pending.reads)
        if any(resolved.wants_all for resolved in pending.resolved_requests):
            return alike
        key = (pending.reads, *[resolved.selectors for resolved in pending.resolved_requests])
        if key not in self._failing:
            self._failing[key] = [
                nodes for nodes in alike if self._simulation.selector_fails(pending, nodes[0])
            ]
        return self._failing[key]

    def _alike_nodes(self, reads: Reads) -> list[list[str]]:
        if reads not in self._alike:
            alike: dict[Hashable, list[str]] = defaultdict(list)
            for node in self._nodes:
                alike[self._simulation.device_likeness(self._simulation.node_info(node), reads)].append(node)
            self._alike[reads] = list(alike.values())
        return self._alike[reads]
